"""Read and check score files, which hold one row per pair that some system compared."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from faceaudit.data.bands import Edges, cut_into_bands
from faceaudit.data.dataset import Notes
from faceaudit.data.faces import check_groups, paired_attributes, require_among
from faceaudit.data.formats import cells
from faceaudit.data.formats.names import quoted
from faceaudit.data.identities import integer_codes
from faceaudit.data.labels import columns_of
from faceaudit.data.pairs import check_genuine_flags, require_both_kinds
from faceaudit.data.people import read_people
from faceaudit.data.scores.columns import PATHS, read_columns
from faceaudit.data.scores.repeats import drop_repeated_pairs, row_names
from faceaudit.errors import UserError

_MARKERS = (-1, -9, -99, -999, -9999)  # what systems write for a comparison that failed


def read_scores(
    path: Path,
    *,
    distance: bool,
    by: Sequence[str] | None = None,
    notes: Notes | None = None,
    people: Path | None = None,
    failed: float | None = None,
    edges: Edges | None = None,
) -> pd.DataFrame:
    """Read `score`, `genuine` or `identity_a` and `identity_b` or both, attributes, and optionally `fold` and `model`.

    bob's CSV and its lists of four or five columns are read too.

    Args:
        distance: Whether lower scores mean more alike. Such scores are negated.
        by: The groupings to be audited. If given, their numbers are cut into bands and `check_groups` is applied. Other
            attributes are not kept, which saves time and memory where a file has a name of its own in every row.
        notes: Takes the rows that are left out, the comparisons that failed, and the people who are missing.
        people: A table of people, which has further attributes.
        failed: The score that stands for a failed comparison.

    Returns:
        A pairs frame with float64 similarities, NaN where a comparison failed.
        Text columns are categorical, and `X_a` and `X_b` share categories.
    """
    notes, used = notes or Notes(), None if by is None else columns_of(by)
    columns, attributes = read_columns(path, used, notes)
    files = [columns.pop(name) for name in PATHS if name in columns]
    frame = _parse(columns, path, distance, failed)
    if people:
        identities = frame["identity_a"].cat.categories if "identity_a" in frame else []
        table = read_people(people, identities, notes)
        frame = _with_people(frame, table if used is None else table.filter(used), people)
        attributes += list(table)
    for name in used or ():
        require_among(name, attributes, str(path))
    frame = cut_into_bands(frame, by or (), edges, str(path), notes)
    frame = drop_repeated_pairs(frame, files, 0 if distance else 1, notes)
    _check_models(frame, path, distance, declared=failed is not None)
    notes.add("comparisons without a score, counted as failures", row_names(frame.index[frame["score"].isna()]))
    frame = frame.reset_index(drop=True)
    if by is not None:
        check_groups(frame, by, str(path))
    return frame


def _parse(columns: dict[str, pd.Series], path: Path, distance: bool, failed: float | None) -> pd.DataFrame:
    """Return the pairs, indexed by row number. It empties `columns` as it goes, to free their memory."""
    text = columns.pop("score")
    score, rows = cells.numbers(text, path), text.index
    cells.refuse(text, np.isinf(score), path, "is not a finite number; leave the score of a failed pair empty")
    del text
    pa.default_memory_pool().release_unused()
    if failed is not None:
        score[score == failed] = np.nan
    pairs = {"score": -score if distance else score}
    if "genuine" in columns:
        pairs["genuine"] = cells.genuine_flags(columns.pop("genuine"), path)
    if "fold" in columns:
        pairs["fold"] = cells.folds(columns.pop("fold"), path)
    for names in _column_sets(list(columns), path):
        spell = partial(cells.identity_spellings, path=path) if names[0] == "identity_a" else cells.label_spellings
        for column in cells.unify_spellings([columns.pop(name) for name in names], spell):
            pairs[column.name] = column.array
    frame = pd.DataFrame(pairs, index=rows, copy=False)
    people = [integer_codes(frame[side]) for side in ("identity_a", "identity_b") if side in frame]
    if "genuine" not in frame:
        if not people:
            raise UserError(f"{path} has probe_subject_id but no bio_ref_subject_id; add it, or a column 'genuine'")
        for side, codes in zip("ab", people, strict=True):
            cells.refuse(frame[f"identity_{side}"], codes < 0, path, "names nobody; fill it in, or add 'genuine'")
        frame.insert(1, "genuine", people[0] == people[1])
    elif people:
        check_genuine_flags(frame["genuine"], people[0], people[1], path)
    return frame


def _with_people(pairs: pd.DataFrame, people: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Return the pairs with both sides' attributes, given a row for each of the identities' categories."""
    for name in people:
        if name in pairs or f"{name}_a" in pairs:
            raise UserError(f"{path} and the scores both have {quoted(name)}; remove or rename one")
        labels = pd.Categorical(people[name])
        sides = {f"{name}_{side}": labels.take(pairs[f"identity_{side}"].cat.codes, allow_fill=True) for side in "ab"}
        pairs = pairs.assign(**sides)
    return pairs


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


def _check_models(pairs: pd.DataFrame, path: Path, distance: bool, *, declared: bool) -> None:
    score, genuine = pairs["score"].to_numpy(), pairs["genuine"].to_numpy()
    parts: dict[str, np.ndarray | slice] = {str(path): slice(None)}
    if "model" in pairs:
        cells.refuse(pairs["model"], pairs["model"].isna().to_numpy(), path, "names no model; fill in every row")
        models = pairs.groupby("model", observed=True).indices
        parts = {f"{path}, model {quoted(model)}": rows for model, rows in models.items()}
    for source, rows in parts.items():
        if not declared:
            _refuse_marker(-score[rows] if distance else score[rows], source)
        _check_scores(score[rows], genuine[rows], source, distance)


def _refuse_marker(scores: np.ndarray, source: str) -> None:
    """Refuse a lowest score such as -1 that stands apart: taken for a score, it would pass failures off as results."""
    lowest = np.fmin.reduce(scores, initial=np.inf)
    if lowest not in _MARKERS or not len(others := scores[scores > lowest]):
        return
    low, high = others.min(), others.max()
    if low < high and (low >= 0 or low - lowest > (high - low) / 4):
        raise UserError(
            f"{source}: {np.sum(scores == lowest):,} of the scores are exactly {lowest:g}, while the others run from "
            f"{low:.3g} to {high:.3g}. If that marks a failed comparison, pass --failed {lowest:g}; if it is a real "
            "score, give --failed a value that the file lacks"
        )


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
