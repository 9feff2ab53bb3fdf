"""Parse the text of a table's columns as numbers, truth values, labels and identities.

A column comes from `read_table`: its name and its index, the row numbers, go into messages.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from faceaudit.data.formats.names import label_key, quoted
from faceaudit.data.formats.text import TEXT
from faceaudit.errors import UserError

TRUTH = {
    **dict.fromkeys(["1", "true", "t", "yes", "y", "wahr", "vrai", "verdadero", "vero", "waar"], True),
    **dict.fromkeys(["0", "false", "f", "no", "n", "falsch", "faux", "falso", "onwaar"], False),
}
PAIR_KINDS = {
    **TRUTH,
    **dict.fromkeys(["genuine", "same", "mated"], True),
    **dict.fromkeys(["-1", "impostor", "imposter", "different", "non-mated", "nonmated"], False),
}
# What programs write in place of a missing value. NA is not among them: it also stands for North America.
NO_VALUE = {"NaN", "nan", "N/A", "n/a", "NULL", "null", "<NA>", "#N/A", "#VALUE!", "#REF!", "#NAME?", "#DIV/0!"}
NO_PERSON = {"unknown", "none", "?", "-"}

_BLOCK = 1 << 20  # rows whose text is copied at a time
_NUMBER = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"
_ROUNDED = re.compile(r"\d[.,]\d+[eE]\+\d\d")
_WHOLE = re.compile(r"(-?\d+)(?:[.,](\d+))?(?:[eE]\+(\d\d))?")

Spellings = Mapping[str, str | None]
"""For each way a value is written, the one spelling to use, or None if it stands for no value."""


def refuse(cells: pd.Series, wrong: np.ndarray, path: Path, problem: str) -> None:
    """Raise a UserError that names the first `wrong` cell, if there is one: its row, its value, then `problem`."""
    if count := int(np.count_nonzero(wrong)):
        first = int(np.argmax(wrong))
        value = "(empty)" if pd.isna(cells.iloc[first]) else quoted(cells.iloc[first])
        more = f" and {count - 1:,} more" if count > 1 else ""
        raise UserError(f"{path}, row {cells.index[first]}{more}: {cells.name} {value} {problem}")


def numbers(cells: pd.Series, path: Path) -> np.ndarray:
    """Return float64 values, NaN where there is none. A decimal comma is read as a point."""
    _refuse_thousands(cells, path)
    starts = range(0, max(len(cells), 1), _BLOCK)
    return np.concatenate([_numbers(cells.iloc[start : start + _BLOCK], path) for start in starts])


def _numbers(cells: pd.Series, path: Path) -> np.ndarray:
    try:
        return _floats(cells)
    except pa.ArrowInvalid:
        plain = cells.str.replace(",", ".").str.replace("\N{MINUS SIGN}", "-")
    try:
        return _floats(plain)
    except pa.ArrowInvalid:
        plain = plain.mask(plain.isin([*NO_VALUE, "NA"]))
    wrong = (plain.notna() & ~plain.str.fullmatch(_NUMBER)).to_numpy()
    refuse(cells, wrong, path, "is not a number; write it plainly, without units or thousands separators")
    return _floats(plain)


def whole_numbers(cells: pd.Series, path: Path) -> np.ndarray:
    """Return the int64 values of a column in which every cell must have one."""
    refuse(cells, ~cells.str.fullmatch(r"-?[0-9]{1,18}").to_numpy(), path, "is not a whole number")
    return np.asarray(pc.cast(pa.array(cells), pa.int64()))


def _floats(cells: pd.Series) -> np.ndarray:
    return np.asarray(pc.cast(pa.array(cells), pa.float64()))


def _refuse_thousands(cells: pd.Series, path: Path) -> None:
    """Refuse an ambiguous number such as 1,234, unless another value such as 0,5 shows that the mark is decimal."""
    for mark in ",.":
        grouped = rf"-?[1-9]\d{{0,2}}\{mark}\d{{3}}"
        for part in (cells.iloc[:1000], cells):  # The first rows nearly always settle it.
            marked = part.str.contains(mark, regex=False)
            if not part[marked].str.fullmatch(grouped).all():
                break
        else:
            if mark == "," or cells.str.fullmatch(r"-?\d{3}").any():
                cure = f"is ambiguous, since {mark!r} may separate thousands; write 1234 or 1.2340"
                refuse(cells, marked.to_numpy(), path, cure)


def genuine_flags(cells: pd.Series, path: Path) -> np.ndarray:
    """Return whether each pair shows one person, from 1/0, TRUE/FALSE, yes/no, genuine/impostor and the like."""
    codes, values = pd.factorize(cells)
    kinds = [PAIR_KINDS.get(_plain_whole(label_key(value))) for value in values]
    flags = np.array([-1 if kind is None else kind for kind in [*kinds, None]], np.int8)[codes]
    refuse(cells, flags < 0, path, "is neither true nor false; write 1 for one person and 0 for two")
    return flags == 1


def folds(cells: pd.Series, path: Path) -> np.ndarray:
    """Return fold numbers as written, or by alphabetical order where folds have names."""
    codes, values = pd.factorize(cells)
    names = [_plain_whole(label_key(value)) for value in values]
    unset = np.array([*(value in NO_VALUE or value == "NA" for value in values), True])
    refuse(cells, unset[codes], path, "names no fold; give every pair a fold, or remove the column")
    if all(re.fullmatch(r"[0-9]{1,9}", name) for name in names):
        return np.array([int(name) for name in names], np.int32)[codes]
    return np.unique(names, return_inverse=True)[1].astype(np.int32)[codes]


def label_spellings(counts: Mapping[str, int]) -> Spellings:
    """Return one spelling for each label: of those that differ only in letter case or spacing, the commonest.

    Also merged are TRUE, yes and 1 in a column of truth values, 3 and 3.0, and F with `female` where both occur.
    `female` and `male` are always in lower case.
    """
    keys = {text: _plain_whole(label_key(text)) for text in counts if text not in NO_VALUE}
    distinct = set(keys.values())
    if distinct <= TRUTH.keys():
        keys = {text: str(TRUTH[key]) for text, key in keys.items()}
    elif distinct & {"female", "male"}:
        keys = {text: {"f": "female", "m": "male"}.get(key, key) for text, key in keys.items()}
    votes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for text in sorted(keys, reverse=True):
        votes[keys[text]][_tidy(text)] += counts[text]
    chosen = {key: key if key in ("female", "male") else vote.most_common(1)[0][0] for key, vote in votes.items()}
    return {text: chosen[keys[text]] if text in keys else None for text in counts}


def identity_spellings(counts: Mapping[str, int], path: Path) -> Spellings:
    """Return each identity's spelling as text, so 007 and 7 are two people. Refuse Ann beside ANN as ambiguous."""
    spellings = {text: None if text in NO_VALUE or text.lower() in NO_PERSON else _tidy(text) for text in counts}
    seen: dict[str, str] = {}
    for name in filter(None, spellings.values()):
        if _ROUNDED.fullmatch(name):
            raise UserError(
                f"{path}: a spreadsheet has rounded identity {quoted(name)}, which may merge people; "
                "start from the original file, and import that column as text"
            )
        if (other := seen.setdefault(name.casefold(), name)) != name:
            raise UserError(
                f"{path}: identities {quoted(other)} and {quoted(name)} differ only in letter case; "
                "spell them alike if they are one person, or rename one"
            )
    return spellings


def unify_spellings(
    columns: Sequence[pd.Series], spell: Callable[[Mapping[str, int]], Spellings] = label_spellings
) -> list[pd.Series]:
    """Return columns that share values, such as group_a and group_b, as categoricals with one spelling of each."""
    columns = [column.astype("category") for column in columns]
    counts: Counter[str] = Counter()
    for column in columns:
        found = column.value_counts(sort=False)
        counts.update(dict(zip(found.index.tolist(), found.tolist(), strict=True)))
    spellings = spell(counts)
    kind = pd.CategoricalDtype(pd.Index(sorted(set(filter(None, spellings.values()))), dtype=TEXT))
    code_of = {None: -1, **{name: code for code, name in enumerate(kind.categories.tolist())}}
    results = []
    for column in columns:
        recode = np.array([*(code_of[spellings[text]] for text in column.cat.categories.tolist()), -1], np.int32)
        values = pd.Categorical.from_codes(recode[column.cat.codes], dtype=kind)
        results.append(pd.Series(values, index=column.index, name=column.name))
    return results


def _tidy(text: str) -> str:
    return _plain_whole(" ".join(unicodedata.normalize("NFC", text).split()))


def _plain_whole(text: str) -> str:
    """Return "3" for 3.0 or 3.000e+00, as pandas and NumPy write it. A number that has lost digits stays as it is."""
    if not (match := _WHOLE.fullmatch(text)):
        return text
    whole, fraction, shift = match[1], match[2] or "", int(match[3] or 0)
    exact = shift <= len(fraction) and not fraction[shift:].strip("0")
    return whole + fraction[:shift] if exact else text
