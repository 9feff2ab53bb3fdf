import json
import os
import subprocess
import sys
import threading

import cv2
import numpy as np
import onnx
import pytest
import torch
from onnx import parser

from faceaudit.errors import UserError
from faceaudit.models.base import probe_images
from faceaudit.models.catalogue import GENDERS, resolve
from faceaudit.models.given import load_given
from faceaudit.models.inference.arrays import Host, as_batch, put
from faceaudit.models.inference.runtime import prepare
from faceaudit.models.load import build_classifier, load_model
from faceaudit.models.onnx import network as onnx_network
from faceaudit.models.onnx.engines import OnnxRuntime, OpenVino
from faceaudit.models.onnx.graph import onnx_input_size, read_onnx, with_free_batch
from faceaudit.plan.inputs import Input
from faceaudit.plan.layout import Layout
from faceaudit.telemetry import switch_off_telemetry
from tests.fake_cuda import fake_gpu

CPU = torch.device("cpu")
PIXELS = probe_images(4, 7)
FLAT = PIXELS.flatten(1)

# The signature and body of a graph, and what it must give for PIXELS.
GRAPHS = {
    "free": ("(float[N,3,S,S] x) => (float[N,D] y) { y = Flatten(x) }", FLAT),
    "baked-in reshape": ("(float[1,3,4,4] x) => (float[1,48] y) <int64[2] s = {1,-1}> { y = Reshape(x, s) }", FLAT),
    "batch of three": ("(float[3,3,4,4] x) => (float[3,48] y) { y = Flatten(x) }", FLAT),
    "squeezed": ("(float[1,3,4,4] x) => (float[48] y) <int64[1] s = {48}> { y = Reshape(x, s) }", FLAT),
    "mixes its batch": (
        "(float[1,3,4,4] x) => (float[1,48] y) { f = Flatten(x) m = ReduceMean(f) y = Sub(f, m) }",
        FLAT - FLAT.mean(1, keepdim=True),
    ),
    "weights as inputs": (
        "(float[1] w, float[1,3,4,4] x, float[9] gone) => (float[1,48] y, float[1,48] f) <float[1] w = {2}>"
        "{ f = Flatten(x) y = Mul(f, w) }",
        2 * FLAT,
    ),
    "channels last": ("(float[1,4,4,3] x) => (float[1,48] y) { y = Flatten(x) }", PIXELS.movedim(1, 3).flatten(1)),
    "bytes": (
        "(uint8[N,4,4,3] x) => (float[N,48] y) { f = Cast<to=1>(x) y = Flatten(f) }",
        PIXELS.round().movedim(1, 3).flatten(1),
    ),
    "half": ("(float16[1,3,4,4] x) => (float16[1,48] y) { y = Flatten(x) }", FLAT.half().float()),
}


def write(folder, text):
    onnx.save(parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> graph {text}'), folder / "m.onnx")
    return folder / "m.onnx"


def spec_of(path, size=4, mean=0, std=1):
    return resolve(str(path), color="rgb", mean=mean, std=std, size=size)


def has_gpu_build():
    switch_off_telemetry()
    import onnxruntime

    return "CUDAExecutionProvider" in onnxruntime.get_available_providers()


@pytest.fixture
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("engine", ["openvino", "onnxruntime"])
@pytest.mark.parametrize("device", [CPU, Host(2)], ids=["torch", "numpy"])
@pytest.mark.parametrize("name", GRAPHS)
def test_graphs_as_exporters_write_them(tmp_path, monkeypatch, two_threads, name, engine, device):
    def unavailable(*arguments):
        raise RuntimeError("unsupported operator")

    if engine == "onnxruntime":
        monkeypatch.setattr(OpenVino, "__init__", unavailable)
    text, expected = GRAPHS[name]
    run = prepare(load_model(spec_of(write(tmp_path, text))), device)
    if engine == "openvino" and name != "half":  # In float16 the two may differ too much for OpenVINO to be chosen.
        monkeypatch.setattr(OnnxRuntime, "__call__", unavailable)
    rows, expected = run(put(PIXELS.numpy(), device)), put(expected.numpy(), device)
    torch.testing.assert_close(rows, expected, atol=0.125 if name == "half" else 1e-4, rtol=0)


@pytest.mark.parametrize(("passes", "started"), [(0, True), (20, False), (1000, True)])
def test_a_short_job_starts_no_openvino(tmp_path, monkeypatch, passes, started):
    starts, start = [], OpenVino.__init__
    monkeypatch.setattr(OpenVino, "__init__", lambda *arguments: starts.append(start(*arguments)))
    run = prepare(load_given(spec_of(write(tmp_path, GRAPHS["batch of three"][0]))), Host(2), passes=passes)
    np.testing.assert_array_equal(run(PIXELS.numpy()), FLAT)
    assert bool(starts) == started


@pytest.mark.parametrize("device", [CPU, Host(1)], ids=["torch", "numpy"])
def test_both_libraries_preprocess_alike(tmp_path, device):
    path, crops = write(tmp_path, GRAPHS["free"][0]), np.random.default_rng(0).integers(0, 256, (3, 8, 6, 3), "u1")
    spec = resolve(str(path), color="bgr", mean=(1, 2, 3), std=(4, 5, 6), size="8x6", centre=4)
    expected = ((crops[:, 2:6, 1:5, ::-1] - (1, 2, 3)) / (4, 5, 6)).transpose(0, 3, 1, 2).reshape(3, -1)
    np.testing.assert_allclose(prepare(load_given(spec), device)(as_batch(put(crops, device))), expected, rtol=1e-6)


def test_an_engine_that_miscomputes_is_not_used(tmp_path, monkeypatch):
    monkeypatch.setattr(OpenVino, "__call__", lambda self, x, honest=OpenVino.__call__: 1.01 * honest(self, x))
    text, expected = GRAPHS["free"]
    torch.testing.assert_close(prepare(load_model(spec_of(write(tmp_path, text))), CPU)(PIXELS), expected)


def test_an_engine_that_refuses_16_bits_runs_in_float32(tmp_path, monkeypatch):
    def only_float32(self, *arguments, start=OpenVino.__init__):
        if arguments[-1] != "float32":
            raise RuntimeError("unsupported precision")
        start(self, *arguments)

    monkeypatch.setattr(OpenVino, "__init__", only_float32)
    text, expected = GRAPHS["free"]
    torch.testing.assert_close(prepare(load_model(spec_of(write(tmp_path, text))), CPU, "bfloat16")(PIXELS), expected)


def test_a_baked_in_batch_is_freed_and_threads_are_respected(tmp_path, two_threads):
    free = with_free_batch(read_onnx(write(tmp_path, GRAPHS["baked-in reshape"][0])))
    vino, runtime = (engine(free, PIXELS.shape[1:], CPU, "float32") for engine in (OpenVino, OnnxRuntime))
    assert torch.equal(vino(PIXELS), FLAT)
    assert torch.equal(runtime(PIXELS), FLAT)
    compiled = vino.requests[0].get_compiled_model()
    assert compiled.get_property("INFERENCE_NUM_THREADS") <= 2
    assert compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name() == "f32"
    assert runtime.session.get_session_options().intra_op_num_threads == 1


def test_the_half_precision_graph_of_the_gpu_path(tmp_path):
    graph = with_free_batch(read_onnx(write(tmp_path, GRAPHS["weights as inputs"][0])))
    torch.testing.assert_close(
        OnnxRuntime(graph, PIXELS.shape[1:], CPU, "float16")(PIXELS), 2 * FLAT, rtol=1e-3, atol=0
    )


@pytest.mark.parametrize(
    ("file", "reference", "size", "mean", "std"),
    [
        ("sface.onnx", "sface.onnx", 112, 0, 1),
        ("face_recognition_sface_2021dec_int8bq.onnx", "sface.onnx", 112, 0, 1),
        ("gender-v1.onnx", "gender-v1.onnx", 32, 115, 256),
    ],
)
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_real_models_equal_opencv(real_data, two_threads, file, reference, size, mean, std, device):
    images = [cv2.imread(str(path)) for path in sorted((real_data / "london").rglob("*.jpg"))[:5]]
    pixels = cv2.dnn.blobFromImages(images, size=(size, size), swapRB=True)
    peer, expected = cv2.dnn.readNetFromONNX(str(real_data / "models" / reference)), []
    for image in pixels:
        peer.setInput((image[None] - mean) / std)
        expected.append(peer.forward()[0].copy())
    path = real_data / "models" / file
    assert onnx_input_size(path) == size
    run = prepare(load_model(spec_of(path, size, mean, std)), torch.device(device))
    np.testing.assert_allclose(run(torch.from_numpy(pixels).to(device)).cpu(), expected, atol=2e-5)


def test_mistakes_are_named(tmp_path):
    path = write(tmp_path, GRAPHS["batch of three"][0])
    with pytest.raises(UserError, match="takes images of 4 px, not 112; set the size to 4"):
        load_model(spec_of(path, 112))
    with pytest.raises(UserError, match="gives no gradients"):
        load_model(spec_of(path))(PIXELS.clone().requires_grad_())
    with pytest.raises(UserError, match="cannot be trained"):
        build_classifier(spec_of(path), GENDERS, frozen=False)
    classifier = build_classifier(spec_of(path), GENDERS, frozen=True)
    torch.testing.assert_close(prepare(classifier, CPU)(PIXELS), classifier.head(FLAT))
    for length in (path.stat().st_size // 2, 0):
        path.write_bytes(path.read_bytes()[:length])
        with pytest.raises(UserError, match=r"m\.onnx is .*truncated"):
            onnx_input_size(path)
    assert onnx_input_size(write(tmp_path, GRAPHS["free"][0])) is None
    with pytest.raises(UserError, match=r"1x1x112x96.*colour"):
        onnx_input_size(write(tmp_path, "(float[1,1,112,96] x) => (float[1,D] y) { y = Flatten(x) }"))
    with pytest.raises(UserError, match="does not run"):
        prepare(load_model(spec_of(write(tmp_path, "(float[1,3,4,4] x) => (float[1,D] y) { y = Unknown(x) }"))), CPU)


@pytest.mark.parametrize("shape", ["1,3,6,4", "1,6,4,3"])
def test_an_input_that_is_not_square(tmp_path, shape):
    path, pixels = write(tmp_path, f"(float[{shape}] x) => (float[1,72] y) {{ y = Flatten(x) }}"), probe_images((6, 4))
    assert onnx_input_size(path) == (6, 4)
    expected = (pixels if shape == "1,3,6,4" else pixels.movedim(1, 3)).flatten(1)
    torch.testing.assert_close(prepare(load_model(spec_of(path, "6x4")), CPU)(pixels), expected)
    with pytest.raises(UserError, match="set the size to 6x4"):
        load_model(spec_of(path, "4x6"))


def test_bytes_are_clipped_and_never_scaled(tmp_path):
    path = write(tmp_path, GRAPHS["bytes"][0])
    assert load_model(spec_of(path))(torch.tensor([-3.0, 300]).view(2, 1, 1, 1).expand(2, 3, 4, 4))[:, 0].tolist() == [
        0,
        255,
    ]
    with pytest.raises(UserError, match="use --mean 0 --std 1"):
        load_model(spec_of(path, mean=127.5, std=127.5))


def test_external_data_as_links_in_a_hub_cache(tmp_path):
    model = onnx.load(write(tmp_path, "(float[N,3,4,4] x) => (float[N,48] y) { f = Flatten(x) y = Mul(f, w) }"))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.arange(48, dtype="f"), "w"))
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots/r1"
    blobs.mkdir(), snapshot.mkdir(parents=True)
    onnx.save(model, blobs / "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
    for name, blob in (("m.onnx", "aa"), ("m.data", "bb")):
        (blobs / name).rename(blobs / blob)
        (snapshot / name).symlink_to(f"../../blobs/{blob}")
    torch.testing.assert_close(load_model(spec_of(snapshot / "m.onnx"))(PIXELS), FLAT * torch.arange(48))

    weights = Input("weights", "the weights", str(snapshot / "m.onnx"), Layout(str(tmp_path / "out")), model=True)
    before = weights.stamp()
    (blobs / "bb").write_bytes(np.ones(48, "f").tobytes())
    assert weights.stamp() != before

    (blobs / "bb").rename(tmp_path / "elsewhere")
    with pytest.raises(UserError, match=r"m\.data; put a whole copy"):
        load_model(spec_of(snapshot / "m.onnx"))
    (blobs / "bb").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(UserError, match="leads out of its folder"):
        load_model(spec_of(snapshot / "m.onnx"))


def test_a_gpu_without_the_gpu_build_is_an_error(tmp_path):
    if has_gpu_build():
        pytest.skip("onnxruntime-gpu is installed")
    with pytest.raises(UserError, match="pip install onnxruntime-gpu"):
        OnnxRuntime(read_onnx(write(tmp_path, GRAPHS["free"][0])), PIXELS.shape[1:], torch.device("cuda"), "float32")


def test_a_gpu_job_never_starts_openvino(tmp_path, monkeypatch):
    monkeypatch.setattr(OpenVino, "__init__", lambda *_: pytest.fail("OpenVINO started"))
    monkeypatch.setattr(onnx_network, "agree", lambda *_: False)  # so that every engine is tried
    switch_off_telemetry()
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: ["CPUExecutionProvider"])
    with fake_gpu(), pytest.raises(UserError, match="pip install onnxruntime-gpu"):
        prepare(load_given(spec_of(write(tmp_path, GRAPHS["free"][0]))), torch.device("cuda", 0), passes=10_000)


def test_no_library_sends_telemetry(tmp_path):
    """In a fresh process and home folder, with none of the variables that would keep the libraries quiet."""
    code = """
import json, os, sys

def forbid_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "urllib.Request"):
        os._exit(3)

class Watch:
    def find_spec(self, name, path, target=None):
        if name == "onnxruntime" and os.environ.get("ORT_DISABLE_TELEMETRY") != "1":
            os._exit(4)  # Its uploader is native code, which the audit hook would not stop.

sys.addaudithook(forbid_network)
sys.meta_path.insert(0, Watch())
import huggingface_hub.constants as hub
import torch
from faceaudit.models.onnx.engines import OnnxRuntime, OpenVino
from faceaudit.models.onnx.graph import read_onnx

for engine in (OpenVino, OnnxRuntime):
    engine(read_onnx(sys.argv[1]), torch.Size([3, 4, 4]), torch.device("cpu"), "float32")(torch.ones(1, 3, 4, 4))
sender = sys.modules["openvino.tools.ovc"].telemetry
print(json.dumps([type(sender).__module__, hub.HF_HUB_DISABLE_TELEMETRY, os.environ["HF_HUB_DISABLE_TELEMETRY"]]))
"""
    home = tmp_path / "home"
    home.mkdir()
    output = subprocess.check_output(
        [sys.executable, "-c", code, write(tmp_path, GRAPHS["free"][0])],
        env={"HOME": str(home), "PATH": os.environ["PATH"], "PYTHONPATH": os.pathsep.join(sys.path)},
    )
    assert json.loads(output) == ["openvino.tools.ovc.telemetry_stub", True, "1"]
    assert not list(home.iterdir())  # Both engines would keep an identifier of the machine here.


def test_a_full_device_is_not_blamed_on_the_file(tmp_path, monkeypatch):
    def full(*arguments):
        raise MemoryError("Failed to allocate memory")

    for engine in ("OpenVino", "OnnxRuntime"):
        monkeypatch.setattr(onnx_network, engine, full)
    with pytest.raises(UserError, match="too little free memory"):
        prepare(load_model(spec_of(write(tmp_path, GRAPHS["free"][0]))), CPU)


@pytest.mark.parametrize("name", ["free", "batch of three"])
def test_only_the_callers_thread_enters_openvino(tmp_path, name):
    """Two threads that reach the first call of its bindings at once deadlock, though only now and then."""
    text, expected = GRAPHS[name]
    others = []

    def watch(frame, event, argument):
        if "openvino" in frame.f_code.co_filename:
            others.append(frame.f_code.co_name)

    threading.setprofile(watch)  # for threads that start from now on
    try:
        engine = OpenVino(read_onnx(write(tmp_path, text)), PIXELS.shape[1:], CPU, "float32")
        torch.testing.assert_close(engine(PIXELS[:6].repeat(20, 1, 1, 1)), expected[:6].repeat(20, 1))
    finally:
        threading.setprofile(None)
    assert others == []
