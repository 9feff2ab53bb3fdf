"""Read the outputs of a model that somebody else ran: embeddings in a file, or predictions in a column."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from faceaudit.data.faces import require_attribute
from faceaudit.data.formats.cells import label_spellings
from faceaudit.data.formats.names import quoted
from faceaudit.errors import UserError

_BLOCK = 1 << 10  # rows that are copied or hashed at a time
_MOST_OWNERS = 2  # An embedding that more people share is no photo filed twice.


def read_embeddings(file: Path, faces: pd.DataFrame) -> np.ndarray:
    """Return float32 (faces, views, width) from a .npy file with a row for each row that the face table had.

    The second view, if the file has one, is of the mirror image.
    """
    try:
        array = np.lib.format.open_memmap(file, mode="r")
    except ValueError:
        raise UserError(f"{file} is no whole .npy file of numbers; write one matrix with numpy.save") from None
    rows = int(faces["_rows"].iloc[0])
    if (
        array.dtype.kind not in "fiu"
        or array.shape[1:-1] not in ((), (1,), (2,))
        or array.ndim < 2
        or array.shape[-1] < 2
    ):
        raise UserError(f"{file} holds {array.dtype} of shape {array.shape}; it needs numbers, shaped ({rows}, width)")
    if len(array) != rows:
        raise UserError(
            f"{file} has {len(array):,} rows, and there are {rows:,} faces; give one for each row of the table, in its "
            "order and with those of a gallery last, and fill that of a failed face with NaN"
        )
    stored, own = array if array.ndim == 3 else array[:, None], faces["_row"].to_numpy()
    # Each view lies in one piece, in which it is stored without a copy.
    views = np.empty((stored.shape[1], len(own), stored.shape[2]), np.float32).swapaxes(0, 1)
    for start in range(0, len(own), _BLOCK):
        views[start : start + _BLOCK] = stored[own[start : start + _BLOCK]]
    return views


def embedding_outcomes(embeddings: np.ndarray, identities: pd.Series) -> pd.DataFrame:
    """Return what became of each face, as a table of crops says it. Equal embeddings stand for one photo."""
    keys, usable = np.empty(len(embeddings), np.uint64), np.empty(len(embeddings), bool)
    weights = np.random.default_rng(0).integers(0, 2**63, embeddings.shape[-1], np.uint64) | np.uint64(1)
    for start in range(0, len(embeddings), _BLOCK):
        block, part = embeddings[start : start + _BLOCK], slice(start, start + _BLOCK)
        keys[part] = block[:, 0].view(np.uint32) @ weights
        usable[part] = np.isfinite(block).all(axis=(1, 2)) & block[:, 0].any(axis=1)
    placeholder = identities.groupby(keys).transform("nunique").to_numpy() > _MOST_OWNERS
    reasons = np.select([~usable, placeholder], ["its embedding is NaN or zero", "many people have its embedding"], "")
    return outcomes(reasons, pd.Series(np.arange(len(keys))).groupby(keys).transform("first"))


def predicted_classes(faces: pd.DataFrame, column: str, classes: Sequence[str], source: str) -> np.ndarray:
    """Return each face's predicted class as an index into `classes`, however it is spelled; -1 for an empty cell."""
    require_attribute(faces, column, source)
    codes, values = pd.factorize(faces[column])
    spelled = label_spellings(dict.fromkeys([*classes, *values], 1))
    numbers = {spelled[name]: number for number, name in enumerate(classes)}
    if strange := [value for value in values if spelled[value] not in numbers]:
        raise UserError(
            f"{source}: column {quoted(column)} predicts {quoted(strange[0])}, which is not among the classes "
            f"({', '.join(classes)}). Spell it as the labels do, list it in --classes, or leave a failure empty."
        )
    return np.array([*(numbers[spelled[value]] for value in values), -1])[codes]


def outcomes(reasons: np.ndarray, photos: pd.Series | None = None) -> pd.DataFrame:
    """Return a table of crops for faces that failed where they have a reason."""
    table = pd.DataFrame({"status": np.where(reasons == "", "ok", "no_output"), "reason": reasons})
    return table.assign(
        photo=None if photos is None else photos.astype("Int64").where(reasons == ""), repair=None, faces=None
    )
