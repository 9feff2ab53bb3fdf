"""Check that the attributes which an audit uses can divide faces into groups."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from faceaudit.data.formats.limits import MAX_GROUPS
from faceaudit.data.formats.names import no_such_column, quoted
from faceaudit.data.identities import integer_codes
from faceaudit.data.labels import columns_of
from faceaudit.errors import UserError

# Words in a column's name that say whether its value can change between photos of one person.
OF_THE_PHOTO = {
    *("photo", "image", "age", "view", "pose", "yaw", "expression", "emotion", "smile", "smiling", "glasses"),
    *("eyeglasses", "mask", "makeup", "beard", "hair", "hat", "occlusion", "lighting", "illumination", "quality"),
    *("blur", "resolution", "camera", "device", "session", "date", "year", "split"),
}
OF_THE_PERSON = {"gender", "sex", "ethnicity", "race", "group", "subgroup", "demographic", "nationality"}
# Any other column is taken to describe the photo if it varies within more than this share of the people.
VARYING_SHARE = 0.1

_BAND = re.compile(r"\d{1,3} ?[-\u2013] ?\d{1,3}|\d{1,3} ?\+|(more than|over|under|[<>]) ?\d{1,3}", re.IGNORECASE)
_MONTH = r"(jan|feb|f[eé]v|m[aä]r|mrz|a[pvb]r|ma[iyg]|ju[inl]|a[ou]|ago|se[pt]|o[ckut]t|nov|d[eéi][czs]|ene)\w{0,6}\.?"
_DATE = re.compile(
    rf"\d\d?[-/. ]+{_MONTH}([-/ ]\d{{2,4}})?|{_MONTH}[-/ ]+\d{{1,4}}"
    r"|\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([ T][\d:.]+)?|[2-5]\d{4}|\d\d?月\d\d?日",
    re.IGNORECASE,
)
_OF_THE_PAIR = {"score", "genuine", "fold", "model"}


def attribute_names(frame: pd.DataFrame) -> list[str]:
    """Return the attributes of a face table, or of a pairs frame, where `X_a` and `X_b` count as `X`."""
    names = [name for name in frame.columns if not name.startswith("_")]
    if _is_pairs(frame):
        stems = paired_attributes(names)
        names = [name[:-2] if name[-2:] in ("_a", "_b") and name[:-2] in stems else name for name in names]
        names = [name for name in names if name not in _OF_THE_PAIR]
    return [name for name in dict.fromkeys(names) if name not in ("path", "identity")]


def paired_attributes(names: Sequence[str]) -> list[str]:
    """Return each `X` for which `names` has both `X_a` and `X_b`."""
    return [name[:-2] for name in names if name.endswith("_a") and f"{name[:-2]}_b" in names]


def require_attribute(frame: pd.DataFrame, name: str, source: str) -> None:
    """Refuse a name that is not an attribute of the frame, and suggest the nearest that is."""
    require_among(name, attribute_names(frame), source)


def require_among(name: str, attributes: Sequence[str], source: str) -> None:
    """Do the same, given the names of the attributes."""
    if name in attributes:
        return
    if name.removesuffix("_a").removesuffix("_b") in (*attributes, *_OF_THE_PAIR, "path", "identity"):
        raise UserError(f"{source}: {quoted(name)} is not an attribute; choose a column of group labels")
    cure = "" if attributes else ", or give it in a table of people with --people"
    raise UserError(f"{source}: {no_such_column(name, attributes)}{cure}")


def check_groups(faces: pd.DataFrame, by: Sequence[str], source: str) -> None:
    """Refuse groupings that would give no audit or a wrong one. Columns that `by` does not use are not looked at.

    Args:
        faces: A face table, or a pairs frame as `read_scores` returns it.
        by: Attributes, or intersections such as "gender+race".
        source: The file or data set, for messages.
    """
    for name in columns_of(by):
        require_attribute(faces, name, source)
        labels = _both_sides(faces, name)
        values = [str(value) for value in labels.dropna().unique()]
        for column in [name] if name in faces else [f"{name}_a", f"{name}_b"]:
            if faces[column].isna().all():
                raise UserError(f"{source}: column {quoted(column)} is empty; fill it in, or choose another")
        _refuse_dates(name, values, source)
        if "all" in values and name in by:
            raise UserError(f"{source}: {quoted(name)} has a group 'all', which names the total in results; rename it")
        _refuse_people_in_two_groups(faces, name, labels, source)
    for grouping in by:
        groups = _distinct_groups(faces, columns_of([grouping]))
        if len(groups) > MAX_GROUPS:
            raise UserError(
                f"{source}: {quoted(grouping)} has {len(groups):,} groups, and the limit is {MAX_GROUPS}; "
                "put its values into bands, as with --by age:18,30,50"
            )
        if len(groups) < 2:
            found = f"a single group, {quoted('+'.join(map(str, groups.iloc[0])))}" if len(groups) else "no group"
            raise UserError(f"{source}: {quoted(grouping)} has {found}; an audit compares two or more")


def _is_pairs(frame: pd.DataFrame) -> bool:
    return "genuine" in frame and "score" in frame and "path" not in frame


def _both_sides(frame: pd.DataFrame, name: str) -> pd.Series:
    """Return column `X`, or else `X_a` followed by `X_b`."""
    if name in frame:
        return frame[name]
    return pd.Series(union_categoricals([frame[f"{name}_{side}"].astype("category") for side in "ab"]))


def _distinct_groups(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    """Return the distinct combinations of labels that faces have."""
    sides = [[name if name in frame else f"{name}_{side}" for name in names] for side in "ab"]
    found = [frame[side].drop_duplicates().set_axis(names, axis=1) for side in sides[: 1 + (sides[0] != sides[1])]]
    return pd.concat(found).dropna().drop_duplicates()


def words_of(name: str) -> set[str]:
    """Return the words in a column's name."""
    return set(re.findall(r"[^\W\d_]+", name))


def _refuse_dates(name: str, values: list[str], source: str) -> None:
    dates = sorted(filter(_DATE.fullmatch, values))
    if dates and (words_of(name) & {"age", "ages", "agegroup", "ageband"} or any(map(_BAND.fullmatch, values))):
        raise UserError(
            f"{source}: column {quoted(name)} holds dates ({', '.join(map(quoted, dates[:3]))}): a spreadsheet turns "
            "age bands such as 3-9 into dates; use the original file, or import that column as text"
        )


def _refuse_people_in_two_groups(frame: pd.DataFrame, name: str, labels: pd.Series, source: str) -> None:
    """Refuse a person who is in two groups: either a label is wrong, or two people share an identity."""
    is_pairs = _is_pairs(frame)
    if (
        "_published" in frame
        or words_of(name) & OF_THE_PHOTO
        or ("identity_a" if is_pairs else "identity") not in frame
    ):
        return
    if is_pairs and name in frame:  # The label is the pair's, so it is surely a person's only in a genuine pair.
        identities = frame["identity_a"].where(frame["genuine"])
    else:
        identities = _both_sides(frame, "identity")
    people, groups = integer_codes(identities), integer_codes(labels)
    known = (people >= 0) & (groups >= 0)
    people, groups = people[known], groups[known]
    some_group = np.zeros(people.max(initial=0) + 1, np.int32)
    some_group[people] = groups
    divided = np.unique(people[some_group[people] != groups])
    if not len(divided):
        return
    common = len(divided) > max(1, VARYING_SHARE * np.count_nonzero(np.bincount(people) > 1))
    if common and not words_of(name) & OF_THE_PERSON:
        return
    rows = np.flatnonzero(known)[people == divided[0]]
    first, second = sorted(map(str, labels.iloc[rows].unique()))[:2]
    more = f" (and so are {len(divided) - 1:,} more)" if len(divided) > 1 else ""
    raise UserError(
        f"{source}: person {quoted(identities.iloc[rows[0]])} is in two groups of {quoted(name)}, {quoted(first)} and "
        f"{quoted(second)}{more}; correct the label, or give different people different identities. "
        f"If it can change between photos, call the column {quoted('photo_' + name)}"
    )
