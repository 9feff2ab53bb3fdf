"""Unpack downloaded files into the layout in which a data set is distributed."""

import csv
import gzip
import shutil
import tarfile
import zipfile
import zlib
from pathlib import Path, PureWindowsPath

import pyarrow.parquet as pq

from faceaudit.errors import UserError
from faceaudit.progress import Progress

# The classes of the Parquet edition of FairFace, in the order of its integer codes.
_FAIRFACE_CLASSES = {
    "age": ("0-2", "3-9", "10-19", "20-29", "30-39", "40-49", "50-59", "60-69", "more than 70"),
    "gender": ("Male", "Female"),
    "race": ("East Asian", "Indian", "Black", "White", "Middle Eastern", "Latino_Hispanic", "Southeast Asian"),
}


def unpack(archive: Path, folder: Path) -> None:
    """Unpack a zip or tar archive into `folder`. Only plain files and folders that stay inside it are accepted."""
    try:
        if archive.suffix == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                for name in Progress(zipped.namelist(), desc=archive.name, unit="file", disable=None):
                    _check_entry(archive, name)
                    zipped.extract(name, folder)
        else:
            with tarfile.open(archive) as tar:
                for member in Progress(tar, desc=archive.name, unit="file", disable=None):
                    _check_entry(archive, member.name, plain=member.isfile() or member.isdir())
                    if content := tar.extractfile(member):
                        (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                        with (folder / member.name).open("wb") as file:
                            shutil.copyfileobj(content, file)
    except (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise UserError(f"{archive.name} is truncated or damaged; get a new copy") from error


def _check_entry(archive: Path, name: str, *, plain: bool = True) -> None:
    entry = PureWindowsPath(name)  # splits at both kinds of slash, and knows drive letters
    if entry.anchor or ".." in entry.parts:
        raise UserError(f"{archive.name} has an entry that leaves its folder ({name!r}); get a copy from its makers")
    if not plain:
        raise UserError(f"{archive.name} has a link or a device among its files ({name!r}); get a copy from its makers")


def write_fairface(parts: list[Path], folder: Path, split: str) -> None:
    """Write the Parquet files of one split as FairFace's `SPLIT/N.jpg` and `fairface_label_SPLIT.csv`.

    Images keep their bytes, and are numbered from 1 in the order of the rows.
    """
    (folder / split).mkdir()
    tables = [pq.ParquetFile(part) for part in parts]
    columns = [name for name in (*_FAIRFACE_CLASSES, "service_test") if name in tables[0].schema_arrow.names]
    rows = (row for table in tables for batch in table.iter_batches(1024) for row in batch.to_pylist())
    total = sum(table.metadata.num_rows for table in tables)
    with (folder / f"fairface_label_{split}.csv").open("w", newline="", encoding="utf-8") as file:
        labels = csv.DictWriter(file, ["file", *columns], extrasaction="ignore", lineterminator="\n")
        labels.writeheader()
        for number, row in enumerate(Progress(rows, total=total, desc=split, unit="file", disable=None), start=1):
            row["file"] = f"{split}/{number}.jpg"
            (folder / row["file"]).write_bytes(row["image"]["bytes"])
            labels.writerow(row | {name: classes[row[name]] for name, classes in _FAIRFACE_CLASSES.items()})
