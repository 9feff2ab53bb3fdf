"""Download an open data set or model into the cache, whole or not at all."""

import hashlib
import logging
import shutil
import time
from itertools import chain
from pathlib import Path
from urllib.parse import quote

import requests

from faceaudit.data.fetch.archives import unpack, write_fairface
from faceaudit.data.fetch.hub import fetch_checkpoint
from faceaudit.data.fetch.sources import SOURCES, Remote, Source, cache_path
from faceaudit.errors import UserError
from faceaudit.locks import turn
from faceaudit.progress import Progress

RETRIES = 3
"""How often a transfer is tried again without getting any further."""

logger = logging.getLogger(__name__)


def download(name: str, *, mirror: str | None = None) -> Path:
    """Fetch `SOURCES[name]` unless it is in the cache, and return `cache_path(name)`, which exists only when whole.

    What arrived before a failure is kept, and the next try goes on from there.
    Processes that want the same source take turns.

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

    url, file = f"{mirror}/{quote(remote.name)}" if mirror else remote.url, folder / remote.name
    part, origin = folder / f"{remote.name}.part", f"{remote.name} from {url}"
    folder.mkdir(exist_ok=True)
    failures = furthest = 0
    while not file.exists():
        try:
            _transfer(url, part, origin)
        except requests.RequestException as error:
            reached = part.stat().st_size if part.exists() else 0
            failures, furthest = 0 if reached > furthest else failures + 1, max(furthest, reached)
            if failures > RETRIES:
                raise UserError(f"cannot download {url} ({_cause(error)}); try again later, or name a mirror") from None
            time.sleep(failures)
            continue
        try:
            _verify(part, remote, origin)
            part.rename(file)
        except UserError:
            part.unlink()
            if (failures := failures + 1) > RETRIES:
                raise
    return file


def _transfer(url: str, part: Path, origin: str) -> None:
    """Add the rest of a file to `part`, or write it anew if the server cannot send a range."""
    have = part.stat().st_size if part.exists() else 0
    logger.info("Downloading %s from byte %d", url, have)
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={have}-"} if have else {})
    with requests.get(url, headers=headers, stream=True, timeout=60) as response:
        if have and response.status_code == requests.codes.range_not_satisfiable:
            return  # Nothing is left to send.
        response.raise_for_status()
        have *= response.status_code == requests.codes.partial_content
        chunks = response.iter_content(1 << 14)
        first = next(chunks, b"")
        if not have:
            _refuse_web_page(first, origin)  # before it replaces what has arrived
        total = have + int(response.headers.get("Content-Length", 0))
        progress = Progress(desc=part.stem, initial=have, total=total, unit="B", unit_scale=True, disable=None)
        with part.open("ab" if have else "wb") as file, progress:
            for chunk in chain([first], chunks):
                progress.update(file.write(chunk))


def _cause(error: requests.RequestException) -> str:
    if error.response is not None:
        return f"{error.response.status_code} {error.response.reason}"
    return "the transfer broke off" if isinstance(error, requests.exceptions.ChunkedEncodingError) else "no connection"


def _verify(file: Path, remote: Remote, origin: str) -> None:
    algorithm, expected = remote.checksum.split(":")
    with file.open("rb") as opened:
        if hashlib.file_digest(opened, lambda: hashlib.new(algorithm, usedforsecurity=False)).hexdigest() == expected:
            return
        opened.seek(0)
        _refuse_web_page(opened.read(1024), origin)
    raise UserError(f"{origin} is truncated or another edition: its {algorithm} is not {expected}; get a new copy")


def _refuse_web_page(start: bytes, origin: str) -> None:
    if any(mark in start[:1024].lower() for mark in (b"<html", b"<!doctype html")):
        raise UserError(
            f"{origin} is a web page in place of the data, most likely a notice that a download quota is used up or a "
            "sign-in form; try again later, or name a mirror with the real file"
        )
