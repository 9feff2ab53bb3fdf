"""Ask whether the genuine pairs, and the groups, that rely on fine detail lose more of their score under blur."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from faceaudit.metrics.findings import Findings
from faceaudit.metrics.frames import ALL, numbers
from faceaudit.metrics.settings import Statistics
from faceaudit.metrics.uncertainty.cases import Cases

_FEWEST_PAIRS = 10  # that a group needs for a correlation


def blur_link(
    pairs: pd.DataFrame, detail: np.ndarray, blurred: np.ndarray, by: Sequence[str], statistics: Statistics
) -> Findings:
    """Return each group's `fine_detail` and `blur_drop`, and their `blur_correlation` among its own pairs.

    The drop and the correlation are at equal clean scores, since a higher score has further to fall.

    Args:
        detail, blurred: Each pair's share of importance in the high bands, and its score under blur; NaN if unknown.
    """
    cases, clean = Cases(pairs, by, statistics, "pairs"), numbers(pairs, "score").astype(float)
    drop, name = clean - blurred, "genuine pairs that were both explained and blurred"
    known = cases.among(pairs["genuine"].to_numpy() & ~np.isnan(drop + detail), name)
    found = known.measure("fine_detail", detail)
    for way in cases.ways[1:]:
        members = way.members(known.rows)
        grouped, spread, links = members.pop(ALL), np.zeros(len(pairs)), np.full(len(pairs), np.nan)
        for rows in filter(len, members.values()):
            spread[rows] = clean[rows] - clean[rows].mean()
            if len(rows) >= _FEWEST_PAIRS:
                links[rows] = _correlation_terms(detail[rows], drop[rows], clean[rows])
        slope = spread[grouped] @ drop[grouped] / max(spread @ spread, 1e-30)
        level = drop - slope * (clean - clean[grouped].sum() / max(len(grouped), 1))
        found |= known.measure("blur_drop", level, by=[way.by], signed=True)
        linked = cases.among(np.isfinite(links), f"{_FEWEST_PAIRS} {name}")
        found |= linked.measure("blur_correlation", links, by=[way.by], signed=True)
    return found


def _correlation_terms(one: np.ndarray, other: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Return a value for each row, whose mean is the partial correlation and whose spread gives its standard error."""
    design, both = np.column_stack([np.ones(len(given)), given]), np.column_stack([one, other])
    residuals = both - design @ np.linalg.lstsq(design, both)[0]
    x, y = (residuals / residuals.std(axis=0).clip(1e-9)).T
    return x * y - np.mean(x * y) * (x**2 + y**2 - 2) / 2
