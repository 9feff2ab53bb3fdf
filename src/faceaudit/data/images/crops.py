"""Write the crop store: every face of a data set, decoded and aligned once, in one file that can be memory-mapped."""

import errno
import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from math import prod
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pandas as pd

from faceaudit.data.dataset import encoded_images
from faceaudit.data.images.align import NoFace, align
from faceaudit.data.images.detect import Detector
from faceaudit.data.images.framing import Crop, Resize, Size, sides
from faceaudit.data.images.landmarks import checked_landmarks, supplied_landmarks
from faceaudit.data.images.pixels import decode
from faceaudit.data.images.quality import geometry
from faceaudit.data.images.resizing import resample
from faceaudit.data.images.workers import in_blocks
from faceaudit.files import atomic
from faceaudit.progress import Progress

_Writer = Callable[[int, np.ndarray], None]


class _Outcome(NamedTuple):
    status: str
    reason: str
    photo: int = -1
    repair: str = ""
    faces: int | None = None
    face_size: float = np.nan
    pose: float = np.nan


def write_crops(
    faces: pd.DataFrame,
    root: Path,
    store: Path,
    *,
    crop: Crop,
    size: Size,
    resize: Resize,
    aligned: bool,
    detector: Callable[[], Path],
    threads: int,
) -> pd.DataFrame:
    """Write one crop per face to `store`, a .npy file of uint8 RGB (faces, height, width, 3), zero where failed.

    The file appears only once it is whole, and is the same for any number of workers. Only a few crops per worker are
    in memory at a time.

    Args:
        faces: The face table. A row with all five landmarks is aligned by them, any other by the detector's.
        root: The folder that the table's paths start from.
        aligned: The images are finished crops, and are only resized.
        detector: Returns YuNet's ONNX file. It is called only if some face needs detection.
        threads: How many cores to use.

    Returns:
        For each row, `status` (`ok`, `unreadable` or `no_face`) and `reason` (empty if `ok`). Where it is `ok`, also
        `photo`, a number that equal crops share; `repair`, what was mended, if anything; and `faces`, how many the
        detector saw, if it looked. A face with landmarks also has their `face_size` and `pose`.

    Raises:
        OSError: If the disk is full.
    """
    read = encoded_images(faces, root)
    landmarks, supplied, layout = supplied_landmarks(faces[[]] if aligned else faces)

    def cut(row: int) -> tuple[np.ndarray, str, int | None, np.ndarray | None]:
        image = decode(read(row))
        if aligned:
            return resample(image, size, resize), "", None, None
        if finder and not supplied[row]:
            subject = finder.subject(image)
            repair = "photos turned upright" if subject.turns else ""
            return align(image, subject.landmarks, crop, size, resize), repair, subject.faces, subject.landmarks
        repair = layout and f"landmarks read as {layout}"
        return align(image, checked_landmarks(landmarks[row], image), crop, size, resize), repair, None, landmarks[row]

    def cut_block(write: _Writer, rows: range) -> list[_Outcome]:
        block, outcomes = np.zeros((len(rows), *sides(size), 3), np.uint8), []
        for pixels, row in zip(block, rows, strict=True):
            try:
                pixels[:], repair, count, points = cut(row)
                digest = int.from_bytes(hashlib.sha256(pixels.data).digest()[:7])
                outcomes.append(
                    _Outcome("ok", "", digest, repair, count, *(() if points is None else geometry(points)))
                )
            except OSError as error:
                outcomes.append(_Outcome("unreadable", error.strerror or str(error)))
            except NoFace as error:
                outcomes.append(_Outcome("no_face", str(error)))
        write(rows.start, block)
        return outcomes

    finder = None if aligned or supplied.all() else Detector(detector())
    outcomes: list[_Outcome] = []
    with (
        _opencv_on_one_thread(),
        _new_store(store, (len(faces), *sides(size), 3)) as write,
        closing(in_blocks(partial(cut_block, write), len(faces), threads)) as blocks,
        Progress(total=len(faces), desc="Cropping", unit="face", disable=None) as progress,
    ):
        for rows, found in blocks:
            outcomes += found
            progress.update(len(rows))
    table = pd.DataFrame(outcomes, index=faces.index, columns=_Outcome._fields)
    # Numbered by their first row, the digests say which photos are equal and nothing about their content.
    photo = pd.Series(np.arange(len(table)), table.index).groupby(table["photo"].to_numpy()).transform("first")
    return table.assign(photo=photo.where(table["status"] == "ok")).astype({"photo": "Int64", "faces": "Int64"})


@contextmanager
def _opencv_on_one_thread() -> Iterator[None]:
    """Turn off OpenCV's own threads, which divide the work on one image badly."""
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(threads)


@contextmanager
def _new_store(store: Path, shape: tuple[int, ...]) -> Iterator[_Writer]:
    """Create the store, and yield a function with which any process writes crops, starting at a given row.

    It uses plain writes: through a memory map, a full disk would kill the process with SIGBUS.
    """
    with atomic(store) as scratch, scratch.open("wb", buffering=0) as file:
        needed, free = prod(shape), shutil.disk_usage(scratch).free
        if needed > free:
            message = f"the crops need {needed / 1e9:.2f} GB, and the disk has {free / 1e9:.2f} GB free"
            raise OSError(errno.ENOSPC, message, str(store))
        np.lib.format.write_array_header_1_0(file, {"descr": "|u1", "fortran_order": False, "shape": shape})
        header = file.tell()

        def write(row: int, crops: np.ndarray) -> None:
            with scratch.open("r+b") as own:
                own.seek(header + row * prod(shape[1:]))
                own.write(crops.data)

        yield write
        os.fsync(file.fileno())
