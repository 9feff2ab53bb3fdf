"""Download part of a sharded checkpoint from the Hugging Face Hub."""

import json
import shutil
import time
from collections.abc import Callable
from fnmatch import fnmatch
from pathlib import Path

import safetensors

from faceaudit.data.fetch.sources import Checkpoint
from faceaudit.errors import UserError
from faceaudit.telemetry import switch_off_telemetry

INDEX = "model.safetensors.index.json"


def fetch_checkpoint(checkpoint: Checkpoint, mirror: str | Path | None, folder: Path, *, retries: int) -> list[str]:
    """Put the small files, the index and the shards with wanted tensors into `folder`, and return their names.

    `mirror` is the address of a mirror of the Hub, or a local copy of the repository. No token is sent.
    """
    if isinstance(mirror, Path):
        return _copy(checkpoint, mirror, folder)
    switch_off_telemetry()
    from huggingface_hub import HfApi

    hub = HfApi(endpoint=mirror, token=False)
    repository, revision = checkpoint.repository, checkpoint.revision

    def get(name: str) -> None:
        hub.hf_hub_download(repository, name, revision=revision, local_dir=folder)

    attempt = 0
    while True:
        try:
            return _fetch_wanted(checkpoint, hub.list_repo_files(repository, revision=revision), get, folder)
        except UserError:
            raise
        except Exception as error:  # the client lets through the errors of whichever transport it uses
            attempt += 1
            if attempt > retries:
                cause = str(error).partition("\n")[0]
                raise UserError(
                    f"cannot download {repository} from {hub.endpoint} ({cause}); try again later, or name a mirror"
                ) from error
            time.sleep(attempt)


def _copy(checkpoint: Checkpoint, mirror: Path, folder: Path) -> list[str]:
    def get(name: str) -> None:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(mirror / name, folder / name)

    offered = [path.relative_to(mirror).as_posix() for path in mirror.rglob("*") if path.is_file()]
    return _fetch_wanted(checkpoint, offered, get, folder)


def _fetch_wanted(checkpoint: Checkpoint, offered: list[str], get: Callable[[str], None], folder: Path) -> list[str]:
    """Call `get` on each wanted file among those `offered`, check that the shards are whole, and return the names."""

    def take(name: str) -> Path:
        if name not in offered:
            raise UserError(f"this copy of {checkpoint.repository} has no {name}")
        get(name)
        return folder / name

    try:
        shard_of = json.loads(take(INDEX).read_bytes())["weight_map"]
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError) as error:
        (folder / INDEX).unlink()
        raise UserError(f"{INDEX} is damaged, or a web page in place of the index; get a new copy") from error
    shards = sorted({shard for tensor, shard in shard_of.items() if tensor.startswith(checkpoint.tensors)})
    small = [name for name in offered if any(fnmatch(name, pattern) for pattern in checkpoint.files)]
    for name in small:
        take(name)
    for name in shards:
        _check_shard(take(name))
    return [INDEX, *small, *shards]


def _check_shard(shard: Path) -> None:
    try:
        with safetensors.safe_open(shard, "numpy"):
            return
    except safetensors.SafetensorError as error:
        shard.unlink()
        raise UserError(f"{shard.name} is truncated or damaged; get a new copy") from error
