"""Read MXNet RecordIO files in insightface's layout, without MXNet.

A record is one or more chunks, each a magic number, a word with a 3-bit flag and a 29-bit length, and a payload
padded to four bytes. The writer splits a record wherever its data holds the magic number, and drops that number.
"""

import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from faceaudit.data.formats.cells import refuse, whole_numbers
from faceaudit.data.formats.text import read_fields, reading
from faceaudit.errors import UserError

MAGIC = struct.pack("<I", 0xCED7230A)
_CHUNK = struct.Struct("<4sI")
_HEADER = struct.Struct("<IfQQ")
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)
_LONGEST_RECORD = 1 << 28


class Record(NamedTuple):
    """Labels, of which the first is the identity, and an encoded image."""

    labels: tuple[float, ...]
    image: bytes


def read_record(path: Path, offset: int, length: int) -> Record:
    """Read the record that starts at `offset` and lies within `length` bytes."""
    with reading(path), path.open("rb") as file:
        file.seek(offset)
        chunks = file.read(min(length, _LONGEST_RECORD))
    try:
        payload = _join_chunks(chunks)
        count, label, _, _ = _HEADER.unpack_from(payload)
        labels = struct.unpack_from(f"<{count}f", payload, _HEADER.size) if count else (label,)
    except (struct.error, ValueError):
        raise UserError(f"{path}: the record at byte {offset:,} is damaged or cut short; get the file again") from None
    return Record(labels, payload[_HEADER.size + 4 * count :])


def _join_chunks(chunks: bytes) -> bytes:
    parts: list[bytes] = []
    position = 0
    while True:
        magic, word = _CHUNK.unpack_from(chunks, position)
        flag, size = word >> 29, word & (1 << 29) - 1
        start = position + _CHUNK.size
        expected = (_MIDDLE, _LAST) if parts else (_WHOLE, _FIRST)
        if magic != MAGIC or flag not in expected or start + size > len(chunks):
            raise ValueError("not a chunk")
        parts.append(chunks[start : start + size])
        if flag in (_WHOLE, _LAST):
            return MAGIC.join(parts)
        position = start + size + -size % 4


def image_records(path: Path) -> pd.DataFrame:
    """Locate a .rec file's images from the .idx file beside it, reading only record 0.

    Returns:
        `offset` and `length` of each image's record, indexed and ordered by key.
    """
    index = path.with_suffix(".idx")
    fields = read_fields(index, ["key", "offset"])
    keys, offsets = whole_numbers(fields["key"], index), whole_numbers(fields["offset"], index)
    with reading(path):
        size = path.stat().st_size
    refuse(fields["key"], pd.Index(keys).duplicated(), index, "is listed twice; get the file again")
    outside = (offsets < 0) | (offsets >= size)
    refuse(fields["offset"], outside, index, f"lies outside {path.name}, which is probably cut short; get it again")
    ends = np.append(np.sort(offsets), size)
    lengths = ends[np.searchsorted(ends, offsets, side="right")] - offsets
    records = pd.DataFrame({"offset": offsets, "length": lengths}, index=keys).sort_index()
    if 0 not in records.index:
        return records
    first = read_record(path, *records.loc[0])
    if first.image[:2] in (b"\xff\xd8", b"\x89P") or len(first.labels) < 2:
        return records
    # Record 0 holds no image but the key at which the images end and the records of identities begin.
    images = records[(records.index > 0) & (records.index < first.labels[0])]
    if len(images) != first.labels[0] - 1:
        raise UserError(f"{index} lists {len(images):,} images, not all those of {path.name}; get both again")
    return images
