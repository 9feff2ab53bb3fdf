"""Downloads, from a server on loopback. No test can name a real address: each source is replaced by a small one."""

import hashlib
import io
import json
import re
import tarfile
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import safetensors.numpy

from faceaudit.data.fetch.downloads import RETRIES, download
from faceaudit.data.fetch.sources import SOURCES, cache_path
from faceaudit.data.readers import read_dataset
from faceaudit.errors import UserError

MODEL = np.random.default_rng(0).bytes(50_000)
YUNET = "yunet_n_dynamic.onnx"
QUOTA = b"<!DOCTYPE html><html><head><title>Quota exceeded</title></head></html>"


class Handler(BaseHTTPRequestHandler):
    """Serves `server.files`, after the answers in `server.faults`: a status, other bytes, or "cut"."""

    def do_HEAD(self):
        self.answer(self.server.files.get(self.name, 404))

    def do_GET(self):
        self.server.requests.append(self.name)
        self.server.headers.append(self.headers)
        whole = self.server.files.get(self.name, 404)
        body, status = self.server.faults.pop(0) if self.server.faults else whole, 200
        if self.server.ranges and (asked := self.headers["Range"]) and body in (whole, "cut"):
            whole, status = whole[int(asked.removeprefix("bytes=").removesuffix("-")) :], 206
            body = body if body == "cut" else whole or 416
        self.answer(whole if body == "cut" else body, status)
        if not isinstance(body, int):
            self.wfile.write(whole[: len(whole) // 2] if body == "cut" else body)

    @property
    def name(self):
        return self.path.partition("?")[0].lstrip("/")

    def answer(self, body, status=200):
        status, body = (body, b"") if isinstance(body, int) else (status, body)
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        self.send_header("X-Repo-Commit", SOURCES["instructblip"].checkpoint.revision)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("FACEAUDIT_CACHE", str(tmp_path / "the cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(time, "sleep", lambda _: None)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.files, server.faults, server.requests, server.headers = {}, [], [], []
        server.ranges = False
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def publish(server, monkeypatch):
    """Pin the files of a source, in their order, to other contents at the local server."""

    def publish(name, *contents):
        files = []
        for remote, content in zip(SOURCES[name].files, contents, strict=True):
            server.files[remote.name] = content
            algorithm = remote.checksum.partition(":")[0]
            checksum = f"{algorithm}:{hashlib.new(algorithm, content).hexdigest()}"
            files.append(replace(remote, url=f"{server.url}/{remote.name}", checksum=checksum))
        monkeypatch.setitem(SOURCES, name, replace(SOURCES[name], files=tuple(files)))

    return publish


def tarred(entries, kind=tarfile.REGTYPE):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:gz") as tar:
        for name, content in entries.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.type = len(content), kind
            tar.addfile(entry, io.BytesIO(content))
    return stream.getvalue()


def zipped(entries):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return stream.getvalue()


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_every_open_source_is_pinned_and_no_licensed_one_is_open():
    opened = {name for name, source in SOURCES.items() if source.open}
    assert opened == {
        "yunet",
        "sface",
        "mobilefacenet",
        "instructblip",
        "lfw",
        "lfw_with_race",
        "fairface",
        "utkface",
        "celeba",
    }
    for remote in (remote for source in SOURCES.values() for remote in source.files):
        assert re.fullmatch("sha256:[0-9a-f]{64}|md5:[0-9a-f]{32}", remote.checksum)
        assert remote.url.startswith("https://")
    assert re.fullmatch("[0-9a-f]{40}", SOURCES["instructblip"].checkpoint.revision)


@pytest.mark.parametrize("name", [name for name, source in SOURCES.items() if not source.open])
def test_a_licensed_source_gets_instructions(name, server):
    with pytest.raises(UserError, match=re.escape(SOURCES[name].how)):
        download(name, mirror=server.url)
    assert server.requests == []


def test_a_model_is_fetched_once_even_by_several_at_a_time(server, publish, tmp_path):
    publish("yunet", MODEL)
    with ThreadPoolExecutor(3) as pool:
        assert set(pool.map(download, ["yunet"] * 3)) == {cache_path("yunet")}
    path = download("yunet")
    assert (path.parent, path.suffix, path.read_bytes()) == (tmp_path / "the cache", ".onnx", MODEL)
    assert server.requests == [YUNET]
    publish("yunet", MODEL[1:])
    assert download("yunet").read_bytes() == MODEL[1:]


def test_passing_faults_are_retried(server, publish):
    publish("yunet", MODEL)
    server.faults = [503, "cut", MODEL[1:]]
    assert download("yunet").read_bytes() == MODEL


@pytest.mark.parametrize(
    ("fault", "message"),
    [(QUOTA, "web page.*quota"), (404, "404 Not Found"), ("cut", "broke off"), (MODEL[:-1], "truncated or another")],
    ids=["quota", "gone", "cut", "other bytes"],
)
def test_lasting_faults_are_named(server, publish, fault, message):
    publish("yunet", MODEL)
    server.faults = [fault] * (RETRIES + 2)
    with pytest.raises(UserError, match=message):
        download("yunet")
    assert not cache_path("yunet").exists()


def test_a_broken_transfer_goes_on_where_it_was_even_in_a_later_run(server, publish):
    publish("yunet", large := MODEL * 100)
    server.ranges, server.faults = True, ["cut"] * (RETRIES + 2) + [QUOTA]
    with pytest.raises(UserError, match="quota"):
        download("yunet")
    assert download("yunet").read_bytes() == large
    first, *later = [int(re.sub(r"\D", "", sent["Range"] or "0")) for sent in server.headers]
    assert (first, len(later)) == (0, RETRIES + 3)  # The quota page is asked for once.
    assert later == sorted(later)
    assert later[-1] == later[-2] > 0.95 * len(large)


@pytest.mark.parametrize(("left", "requests"), [(MODEL, 1), (b"other bytes", 2), (MODEL * 2, 2)], ids=list("abc"))
def test_what_a_killed_download_left_is_verified(server, publish, left, requests):
    publish("yunet", MODEL)
    server.ranges, target = True, cache_path("yunet")
    (arrived := target.with_name(f".{target.name}.partial") / "arrived").mkdir(parents=True)
    (arrived / f"{YUNET}.part").write_bytes(left)
    assert (download("yunet").read_bytes(), len(server.requests)) == (MODEL, requests)


def test_a_mirror_replaces_the_address(server, publish):
    publish("yunet", MODEL)
    server.files = {f"mirror/{YUNET}": MODEL}
    assert download("yunet", mirror=f"{server.url}/mirror/").read_bytes() == MODEL


def test_a_local_mirror_is_verified_and_left_as_it_is(server, publish, tmp_path):
    publish("yunet", MODEL)
    mirror = tmp_path / "données"
    with pytest.raises(UserError, match="neither a folder nor"):
        download("yunet", mirror=str(mirror))
    mirror.mkdir()
    with pytest.raises(UserError, match=f"has no {YUNET}"):
        download("yunet", mirror=str(mirror))
    (mirror / YUNET).write_bytes(QUOTA)
    with pytest.raises(UserError, match="web page"):
        download("yunet", mirror=str(mirror))
    (mirror / YUNET).write_bytes(MODEL)
    assert download("yunet", mirror=str(mirror)).read_bytes() == MODEL
    assert (contents(mirror), server.requests) == ({YUNET: MODEL}, [])


def test_lfw_opens_in_its_reader_and_finished_files_outlive_a_failure(server, publish):
    images = {f"lfw/{name}.jpg": name.encode() for name in ("Ann/Ann_0001", "Ann/Ann_0002", "Bo/Bo_0001")}
    pairs = b"1\t1\nAnn\t1\t2\nAnn\t1\tBo\t1\n"
    publish("lfw", tarred(images), pairs, b"Ann_0001.jpg\r\n", b"Bo_0001.jpg\r\n")
    male = server.files.pop("male_names.txt")
    with pytest.raises(UserError, match=r"male_names\.txt"):
        download("lfw")
    assert not cache_path("lfw").exists()
    server.files["male_names.txt"] = male
    folder = download("lfw")
    assert server.requests.count("lfw.tgz") == 1
    assert images.items() <= contents(folder).items()
    assert not list(folder.parent.glob("*.partial"))
    dataset = read_dataset("lfw", folder)
    assert dataset.faces["gender"].tolist() == ["female", "female", "male"]
    assert dataset.pairs["genuine"].tolist() == [True, False]


def test_celeba_opens_in_its_reader(publish):
    points = " ".join(
        f"{part}_{axis}" for part in ("lefteye", "righteye", "nose", "leftmouth", "rightmouth") for axis in "xy"
    )
    landmarks = f"1\n{points}\n000001.jpg 69 109 106 113 77 142 73 152 108 154\n".encode()
    archive = zipped({"img_align_celeba/": b"", "img_align_celeba/000001.jpg": MODEL})
    publish("celeba", b"1\nMale\n000001.jpg -1\n", b"000001.jpg 7\n", landmarks, b"000001.jpg 0\n", archive)
    dataset = read_dataset("celeba", download("celeba"))
    assert dataset.faces.loc[0, ["gender", "identity", "split", "_x1"]].tolist() == ["female", "7", "train", 69]
    assert (dataset.root / dataset.faces["path"][0]).read_bytes() == MODEL


def test_fairface_is_written_out_as_distributed(publish):
    def part(*rows):
        table = [
            {"image": {"bytes": image, "path": None}, "age": age, "gender": gender, "race": race, "service_test": True}
            for image, age, gender, race in rows
        ]
        pq.write_table(pa.Table.from_pylist(table), stream := io.BytesIO())
        return stream.getvalue()

    publish("fairface", part((b"a", 6, 0, 0), (b"b", 4, 1, 1)), part((b"c", 8, 1, 5)), part((b"d", 1, 0, 6)))
    header = b"file,age,gender,race,service_test\n"
    assert contents(download("fairface")) == {
        "train/1.jpg": b"a",
        "train/2.jpg": b"b",
        "train/3.jpg": b"c",
        "val/1.jpg": b"d",
        "fairface_label_train.csv": header + b"train/1.jpg,50-59,Male,East Asian,True\n"
        b"train/2.jpg,30-39,Female,Indian,True\ntrain/3.jpg,more than 70,Female,Latino_Hispanic,True\n",
        "fairface_label_val.csv": header + b"val/1.jpg,3-9,Male,Southeast Asian,True\n",
    }
    assert len(read_dataset("fairface", cache_path("fairface")).faces) == 4


@pytest.mark.parametrize("pack", [tarred, zipped])
@pytest.mark.parametrize("fault", ["truncated", "climbs", "backslashes", "absolute"])
def test_a_bad_archive_leaves_nothing(publish, tmp_path, pack, fault):
    second = {"climbs": "a/../../left.jpg", "backslashes": "..\\left.jpg", "absolute": str(tmp_path / "left.jpg")}
    archive = pack({"a/first.jpg": b"first", second.get(fault, "a/second.jpg"): MODEL})
    name = "utkface" if pack is tarred else "celeba"
    publish(name, *[b"labels"] * (len(SOURCES[name].files) - 1), archive[:-9000] if fault == "truncated" else archive)
    with pytest.raises(UserError, match="truncated" if fault == "truncated" else "leaves its folder"):
        download(name)
    assert not cache_path(name).exists()
    assert not list(tmp_path.rglob("*.jpg"))


def test_a_link_in_an_archive_is_refused(publish):
    publish("utkface", tarred({"link": b""}, tarfile.SYMTYPE))
    with pytest.raises(UserError, match="a link"):
        download("utkface")


SHARDS = {
    "model-1.safetensors": ["query_tokens", "vision_model.weight"],
    "model-2.safetensors": ["qformer.weight", "language_projection.weight"],
    "model-3.safetensors": ["language_model.weight"],
}
WANTED = {
    "config.json": b"{}",
    "preprocessor_config.json": b"{ }",
    "qformer_tokenizer/vocab.txt": b"[DEC]",
    "model.safetensors.index.json": json.dumps(
        {"weight_map": {tensor: shard for shard, tensors in SHARDS.items() for tensor in tensors}}
    ).encode(),
    **{name: safetensors.numpy.save({tensor: np.ones(9) for tensor in SHARDS[name]}) for name in list(SHARDS)[:2]},
}
REPOSITORY = WANTED | {"model-3.safetensors": MODEL, "pytorch_model.bin": MODEL, "tokenizer.json": b"{}"}


@pytest.fixture
def hub(server, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT", 10)  # whatever the environment sets
    checkpoint = SOURCES["instructblip"].checkpoint
    listing = [{"type": "file", "path": name, "size": len(content), "oid": "0"} for name, content in REPOSITORY.items()]
    server.files[f"api/models/{checkpoint.repository}/tree/{checkpoint.revision}"] = json.dumps(listing).encode()
    for name, content in REPOSITORY.items():
        server.files[f"{checkpoint.repository}/resolve/{checkpoint.revision}/{name}"] = content
    return server


def test_instructblip_comes_without_its_language_model(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "made-up")
    hub.faults = [503]
    assert contents(download("instructblip", mirror=hub.url)) == WANTED
    assert not [name for name in hub.requests if name.endswith(("model-3.safetensors", ".bin"))]
    assert not [sent for sent in hub.headers if "Authorization" in sent or "torch" in sent["User-Agent"]]


def test_a_hub_without_the_checkpoint_is_named(server):
    with pytest.raises(UserError, match="cannot download Salesforce/instructblip-vicuna-7b from http://127"):
        download("instructblip", mirror=server.url)


def test_a_local_copy_of_instructblip_must_be_whole(server, tmp_path):
    copy = tmp_path / "copy"
    (copy / "qformer_tokenizer").mkdir(parents=True)
    for name, content in REPOSITORY.items():
        (copy / name).write_bytes(content[:-1] if name == "model-2.safetensors" else content)
    with pytest.raises(UserError, match=r"model-2\.safetensors is truncated"):
        download("instructblip", mirror=str(copy))
    (copy / "model-2.safetensors").write_bytes(WANTED["model-2.safetensors"])
    assert contents(download("instructblip", mirror=str(copy))) == WANTED
    assert contents(copy) == REPOSITORY
