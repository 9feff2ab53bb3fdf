"""Keep paths, which often hold people's names, out of what is passed on."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

HIDDEN = "(hidden)"
_COLUMNS = {"notes": ["examples"], "failures": ["path", "reason"], "inputs": ["path"]}
_PLACES = ("path", "pairs", "attributes", "weights", "folder", "detector")
_PROSE = ("title", "caveat")
_LIKE_A_PATH = re.compile(r"[/\\]|\.[A-Za-z]\w*$")


def without_paths(name: str, table: pd.DataFrame) -> pd.DataFrame:
    """Return a finished table with nothing in the columns that name images, people or files."""
    if name == "inputs":
        table = table.assign(missing=table["missing"].map(instructions_without_paths, na_action="ignore"))
    return table.assign(**dict.fromkeys(_COLUMNS.get(name, ())))


def instructions_without_paths(text: str) -> str:
    """Return how to add a missing input, without saying where it or the output folder lies."""
    text = re.sub("(Put it at|Nothing is at) .*", r"\1 the path that the study gives.", text, flags=re.DOTALL)
    return re.sub("(?<=delete ).*/(?=work/)", "", text)


def study_without_paths(study: dict[str, Any]) -> dict[str, Any]:
    """Return a study's values without the places of its files. Of a model's file, the name remains."""
    return _hidden(study, "") | {"output": HIDDEN}


def _hidden(value: Any, key: str) -> Any:
    if isinstance(value, dict):
        return {name: _hidden(inner, name) for name, inner in value.items()}
    if isinstance(value, list):
        return [_hidden(inner, key) for inner in value]
    if not isinstance(value, str) or key in _PROSE:
        return value
    if key == "model":
        return value.rstrip("/").rpartition("/")[2]
    return HIDDEN if key in _PLACES or _LIKE_A_PATH.search(value) else value
