"""Write files so that a killed job never leaves half of one, hash them, and link them."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def atomic(path: Path, name: str | None = None) -> Iterator[Path]:
    """Yield a scratch path beside `path`, by default with the same suffix, and rename it to `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(name or f".{path.stem}.partial{path.suffix}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def content_hash(path: Path) -> str:
    """Return the SHA-256 of a file, or of the hashes of a folder's files that are not hidden."""
    if path.is_dir():
        files = sorted(file for file in path.iterdir() if not file.name.startswith("."))
        return hashlib.sha256("".join(map(content_hash, files)).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def link(source: Path, target: Path) -> None:
    """Give a file, or each file of a folder, a second name. A file system without hard links gets copies."""
    for file in source.rglob("*") if source.is_dir() else [source]:
        with atomic(target / file.relative_to(source)) as scratch:
            try:
                scratch.hardlink_to(file)
            except OSError:
                shutil.copy2(file, scratch)
