"""Read the columns of a score file under faceaudit's names, whether it has those, bob's, or no header."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from faceaudit.data.dataset import Notes
from faceaudit.data.faces import attribute_names
from faceaudit.data.formats import cells
from faceaudit.data.formats.headerless import read_headerless
from faceaudit.data.formats.limits import MAX_PAIRS
from faceaudit.data.formats.tables import read_blocks
from faceaudit.data.scores.repeats import row_names
from faceaudit.errors import UserError

PATHS = ("path_a", "path_b")
_OWN = ("genuine", "identity_a", "identity_b", "fold", "model", *PATHS)
_HEADER = ("score", ("genuine", "identity_a", "probe_subject_id"))
# The labels of bob's models and probes are no paths: each side may number its own from 1.
_BOB_LISTS = (
    ("identity_a", "identity_b", "_probe", "score"),
    ("identity_a", "_model", "identity_b", "_probe", "score"),
)
_SCORE = r"[-+\u2212]?([0-9.,]+(e[-+]?[0-9]+)?|nan|inf)|none"


def read_columns(path: Path, attributes: Sequence[str] | None, notes: Notes) -> tuple[dict[str, pd.Series], list[str]]:
    """Return the scores as text and other columns as categoricals; and the names of all of the file's attributes.

    The text of those other columns is never held as a whole. If `attributes` are given, no others are kept.
    """
    used = {name + side for name in attributes or () for side in ("", "_a", "_b")}
    parts, rows = defaultdict(list), []
    for block in _blocks(path, notes):
        rows.append(block.index.to_numpy(np.int32))
        for name in block.columns:
            if name == "score":
                parts[name].append(block[name].mask(block[name] == "None"))
            elif attributes is None or name in (*_OWN, *used):
                parts[name].append(pa.chunked_array(pa.array(block[name])).combine_chunks().dictionary_encode())
    index = pd.Index(np.concatenate(rows))
    columns = {"score": pd.concat(parts.pop("score"), ignore_index=True)}
    columns |= {name: pa.chunked_array(parts.pop(name)).to_pandas() for name in list(parts)}
    named = {name: pd.Series(column.array, index, name=name, copy=False) for name, column in columns.items()}
    return named, attribute_names(block[:0].assign(genuine=False))


def _blocks(path: Path, notes: Notes) -> Iterator[pd.DataFrame]:
    if (listed := read_headerless(path, _BOB_LISTS, _SCORE, _HEADER)) is not None:
        _require_bobs_order(listed, path)
        yield listed[["identity_a", "identity_b", "score"]]
        return
    for block in read_blocks(path, _HEADER, wanted=lambda name: name != "path", limit=MAX_PAIRS):
        if "probe_subject_id" not in block or "identity_a" in block:
            yield block
            continue
        if "probe_attack_type" in block:  # An attack bears its victim's name, and is no genuine attempt.
            attack = ~block["probe_attack_type"].fillna("None").isin(["None", *cells.NO_VALUE])
            notes.add("presentation attacks, left out", row_names(block.index[attack]))
            block = block[~attack]
        yield block.assign(**{ours: block[bobs] for ours, bobs in _bobs_names(block.columns).items()})


def _bobs_names(names: Iterable[str]) -> dict[str, str]:
    """Return bob's name for each `X_a` and `X_b` that it has for both the reference and the probe."""
    names = list(names)
    stems = [name[6:] for name in names if name.startswith("probe_") and f"bio_ref_{name[6:]}" in names]
    return {
        f"{'identity' if stem == 'subject_id' else stem}_{side}": f"{role}_{stem}"
        for stem in stems
        for side, role in (("a", "bio_ref"), ("b", "probe"))
    }


def _require_bobs_order(listed: pd.DataFrame, path: Path) -> None:
    """Refuse a list in which nobody meets themselves, or whose last column only says who does."""
    same = listed["identity_a"] == listed["identity_b"]
    if not same.any() or (listed["score"].isin(["1", "1.0"]) == same).all():
        raise UserError(
            f"{path} has no header, and is not in bob's order (claimed_id, optionally model_label, real_id, "
            "test_label, score); name its columns in a first row, such as identity_a,identity_b,score"
        )
