"""Download an open data set or model into the cache, whole or not at all."""

import logging
import shutil
import sys
from pathlib import Path
from urllib.parse import quote

import pooch
import requests

from faceaudit.data.fetch.archives import unpack, write_fairface
from faceaudit.data.fetch.hub import fetch_checkpoint
from faceaudit.data.fetch.sources import SOURCES, Remote, Source, cache_path
from faceaudit.errors import UserError
from faceaudit.locks import turn

RETRIES = 3

logger = logging.getLogger(__name__)


def download(name: str, *, mirror: str | None = None) -> Path:
    """Fetch `SOURCES[name]` unless it is in the cache, and return `cache_path(name)`, which exists only when whole.

    Files that arrived before a failure are kept for the next try. Processes that want the same source take turns.

    Args:
        mirror: A base URL or a local folder that holds the source's files under their own names; their checksums are
            verified all the same. For a checkpoint on the Hugging Face Hub: the address of a mirror of the Hub, or a
            local copy of the repository, which is taken on trust.

    Raises:
        UserError: If the source is not open, or a file cannot be had or is not the pinned one.
    """
    target, source = cache_path(name), SOURCES[name]
    if not source.open:
        raise UserError(f"faceaudit cannot download {source.title} for you. {source.how}")
    if target.exists():
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    with turn(target.with_name(f".{target.name}.lock")):
        if not target.exists():
            _install(source, _parse_mirror(mirror), target)
    return target


def _parse_mirror(mirror: str | None) -> str | Path | None:
    if not mirror:
        return None
    if mirror.startswith(("http://", "https://")):
        return mirror.rstrip("/")
    folder = Path(mirror).expanduser()
    if not folder.is_dir():
        raise UserError(f"the mirror {mirror} is neither a folder nor an http(s) address; name the files' folder")
    return folder


def _install(source: Source, mirror: str | Path | None, target: Path) -> None:
    work = target.with_name(f".{target.name}.partial")
    arrived, result = work / "arrived", work / "result"
    shutil.rmtree(result, ignore_errors=True)
    result.mkdir(parents=True)
    try:
        if source.checkpoint:
            for name in fetch_checkpoint(source.checkpoint, mirror, arrived, retries=RETRIES):
                (result / name).parent.mkdir(parents=True, exist_ok=True)
                (arrived / name).rename(result / name)
        else:
            _arrange({remote: _fetch(remote, mirror, arrived) for remote in source.files}, result)
        (result / source.files[0].name if source.is_file else result).rename(target)
    except UserError as error:
        raise UserError(f"{source.title}: {error}. By hand: {source.how}") from error
    finally:
        shutil.rmtree(result, ignore_errors=True)
    shutil.rmtree(work)


def _arrange(files: dict[Remote, Path], folder: Path) -> None:
    for remote, file in files.items():
        if remote.use == "keep":
            shutil.copyfile(file, folder / remote.name)
        elif remote.use == "unpack":
            unpack(file, folder)
    for split in ("train", "val"):
        if parts := [file for remote, file in files.items() if remote.use == f"fairface-{split}"]:
            write_fairface(parts, folder, split)


def _fetch(remote: Remote, mirror: str | Path | None, folder: Path) -> Path:
    """Return a verified copy of one file: the local mirror's own, else one that is downloaded into `folder`."""
    if isinstance(mirror, Path):
        file = mirror / remote.name
        if not file.is_file():
            raise UserError(f"the mirror {mirror} has no {remote.name}")
        _verify(file, remote, str(file))
        return file

    def transfer(url: str, file: str, cache: pooch.Pooch) -> None:
        logger.info("Downloading %s", url)
        pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), chunk_size=1 << 18, timeout=60)(url, file, cache)
        _verify(Path(file), remote, f"{remote.name} from {url}")

    url = f"{mirror}/{quote(remote.name)}" if mirror else remote.url
    cache = pooch.Pooch(folder, "", {remote.name: remote.checksum}, {remote.name: url}, retry_if_failed=RETRIES)
    pooch.get_logger().setLevel(logging.WARNING)
    try:
        return Path(cache.fetch(remote.name, downloader=transfer))
    except requests.RequestException as error:
        raise UserError(f"cannot download {url} ({_cause(error)}); try again later, or name a mirror") from error


def _cause(error: requests.RequestException) -> str:
    if error.response is not None:
        return f"{error.response.status_code} {error.response.reason}"
    return "the transfer broke off" if isinstance(error, requests.exceptions.ChunkedEncodingError) else "no connection"


def _verify(file: Path, remote: Remote, origin: str) -> None:
    algorithm, expected = remote.checksum.split(":")
    if pooch.file_hash(str(file), algorithm) == expected:
        return
    with file.open("rb") as opened:
        start = opened.read(1024).lower()
    if b"<html" in start or b"<!doctype html" in start:
        raise UserError(
            f"{origin} is a web page in place of the data, most likely a notice that a download quota is used up or a "
            "sign-in form; try again later, or name a mirror with the real file"
        )
    raise UserError(f"{origin} is truncated or another edition: its {algorithm} is not {expected}; get a new copy")
