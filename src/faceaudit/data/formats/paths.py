"""Match the image paths in tables to files on disk and to each other."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from faceaudit.data.formats.names import label_key

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff", ".heic", ".heif", ".avif", ".pgm", ".ppm")


def normalise_path(path: str) -> str:
    """Return the path with forward slashes and no redundant parts."""
    return posixpath.normpath(path.replace("\\", "/"))


def find_on_disk(paths: Iterable[str], root: Path) -> list[str | None]:
    """Return each path as the file system spells it, or None if there is no such file.

    Windows and macOS ignore letter case and how accents are composed, so tables made there often differ in both.
    """

    @cache
    def listing(folder: str) -> set[str]:
        try:
            return set(os.listdir(root / folder))  # noqa: PTH208 (a Path per entry is slow)
        except (OSError, ValueError):
            return set()

    @cache
    def by_key(folder: str) -> dict[str, list[str]]:
        names = defaultdict(list)
        for name in listing(folder):
            names[label_key(name)].append(name)
        return names

    def find(path: str) -> str | None:
        folder, name = posixpath.split(path)
        if name in ("", ".", "..") or name in listing(folder):
            return path
        real = find_folder(folder)
        if real is None:
            return None
        if name in listing(real) or (not listing(real) and os.access(root / real / name.replace("\0", "?"), os.F_OK)):
            return posixpath.join(real, name)
        matches = by_key(real).get(label_key(name), [])
        return posixpath.join(real, matches[0]) if len(matches) == 1 else None

    find_folder = cache(find)
    return [find(path) if path.count("/") < 100 else None for path in paths]


def ends_alike(one: str, other: str) -> bool:
    """Return whether one path is the other with more folders in front."""
    one, other = (f"/{label_key(path)}".replace("/../", "/").replace("/../", "/") for path in (one, other))
    return one.endswith(other) or other.endswith(one)


def images_under(root: Path) -> list[str]:
    """Return the sorted relative paths of all images below `root`."""
    return [name for name in files_under(root) if name.lower().endswith(IMAGE_SUFFIXES)]


def files_under(root: Path) -> list[str]:
    """Return the sorted relative paths of all files below `root`, without the hidden copies that macOS leaves."""
    found = []
    for folder, folders, files in os.walk(root, followlinks=True):
        folders[:] = filter(is_visible, folders)
        prefix = Path(folder).relative_to(root).as_posix() + "/" if folder != str(root) else ""
        found += [prefix + name for name in files if is_visible(name)]
    return sorted(found)


def is_visible(name: str) -> bool:
    return not name.startswith((".", "__MACOSX"))
