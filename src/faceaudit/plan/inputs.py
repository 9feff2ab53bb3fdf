"""Fingerprint what a study needs from outside: data sets, weights, lists. Each enters the workflow as a stamp file."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from modulefinder import ModuleFinder
from pathlib import Path
from typing import Any

from faceaudit.data.fetch.sources import SOURCES, cache_folder, cache_path
from faceaudit.data.readers import read_dataset
from faceaudit.data.readers.layout import PARTS, files_outside
from faceaudit.errors import UserError
from faceaudit.files import atomic, content_hash
from faceaudit.plan.layout import Layout

LARGE = 20_000
"""A request for one figure or table trusts the last look at an input with more files than this."""
FAILED = "Its download failed."
_BYTES_WORTH_REMEMBERING = 50_000_000


@dataclass(frozen=True)
class Input:
    """A file or folder that the user brings, or else the download of an open source.

    Attributes:
        source: Its key in `SOURCES`, which says where to get it.
        reader: For a data set, its reader, which may use files beyond `path`.
        model: Whether it is part of a model, and so known by its content.
        module: For a user's code, the folder that it is imported from, and its name there.
    """

    name: str
    what: str
    path: str | None
    layout: Layout
    source: str | None = None
    optional: bool = False
    reader: str | None = None
    model: bool = False
    module: tuple[str, str] | None = None

    @cached_property
    def recorded(self) -> dict[str, Any] | None:
        """Its stamp from an earlier run. Results outlive their raw data through it."""
        stamp = Path(self.layout.stamp(self.name))
        recorded = json.loads(stamp.read_bytes()) if stamp.exists() else None
        return recorded if recorded and recorded["path"] == self.path else None

    @cached_property
    def downloaded(self) -> bool:
        is_open = self.source is not None and SOURCES[self.source].open
        return is_open and (self.path is None or not (_holds_something(self.path) or self.recorded))

    @property
    def location(self) -> str:
        """Where jobs read it."""
        return str(cache_path(self.source)) if self.downloaded and self.source else self.path or ""

    @property
    def present(self) -> bool:
        return bool(self.location) and _holds_something(self.location)

    @property
    def failed(self) -> bool:
        """Whether it must be downloaded, and the last try failed."""
        return self.downloaded and failure_note(self.file).exists() and not self.present

    @property
    def available(self) -> bool:
        return self.present or (self.downloaded and not self.failed) or self.recorded is not None

    @property
    def file(self) -> str:
        """What rules depend on."""
        return self.layout.download(self.source) if self.downloaded and self.source else self.layout.stamp(self.name)

    @property
    def alias(self) -> Path:
        """Where an upgrade notes which of today's stamps an earlier release's stands for."""
        return Path(self.layout.stamp(self.name)).with_suffix(".alias")

    @property
    def instructions(self) -> str:
        if self.failed:
            return f"{FAILED} To try again, delete {failure_note(self.file)}, which says why."
        place = f"Put it at {self.path}." if self.path else "Name its file under 'weights' in the study."
        return f"{SOURCES[self.source].how} {place}" if self.source else f"Nothing is at {self.path}."

    def stamp(self, *, quick: bool = False) -> dict[str, Any]:
        """Return its path, and one fingerprint of its files: of a model's content, else of their sizes and times."""
        if self.recorded and (not self.present or (quick and self.recorded["files"] > LARGE)):
            return self.recorded
        try:
            lines = sorted(_describe(self._files(), self.model)) if self.present else []
        except UserError:  # such as a face table whose images are gone
            if quick and self.recorded:
                return self.recorded
            raise
        fingerprint = hashlib.sha256(os.fsencode("\n".join(lines))).hexdigest()
        stamp = {"path": self.path, "files": len(lines), "fingerprint": fingerprint}
        same, earlier = json.loads(self.alias.read_bytes()) if self.alias.exists() else (None, None)
        return earlier if stamp == same and earlier else stamp

    def _files(self) -> Iterator[str]:
        path = Path(self.location)
        if self.reader == "table" and path.is_file():
            yield from (str(path.parent / image) for image in read_dataset("table", path).faces["path"])
        if self.model and path.suffix.lower() == ".onnx" and path.is_file():
            yield from _external_data(path)
        if self.model and self.module:
            yield from _imported(*self.module) - {str(path)}
        beyond = files_outside(self.reader, path) if self.reader in PARTS else []
        for place in (path, *map(Path, map(os.path.relpath, beyond))):
            yield from (_walk(str(place), skip=self.layout.output.resolve()) if place.is_dir() else [str(place)])


def failure_note(download: str | Path) -> Path:
    """Return the file that says why a download failed, given the one that would stand for its success."""
    return Path(download).with_suffix(".failed")


def _external_data(model: Path) -> list[str]:
    """Return the files beside an ONNX model that hold its weights. Only a model that may have any is parsed."""
    if b"location" not in model.read_bytes():
        return []
    from faceaudit.models.onnx.graph import external_files

    return [str(model.parent / name) for name in external_files(model)]


def _imported(folder: str, module: str) -> set[str]:
    """Return the files in a folder that one of its modules imports, directly or not, without running any."""
    finder = ModuleFinder([folder])
    with suppress(ImportError, SyntaxError, AttributeError):  # The job that imports it says what is wrong.
        finder.import_hook(module)
    return {str(Path(file)) for found in finder.modules.values() if (file := vars(found)["__file__"])}


def _holds_something(path: str) -> bool:
    """Return whether a path is a file or a folder with files. An empty folder is what a purged data set looks like."""
    return any(Path(path).iterdir()) if Path(path).is_dir() else Path(path).exists()


def _walk(folder: str, skip: Path) -> Iterator[str]:
    """Yield every file under `folder`, but for hidden ones and the study's own output."""
    for root, folders, files in os.walk(folder, followlinks=True):
        folders[:] = [
            name
            for name in folders
            if not name.startswith(".") and not (name == skip.name and Path(root, name).resolve() == skip)
        ]
        yield from (f"{root}/{name}" for name in files if not name.startswith("."))


def _describe(files: Iterable[str], by_content: bool) -> Iterator[str]:
    for file in files:
        try:
            status = os.stat(file)  # noqa: PTH116 (a million Path objects would triple the time)
            mark = (
                _hash(file, status) if by_content else f"{status.st_size} {status.st_mtime_ns} {status.st_mode & 0o444}"
            )
        except OSError:
            mark = "missing"
        yield f"{file} {mark}"


def _hash(file: str, status: os.stat_result) -> str:
    """Return a file's hash. The cache keeps a large file's under its inode's change time, which no program can set."""
    if status.st_size < _BYTES_WORTH_REMEMBERING:
        return content_hash(Path(file))
    note = cache_folder() / f"hashes/{status.st_ino}-{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"
    if note.exists():
        return note.read_text()
    digest = content_hash(Path(file))
    with suppress(OSError), atomic(note) as scratch:
        scratch.write_text(digest)
    return digest
