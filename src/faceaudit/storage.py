"""Write and read the Parquet files that pass between rules, each with a declared schema and its provenance."""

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
_VECTORS = 4096  # that are written or read at a time. All at once take several times their own memory.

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
    """Return a column of `vectors` as a matrix."""
    return pa.chunked_array(pa.array(column)).combine_chunks().flatten().to_numpy().reshape(len(column), -1)


def _schema(kind: str) -> list[str]:
    name, *added = kind.split()
    return [*SCHEMAS[name].split(), *added]


def declared_columns(kind: str) -> dict[str, pa.DataType]:
    """Return the type of each column of a kind: a key of `SCHEMAS`, and any further columns as `name:type`."""
    words = (word.removesuffix("?").partition(":") for word in _schema(kind))
    return {name: _TYPES[type_] for name, _, type_ in words if type_}


def conform(frame: pd.DataFrame, kind: str) -> pa.Table:
    """Return a frame with the order and types of its kind's columns.

    Raises:
        KeyError: If it has a column that the kind does not, or has rows and lacks one that is not optional.
    """
    declared, schema = declared_columns(kind), _schema(kind)
    unknown = [name for name in frame if name not in declared]
    optional = {word.partition(":")[0] for word in schema if word.endswith("?")}
    missing = [name for name in declared if len(frame) and name not in frame and name not in optional]
    if missing or (unknown and "..." not in schema):
        raise KeyError(f"a table of the kind '{kind}' lacks the columns {missing} and has the unknown ones {unknown}")
    columns = {
        name: pa.array(frame[name], from_pandas=True).cast(type_)
        if name in frame and frame[name].notna().any()
        else pa.nulls(len(frame), type_)
        for name, type_ in declared.items()
    }
    return pa.table(columns | {name: pa.array(frame[name], from_pandas=True) for name in unknown})


def write(path: Path, frame: pd.DataFrame, kind: str, provenance: dict[str, Any]) -> None:
    """Write a frame of a declared kind, atomically."""
    metadata = json.dumps({"format": FORMAT_VERSION, "kind": kind, **provenance}, sort_keys=True)
    table = conform(frame, kind).replace_schema_metadata({_KEY: metadata})
    text = [field.name for field in table.schema if not pa.types.is_list(field.type) and field.type != pa.float32()]
    wide = any(map(pa.types.is_list, table.schema.types))
    with atomic(path) as scratch:
        pq.write_table(table, scratch, use_dictionary=text, row_group_size=_VECTORS if wide else None)


def read(path: Path, columns: Sequence[str] | None = None) -> pd.DataFrame:
    """Read a file that `write` wrote. Columns that its kind has gained since then are empty."""
    declared = declared_columns(read_provenance(path)["kind"])
    table = pq.ParquetFile(path).read(columns)
    for name in columns or declared:
        if name not in table.column_names:
            table = table.append_column(name, pa.nulls(len(table), declared[name]))
    return table.to_pandas(types_mapper=lambda type_: pd.ArrowDtype(type_) if pa.types.is_list(type_) else None)


def read_matrix(path: Path, column: str) -> np.ndarray:
    """Return a file's column of `vectors` as a matrix, which has no columns if they are null."""
    file, start = pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False), 0
    whole = np.empty((file.metadata.num_rows, 0), np.float32)
    for batch in file.iter_batches(_VECTORS, columns=[column]):
        part = batch[column].flatten().to_numpy().reshape(len(batch), -1)
        if not start:
            whole = np.empty((len(whole), part.shape[1]), np.float32)
        whole[start : start + len(part)] = part
        start += len(part)
    return whole


def read_all(paths: Sequence[Path]) -> pd.DataFrame:
    """Read files of one kind as one frame."""
    return pd.concat([read(path) for path in paths], ignore_index=True)


def read_provenance(path: Path) -> dict[str, Any]:
    """Return how a file was made: format version, settings, input hashes, library versions, device and precision."""
    provenance = json.loads(pq.read_schema(path).metadata[_KEY])
    if provenance["format"] > FORMAT_VERSION:
        raise UserError(f"{path} was written by a newer faceaudit (format {provenance['format']}). Upgrade to read it.")
    return provenance


def rows_of(table: pd.DataFrame, task: str, datasets: Sequence[str]) -> pd.DataFrame:
    """Return a finished table's rows for one task on some data sets. A row without a task holds for every task."""
    return table[(table["task"].fillna(task) == task) & table["dataset"].isin(datasets)]


def empty(kind: str) -> pd.DataFrame:
    """Return a frame of a declared kind, without rows."""
    return conform(pd.DataFrame(), kind).to_pandas()
