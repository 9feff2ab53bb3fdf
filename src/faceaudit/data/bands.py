"""Cut columns of numbers, such as ages, into bands that serve as groups."""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from faceaudit.data.dataset import Notes
from faceaudit.data.faces import require_attribute, words_of
from faceaudit.data.formats.names import quoted
from faceaudit.data.labels import columns_of
from faceaudit.errors import UserError

Edges = Mapping[str, Sequence[float]]

AGES = (18, 30, 40, 50, 60)
"""The edges of FHIBE's age bands. They do not depend on the data, so that two audits have the same groups."""
_MOST_AGES, _MOST_NUMBERS = 10, 20  # Up to so many different values are groups as they are.
_OLDEST = 125
_OF_CODES = {"id", "code", "number", "zip", "postcode", "country", "site", "album", "camera", "device", "session"}
_CROWDED = 0.8  # With a larger share in one of the usual age bands, those tell little.


def cut_into_bands(
    frame: pd.DataFrame, by: Sequence[str], edges: Edges | None, source: str, notes: Notes, target: str | None = None
) -> pd.DataFrame:
    """Return faces or pairs with bands in the columns that have `edges`, and in others of `by` that hold many numbers.

    A band includes its lower edge. The `target`, whose values are classes, is cut only if it has edges.
    """
    for name in columns_of(by):
        given = (edges or {}).get(name)
        names = [name] if name in frame else [side for side in (f"{name}_a", f"{name}_b") if side in frame]
        if not names or (name == target and not given):
            continue
        sides = [frame[side].astype("category") for side in names]
        counts = (
            pd.concat(side.value_counts().rename(index=str) for side in sides).groupby(level=0, observed=True).sum()
        )
        counts = counts[counts > 0].set_axis(counts.index[counts > 0].astype(object))
        numbers = _numbers(counts.index, name)
        if not (chosen := given or _usual_edges(name, numbers.dropna(), counts)):
            continue
        bands = _bands(numbers, chosen, name, source)
        if not given:
            example = ",".join(f"{edge:.10g}" for edge in chosen)
            what = f"bands into which {name} was cut, as by --by {name}:{example}; give other edges if you wish"
            notes.add(what, bands.dropna().sort_values().unique().tolist())
        unknown = counts[bands.isna()]
        notes.add(f"{name} labels that fit no band, and so no group", unknown.index.repeat(unknown))
        codes = [np.append(bands.cat.codes.reindex(side.cat.categories, fill_value=-1), -1) for side in sides]
        frame = frame.assign(
            **{
                column: pd.Categorical.from_codes(own[side.cat.codes], dtype=bands.dtype)
                for column, side, own in zip(names, sides, codes, strict=True)
            }
        )
    return frame


def as_numbers(faces: pd.DataFrame, name: str, source: str, within: tuple[float, float] | None = None) -> np.ndarray:
    """Return an attribute as numbers, NaN where it is empty, or refuse one that holds anything else."""
    require_attribute(faces, name, source)
    codes, labels = pd.factorize(faces[name].replace("NA", None))
    numbers = pd.to_numeric(pd.Series(labels, dtype=object).map(_plain), errors="coerce").to_numpy(float)
    low, high = within or (-np.inf, np.inf)
    if (wrong := ~(np.isfinite(numbers) & (numbers >= low) & (numbers <= high))).any():
        limits = f" from {low:g} to {high:g}" * bool(within)
        raise UserError(
            f"{source}: column {quoted(name)} holds {quoted(labels[wrong.argmax()])}; it needs plain numbers{limits}, "
            "not bands or units, and an empty cell where there is none"
        )
    if not len(labels):
        raise UserError(f"{source}: column {quoted(name)} is empty; fill it in, or choose another")
    return np.append(numbers, np.nan)[codes]


def _is_age(name: str) -> bool:
    """Return whether a column's name says that it holds ages in years."""
    return "age" in words_of(name) and not words_of(name) & {"gap", "difference", "diff", "error", "months", "days"}


def _numbers(labels: pd.Index, name: str) -> pd.Series:
    """Return each label's number. It is NaN for text, and for ages such as -1 and 999, which stand for unknown."""
    numbers = pd.to_numeric(pd.Series(labels, labels).map(_plain), errors="coerce").astype(float)
    return numbers.where(numbers.between(0, _OLDEST) if _is_age(name) else np.isfinite(numbers))


def _plain(label: str) -> str:
    """Return a number with a decimal point and a plain minus. 1,234 stays as it is, since it is ambiguous."""
    return label if re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", label) else label.replace(",", ".").replace("\u2212", "-")


def _usual_edges(name: str, numbers: pd.Series, counts: pd.Series) -> Sequence[float]:
    """Return edges for a column that mostly holds numbers, and none if those are few or look like codes."""
    distinct, weights = np.unique(numbers), counts[numbers.index].to_numpy()
    if len(distinct) <= _MOST_AGES or 2 * weights.sum() <= counts.sum():
        return ()
    if _is_age(name):
        if np.bincount(np.digitize(numbers, AGES), weights).max() <= _CROWDED * weights.sum():
            return AGES
    elif (distinct % 1 == 0).all():
        counted_up = distinct[0] in (0, 1) and (np.diff(distinct) == 1).all() and len(distinct) <= 2 * _MOST_NUMBERS
        padded = numbers.index.str.match(r"0\d").any()
        if len(distinct) <= _MOST_NUMBERS or counted_up or padded or words_of(name) & _OF_CODES:
            return ()
    return _round_quartiles(numbers.to_numpy(), weights)


def _round_quartiles(numbers: np.ndarray, weights: np.ndarray) -> list[float]:
    quartiles = np.quantile(numbers, [0.25, 0.5, 0.75], weights=weights, method="inverted_cdf")
    if quartiles[0] == quartiles[2]:  # Most have one value.
        quartiles = np.quantile(np.unique(numbers), [0.25, 0.5, 0.75], method="inverted_cdf")
    digits = -int(np.floor(np.log10((quartiles[2] - quartiles[0]) / 4)))
    return sorted({round(float(edge), digits) + 0.0 for edge in quartiles})


def _bands(numbers: pd.Series, edges: Sequence[float], name: str, source: str) -> pd.Series:
    """Return the band of each label. A word such as `unknown` is in none; `60+` or `25 years` is refused."""
    texts = [label for label in numbers.index[numbers.isna()] if not re.fullmatch(r"\D*|-?[0-9.]+", label)]
    if texts or (numbers.isna().all() and len(numbers)):
        raise UserError(
            f"{source}: {quoted(name)} cannot be cut into bands, since it holds {quoted([*texts, *numbers.index][0])}; "
            "write plain numbers, without units or thousands separators, or write the bands yourself"
        )
    whole = (numbers.dropna() % 1 == 0).all() and all(edge % 1 == 0 for edge in edges)
    names = [f"under {_written(edges[0])}", *(_between(*pair, whole) for pair in pairwise(edges))]
    codes = np.where(numbers.isna(), -1, np.digitize(numbers, edges))
    kind = pd.CategoricalDtype([*names, f"{_written(edges[-1])} and over"], ordered=True)
    return pd.Series(pd.Categorical.from_codes(codes, dtype=kind), numbers.index)


def _between(low: float, high: float, whole: bool) -> str:
    if not whole:
        return f"{_written(low)} to under {_written(high)}"
    return _written(low) if high == low + 1 else f"{_written(low)} to {_written(high - 1)}"


def _written(number: float) -> str:
    """Return a number with a true minus sign: a spreadsheet takes a leading hyphen for a formula."""
    return np.format_float_positional(number + 0.0, trim="-").replace("-", "\N{MINUS SIGN}")
