"""Set this run's values beside published ones."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

import pandas as pd

Row = dict[str, Any]


def beside(names: Row, ours: pd.DataFrame, theirs: Row, alike: Collection[str], **words: str) -> Iterator[Row]:
    """Yield a row each for our values, their limits, the published values and the differences, where there are any.

    Args:
        names: What all these rows begin with.
        ours: The `value`, `low` and `high` of each of the table's columns.
        alike: The columns that are like for like, which alone get a difference.
        words: Further cells of the row with our values.
    """
    values = ours["value"].dropna().to_dict()
    sources = {
        "this run": values | words,
        "95% low": ours["low"].dropna().to_dict(),
        "95% high": ours["high"].dropna().to_dict(),
        "published": theirs,
        "difference": {name: values[name] - theirs[name] for name in alike if name in values and name in theirs},
    }
    return ({**names, "Source": source, **cells} for source, cells in sources.items() if cells)


def unlike_sentence(unlike: Mapping[str, str], opening: str = "Not like for like, so without a difference") -> str:
    """Return the sentence of a title that says what cannot be set against the paper and why, if there is any."""
    names = {why: ", ".join(name for name in unlike if unlike[name] == why) for why in unlike.values()}
    listed = "; ".join(f"{names[why]} ({why})" for why in names)
    return f" {opening}: {listed}." if unlike else ""
