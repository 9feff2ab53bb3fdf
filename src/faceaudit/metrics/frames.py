"""Check the caller's DataFrames, and turn their columns into arrays and groups."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property

import numpy as np
import pandas as pd

from faceaudit.errors import UserError

ALL = "all"
MOST_GROUPS = 1000


def check_models(models: object) -> None:
    """Refuse anything but a mapping with at least one model."""
    if not isinstance(models, Mapping) or not models:
        raise UserError("`models` must map at least one model's name to its data, as in {'my model': frame}.")


def check_frame(frame: object, what: str) -> None:
    """Refuse anything but a DataFrame with rows and with distinct column names."""
    if not isinstance(frame, pd.DataFrame):
        raise UserError(f"The {what} must be a pandas DataFrame, not {type(frame).__name__}.")
    if not len(frame):
        raise UserError(f"The table of {what} has no rows.")
    if frame.columns.has_duplicates:
        raise UserError(f"The {what} have two columns '{frame.columns[frame.columns.duplicated()][0]}'; drop one.")


def column(frame: pd.DataFrame, name: str) -> pd.Series:
    """Return a column, or raise a UserError that suggests the nearest name."""
    if name in frame:
        return frame[name]
    known = list(dict.fromkeys(re.sub("_[ab]$", "", str(other)) for other in frame.columns))
    near = get_close_matches(name.lower(), [other for other in known if other != name], n=1)
    cure = f"did you mean '{near[0]}'?" if near else f"the columns are {', '.join(map(str, frame.columns))}."
    raise UserError(f"There is no column '{name}'; {cure}")


def refuse_rows(values: pd.Series, wrong: np.ndarray, rule: str) -> None:
    """Raise a UserError that names the first of the `wrong` rows, if there is one."""
    if wrong.any():
        row = int(wrong.argmax())
        found = values.iloc[row : row + 1].tolist()[0]
        raise UserError(f"Column '{values.name}' has {found!r} in the row labelled {values.index[row]}; {rule}.")


def flags(frame: pd.DataFrame, name: str) -> np.ndarray:
    """Return a column of True and False, or of 1 and 0, as booleans."""
    values = column(frame, name)
    if values.dtype != bool:
        refuse_rows(values, ~values.astype(object).isin([0, 1]).to_numpy(), "it must be True or False, or 1 or 0")
    return values.to_numpy(dtype=bool)


def numbers(frame: pd.DataFrame, name: str) -> np.ndarray:
    """Return a numeric column with NaN for nulls. float32 stays float32, so that it can be compared as such."""
    values = column(frame, name)
    parsed = pd.to_numeric(values, errors="coerce")
    single = parsed.dtype.kind == "f" and parsed.dtype.itemsize <= 4
    array = parsed.to_numpy(dtype=np.float32 if single else np.float64, na_value=np.nan)
    wrong = np.isinf(array) | (parsed.isna() & values.notna()).to_numpy()
    refuse_rows(values, wrong, "it must be a finite number, or empty where a face failed")
    return array


def rated(pairs: pd.DataFrame) -> pd.DataFrame:
    """Return the pairs that count for error rates."""
    return pairs if "for_rates" not in pairs or (counted := flags(pairs, "for_rates")).all() else pairs[counted]


def encode(*columns: pd.Series) -> tuple[list[np.ndarray], pd.Index]:
    """Return codes that several columns share, one array for each with -1 for blank, and the coded values as text."""
    factorized = [pd.factorize(values) for values in columns]
    texts = [_as_text(distinct) for _, distinct in factorized]
    shared, names = pd.factorize(texts[0].append(texts[1:]))
    parts = np.split(shared.astype(np.int32), np.cumsum([len(text) for text in texts[:-1]], dtype=int))
    return [np.append(part, np.int32(-1))[codes] for part, (codes, _) in zip(parts, factorized, strict=True)], names


def _as_text(values: pd.Index) -> pd.Index:
    if isinstance(values, pd.CategoricalIndex):
        values = values.categories[values.codes]
    if values.dtype.kind == "f" and (values.to_numpy(dtype=float) % 1 == 0).all():
        values = values.astype("int64")  # one null turns a column of whole numbers into floats
    text = values.astype(str).str.strip()
    return text.where(text != "")


def encode_sides(frame: pd.DataFrame, name: str) -> tuple[np.ndarray, np.ndarray, pd.Index]:
    """Return the codes of both faces' attribute, given as `name_a` and `name_b` or as one column, and its values."""
    halves = [half for half in (f"{name}_a", f"{name}_b") if half in frame]
    if len(halves) == 1 and name not in frame:
        raise UserError(f"There is only '{halves[0]}'; give both '{name}_a' and '{name}_b', or one column '{name}'.")
    codes, names = encode(*(column(frame, half) for half in (halves if len(halves) == 2 else [name])))
    return codes[0], codes[-1], names


def split_by_code(codes: np.ndarray, rows: np.ndarray, count: int) -> list[np.ndarray]:
    """Return the `rows` that have each code (0 to count - 1; -1 drops a row), keeping their order."""
    ordered = rows[np.argsort(codes, kind="stable")]
    return np.split(ordered, np.cumsum(np.bincount(codes + 1, minlength=count + 1))[:-1])[1:]


@dataclass(frozen=True)
class Grouping:
    """The groups of one entry of `by`.

    Attributes:
        first, second: The group of each row's two faces, as a position in `names`, or -1 if unlabelled.
    """

    by: str
    names: list[str]
    first: np.ndarray
    second: np.ndarray

    @cached_property
    def codes(self) -> np.ndarray:
        """The group of each row, or -1 unless both its faces are in it."""
        return (self.first + 1) * (self.first == self.second) - 1

    def members(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Return those of `rows` that each group has, in their order, and those of any group under `all`."""
        if self.by == ALL:
            return {ALL: rows}
        codes = self.codes.take(rows)
        rows, codes = rows.compress(codes >= 0), codes.compress(codes >= 0)
        return dict(zip(self.names, split_by_code(codes, rows, len(self.names)), strict=True)) | {ALL: rows}


def groupings(frame: pd.DataFrame, by: str | Sequence[str]) -> list[Grouping]:
    """Return the grouping `all`, which covers every row, and one for each entry of `by`."""
    entries = list(by) if isinstance(by, Iterable) and not isinstance(by, str) else [by]
    if not all(isinstance(entry, str) for entry in entries):
        raise UserError("`by` must list the names of columns, as in ['gender', 'gender+race'].")
    entries = list(dict.fromkeys(entries))
    if ALL in entries and (ALL in frame or f"{ALL}_a" in frame):
        raise UserError(f"'{ALL}' stands for the whole table, so it cannot be an attribute; rename the column.")
    nobody = np.empty(0, np.int16)
    return [Grouping(ALL, [], nobody, nobody), *(_grouping(frame, entry) for entry in entries if entry != ALL)]


def _grouping(frame: pd.DataFrame, by: str) -> Grouping:
    whole = by in frame or f"{by}_a" in frame
    codes, labels = np.zeros(2 * len(frame), np.int32), [""]
    for position, name in enumerate([by] if whole else [part.strip() for part in by.split("+")]):
        first, second, values = encode_sides(frame, name)
        _check_count(by, len(values))
        part = np.concatenate([first, second])
        codes = np.where((codes < 0) | (part < 0), -1, codes * len(values) + part) if position else part
        present = np.flatnonzero(np.bincount(codes + 1)[1:]) if position else np.arange(len(values))
        _check_count(by, len(present))
        found = {
            code: labels[code // len(values)] + ("+" if position else "") + values[code % len(values)]
            for code in present
        }
        order = sorted(found, key=lambda code: _natural_key(found[code]))
        renumber = np.full(present[-1] + 2, -1, np.int32)
        renumber[order] = np.arange(len(order))
        codes, labels = renumber[codes], [found[code] for code in order]
    own_name = ALL
    while own_name == ALL or own_name in labels:
        own_name += " (group)"
    first, second = codes.astype(np.int16).reshape(2, -1)
    return Grouping(by, [own_name if label == ALL else label for label in labels], first, second)


def _check_count(by: str, groups: int) -> None:
    if groups == 0:
        raise UserError(f"No face has a label for '{by}'; fill the column in, or group by another.")
    if groups > MOST_GROUPS:
        raise UserError(f"'{by}' makes {groups:,} groups, and the most is {MOST_GROUPS:,}; put its values into bands.")


def _natural_key(label: str) -> tuple[list[str | float], str]:
    """Return a key that sorts "3-9" before "10-19", and "under 18" before "18 to 29"."""
    parts = re.split(r"(\u2212?\d+(?:\.\d+)?|\bunder\b)", label.casefold())
    numbers = [float(part.replace("\u2212", "-").replace("under", "-inf")) for part in parts[1::2]]
    return [numbers[place // 2] if place % 2 else part for place, part in enumerate(parts)], label
