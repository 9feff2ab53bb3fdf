"""The Parquet files that pass between rules: one declared schema for each kind, and provenance in the metadata."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from faceaudit.errors import UserError
from faceaudit.files import atomic
from faceaudit.schemas import SCHEMAS

FORMAT_VERSION = 1
_KEY = b"faceaudit"

_TYPES = {
    "text": pa.string(),
    "int": pa.int64(),
    "row": pa.int32(),
    "real": pa.float64(),
    "float32": pa.float32(),
    "bool": pa.bool_(),
    "vector": pa.list_(pa.float32()),
}


def vectors(matrix: np.ndarray) -> pd.arrays.ArrowExtensionArray:
    """Turn the rows of a matrix into one column, without copying them."""
    flat = pa.array(np.ascontiguousarray(matrix, dtype=np.float32).ravel())
    return pd.arrays.ArrowExtensionArray(pa.FixedSizeListArray.from_arrays(flat, int(np.prod(matrix.shape[1:]))))


def matrix(column: pd.Series) -> np.ndarray:
    """The inverse of `vectors`."""
    return pa.chunked_array(pa.array(column)).combine_chunks().flatten().to_numpy().reshape(len(column), -1)


def _declared(kind: str) -> dict[str, pa.DataType]:
    return {name: _TYPES[type_] for name, _, type_ in (word.partition(":") for word in SCHEMAS[kind].split()) if type_}


def conform(frame: pd.DataFrame, kind: str) -> pa.Table:
    """Give a frame the columns and types of its kind. A declared column that it lacks is left empty."""
    declared = _declared(kind)
    columns = {
        name: pa.array(frame[name], from_pandas=True).cast(type_)
        if name in frame and frame[name].notna().any()
        else pa.nulls(len(frame), type_)
        for name, type_ in declared.items()
    }
    if SCHEMAS[kind].endswith("..."):
        columns |= {name: pa.array(frame[name], from_pandas=True) for name in frame if name not in declared}
    return pa.table(columns)


def write(path: Path, frame: pd.DataFrame, kind: str, provenance: dict[str, Any]) -> None:
    """Write a frame of a declared kind, atomically."""
    metadata = json.dumps({"format": FORMAT_VERSION, "kind": kind, **provenance}, sort_keys=True)
    table = conform(frame, kind).replace_schema_metadata({_KEY: metadata})
    text = [field.name for field in table.schema if not pa.types.is_list(field.type) and field.type != pa.float32()]
    with atomic(path) as scratch:
        pq.write_table(table, scratch, use_dictionary=text)


def read(path: Path, columns: Sequence[str] | None = None) -> pd.DataFrame:
    """Read a file that `write` wrote. Columns that its kind has gained since then are empty."""
    declared = _declared(read_provenance(path)["kind"])
    table = pq.ParquetFile(path).read(columns)
    for name in columns or declared:
        if name not in table.column_names:
            table = table.append_column(name, pa.nulls(len(table), declared[name]))
    return table.to_pandas(types_mapper=lambda type_: pd.ArrowDtype(type_) if pa.types.is_list(type_) else None)


def read_all(paths: Sequence[Path]) -> pd.DataFrame:
    """Read files of one kind as one frame."""
    return pd.concat([read(path) for path in paths], ignore_index=True)


def read_provenance(path: Path) -> dict[str, Any]:
    """How a file was made: format version, settings, input hashes, library versions, device and precision."""
    provenance = json.loads(pq.read_schema(path).metadata[_KEY])
    if provenance["format"] > FORMAT_VERSION:
        raise UserError(f"{path} was written by a newer faceaudit (format {provenance['format']}). Upgrade to read it.")
    return provenance


def empty(kind: str) -> pd.DataFrame:
    """A frame of a declared kind, without rows."""
    return conform(pd.DataFrame(), kind).to_pandas()
