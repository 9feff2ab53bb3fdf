"""Read and check score files, which hold one row per pair that some system compared."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from faceaudit.data.dataset import Notes
from faceaudit.data.faces import check_groups, paired_attributes, require_attribute
from faceaudit.data.formats import cells
from faceaudit.data.formats.limits import MAX_PAIRS
from faceaudit.data.formats.names import quoted
from faceaudit.data.formats.tables import read_blocks
from faceaudit.data.identities import integer_codes
from faceaudit.data.labels import columns_of
from faceaudit.data.pairs import check_genuine_flags, require_both_kinds
from faceaudit.data.repeats import drop_repeated_pairs
from faceaudit.errors import UserError

_REQUIRED = ("score", "genuine")
_PATHS = ("path_a", "path_b")
_OPTIONAL = ("identity_a", "identity_b", "fold", "model")


def read_scores(
    path: Path, *, distance: bool, by: Sequence[str] | None = None, notes: Notes | None = None
) -> pd.DataFrame:
    """Read a table of `score`, `genuine`, attributes and optionally `identity_a`, `identity_b`, `fold` and `model`.

    Args:
        distance: Whether lower scores mean more alike. Such scores are negated.
        by: The groupings to be audited. If given, `check_groups` is applied and other attributes are not kept,
            which saves time and memory where a file has a name or a number of its own in every row.
        notes: Takes the rows that are left out: pairs of a photo with itself, and repeated pairs.

    Returns:
        A pairs frame with float64 similarities, NaN where a comparison failed.
        Text columns are categorical, and `X_a` and `X_b` share categories.
    """
    columns = _read_columns(path, by)
    text = columns.pop("score")
    score = cells.numbers(text, path)
    cells.refuse(text, np.isinf(score), path, "is not a finite number; leave the score of a failed pair empty")
    del text
    pa.default_memory_pool().release_unused()
    flags, files = columns.pop("genuine"), [columns.pop(name) for name in _PATHS if name in columns]
    pairs = {"score": -score if distance else score, "genuine": cells.genuine_flags(flags, path)}
    if "fold" in columns:
        pairs["fold"] = cells.folds(columns.pop("fold"), path)
    for names in _column_sets(list(columns), path):
        spell = partial(cells.identity_spellings, path=path) if names[0] == "identity_a" else cells.label_spellings
        for column in cells.unify_spellings([columns.pop(name) for name in names], spell):
            pairs[column.name] = column.array
    frame = pd.DataFrame(pairs, index=flags.index, copy=False)
    if "identity_a" in frame:
        check_genuine_flags(
            frame["genuine"], integer_codes(frame["identity_a"]), integer_codes(frame["identity_b"]), path
        )
    frame = drop_repeated_pairs(frame, files, 0 if distance else 1, notes or Notes())
    _check_models(frame, path, distance)
    frame = frame.reset_index(drop=True)
    if by is not None:
        check_groups(frame, by, str(path))
    return frame


def _read_columns(path: Path, by: Sequence[str] | None) -> dict[str, pd.Series]:
    """Return the scores as text, and every other column as a categorical, without ever holding all of its text."""
    used = {name + side for name in columns_of(by or ()) for side in ("", "_a", "_b")}
    parts = defaultdict(list)
    rows: list[np.ndarray] = []
    for block in read_blocks(path, _REQUIRED, wanted=lambda name: name != "path", limit=MAX_PAIRS):
        if not rows:
            for name in columns_of(by or ()):
                require_attribute(block, name, str(path))
        rows.append(block.index.to_numpy(np.int32))
        for name in block.columns:
            if name == "score":
                parts[name].append(block[name])
            elif by is None or name in (*_REQUIRED, *_OPTIONAL, *_PATHS, *used):
                parts[name].append(pa.chunked_array(pa.array(block[name])).combine_chunks().dictionary_encode())
    index = pd.Index(np.concatenate(rows))
    columns = {"score": pd.concat(parts.pop("score"), ignore_index=True)}
    columns |= {name: pa.chunked_array(parts.pop(name)).to_pandas() for name in list(parts)}
    return {name: pd.Series(column.array, index, name=name, copy=False) for name, column in columns.items()}


def _column_sets(names: list[str], path: Path) -> list[list[str]]:
    """Return the columns in sets that share their labels: `X_a` with `X_b`, and every other column alone."""
    if ("identity_a" in names) != ("identity_b" in names):
        raise UserError(f"{path} has only one of identity_a and identity_b; give both or neither")
    stems = paired_attributes(names)
    for stem in stems:
        if stem in names:
            raise UserError(f"{path} has {quoted(stem)} as well as {stem}_a and {stem}_b; keep one form")
    paired = [[f"{stem}_a", f"{stem}_b"] for stem in stems]
    return paired + [[name] for name in names if not any(name in pair for pair in paired)]


def _check_models(pairs: pd.DataFrame, path: Path, distance: bool) -> None:
    score, genuine = pairs["score"].to_numpy(), pairs["genuine"].to_numpy()
    if "model" not in pairs:
        _check_scores(score, genuine, str(path), distance)
        return
    cells.refuse(pairs["model"], pairs["model"].isna().to_numpy(), path, "names no model; fill in every row")
    for model, rows in pairs.groupby("model", observed=True).indices.items():
        _check_scores(score[rows], genuine[rows], f"{path}, model {quoted(model)}", distance)


def _check_scores(similarity: np.ndarray, genuine: np.ndarray, source: str, distance: bool) -> None:
    """Refuse scores that rank impostors above genuine pairs more often than chance would."""
    require_both_kinds(genuine, source)
    mated, others = (similarity[kind & ~np.isnan(similarity)] for kind in (genuine, ~genuine))
    if not len(mated) or not len(others):
        raise UserError(f"{source}: no {'impostor' if len(mated) else 'genuine'} pair has a score")
    mated, others = (np.sort(scores[:: len(scores) // 200_000 + 1]) for scores in (mated, others))
    auc = np.mean([np.searchsorted(others, mated, side=side).mean() for side in ("left", "right")]) / len(others)
    by_chance = 4 * np.sqrt((1 / len(mated) + 1 / len(others)) / 12)  # four standard errors of Mann and Whitney's U
    if auc < 0.5 - min(by_chance, 0.25):
        looks = "higher than impostors, so these look like similarities, not distances; leave out --distance"
        if not distance:
            looks = "lower than impostors, so these look like distances, not similarities; pass --distance"
        raise UserError(f"{source}: genuine pairs score {looks} (or check that 'genuine' is 1 for one person)")
