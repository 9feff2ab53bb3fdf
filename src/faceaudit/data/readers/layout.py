"""Find a data set's files, starting from any folder or file inside its unpacked archives."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from faceaudit.data.formats.paths import IMAGE_SUFFIXES, is_visible
from faceaudit.errors import UserError

_DEEPEST = 7  # as BFW needs, whose archives keep the folders of their maker's computer
_MOST_FOLDERS = 60  # A folder with more holds people, not parts of the layout.
_ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar")

ETHNICITIES = ("African", "Asian", "Caucasian", "Indian")
BFW_SUBGROUPS = ("*_females", "*_males")


class Parts(NamedTuple):
    """A data set's name, and patterns for the names of the folders inside it and of the files beside those.

    Attributes:
        nesting: Folders that its archives put above the images, each inside the one before. They count as the data
            set's only as a whole, since any one of the names could be the user's own.
    """

    title: str
    folders: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    nesting: tuple[str, ...] = ()


PARTS = {
    "lfw": Parts(
        "LFW",
        ("lfw", "lfw[-_]*funneled", "lfw_home"),
        ("pairs.txt", "pairs.csv", "*male_names.txt", "lfw_race_dict.json"),
    ),
    "rfw": Parts("RFW", ("data", "txts", *ETHNICITIES), ("*_pairs.txt", "*_lmk.txt", "*_test.bin")),
    "bupt": Parts("BUPT-Balancedface", ("Equalizedface", *ETHNICITIES), ("*.lst", "train.rec", "train.idx")),
    "bfw": Parts(
        "BFW",
        ("*crop*", "*face-samples*", "faces", "images", "meta", *BFW_SUBGROUPS),
        ("bfw*.csv",),
        ("Users", "jrobby", "bfw"),
    ),
    "adience": Parts("Adience", ("aligned", "faces", "folds", "original_txt_files"), ("fold_?_data.txt",)),
    "cfd": Parts("CFD"),
    "fairface": Parts("FairFace", ("train", "val", "fairface-img-*"), ("fairface_label_*.csv",)),
    "utkface": Parts("UTKFace"),
    "celeba": Parts("CelebA", ("img_align_celeba", "Img", "Anno", "Eval"), ("list_*", "identity_CelebA.txt")),
    "fhibe": Parts("FHIBE", ("data", "raw", "processed", "fhibe_downsampled", "fhibe_face_crop_align")),
}


def files_outside(reader: str, path: Path) -> list[Path]:
    """Return the files and folders beyond `path` that a reader may use, where `path` lies inside a data set.

    A fingerprint of the data set must cover these too. Finding them lists only the folders above `path`.
    """
    parts = PARTS[reader]
    found, here = [], _folder_of(path)
    if path.is_file():
        found.append(here)
    while (top := _top_of(here, parts.nesting)) or matches(here.name, parts.folders):
        left = top or here
        here = left.parent
        above = _list_folder(here)
        found += [here / name for name in above.files if matches(name, parts.files)]
        found += [here / name for name in above.folders if name != left.name and matches(name, parts.folders)]
    return found


class Folder(NamedTuple):
    """A folder and the sorted names of what it holds."""

    path: Path
    folders: list[str]
    files: list[str]

    def has_images(self) -> bool:
        return any(name.lower().endswith(IMAGE_SUFFIXES) for name in self.files)


class Layout:
    """The folders below `path`, nearest first, and then what lies outside it.

    The search climbs only out of folders that belong to the reader's data set, and then enters only such
    folders, so it does not stray into a neighbouring one.
    """

    def __init__(self, path: Path, reader: str) -> None:
        if path.name.lower().endswith(_ARCHIVES) and path.is_file():
            raise UserError(f"{path} is an archive; unpack it, and give the folder")
        self.title, self.path = PARTS[reader].title, _folder_of(path)
        self.folders = list(_walk(self.path))
        for other in files_outside(reader, self.path):
            self.folders += _walk(other) if other.is_dir() else [Folder(other.parent, [], [other.name])]

    def file(self, *patterns: str) -> Path | None:
        """Return the nearest file whose name matches, whatever its letter case."""
        suffixes = tuple(pattern.rpartition(".")[2].lower() for pattern in patterns)
        for folder in self.folders:
            for name in folder.files:
                if name.lower().endswith(suffixes) and matches(name, patterns):
                    return folder.path / name
        return None

    def required_file(self, *patterns: str) -> Path:
        if (file := self.file(*patterns)) is None:
            raise self.missing(" or ".join(patterns))
        return file

    def folder(self, fits: Callable[[Folder], object]) -> Path | None:
        """Return the nearest folder for which `fits` is true."""
        return next((folder.path for folder in self.folders if fits(folder)), None)

    def missing(self, what: str) -> UserError:
        """Return the error to raise when a part of the data set is missing."""
        archive = self.file(*(f"*{suffix}" for suffix in _ARCHIVES))
        cure = f"unpack {archive.name}" if archive else f"give the folder into which {self.title} was unpacked"
        return UserError(f"{self.path}: found no {what}; {cure}")


def matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)


def _top_of(folder: Path, nesting: tuple[str, ...]) -> Path | None:
    """Return the outermost of the `nesting` folders if `folder` is the innermost, and otherwise None."""
    return folder.parents[len(nesting) - 2] if nesting and folder.parts[-len(nesting) :] == nesting else None


def _folder_of(path: Path) -> Path:
    return Path(os.path.abspath(path.parent if path.is_file() else path))  # noqa: PTH100 (resolve would follow links)


def _list_folder(path: Path) -> Folder:
    _, folders, files = next(os.walk(path), ("", [], []))
    return Folder(path, sorted(filter(is_visible, folders)), sorted(filter(is_visible, files)))


def _walk(top: Path) -> Iterator[Folder]:
    queue = deque([(top, 0)])
    while queue:
        path, depth = queue.popleft()
        yield (folder := _list_folder(path))
        if depth < _DEEPEST and len(folder.folders) <= _MOST_FOLDERS:
            queue.extend((path / name, depth + 1) for name in folder.folders)
