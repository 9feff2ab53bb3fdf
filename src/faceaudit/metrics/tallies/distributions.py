"""Count each group's scores in bins."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from faceaudit.metrics.findings import typed_table
from faceaudit.metrics.frames import flags, groupings, numbers

BINS = 50


def distributions_table(models: Mapping[str, pd.DataFrame], by: Sequence[str]) -> pd.DataFrame:
    """Return how many genuine and impostor pairs of each group fall in each bin of scores, but for the empty bins.

    The pairs are those behind the error rates. A model's bins are equally wide, and span all its scores.
    """
    rows = ((model, *row) for model, pairs in models.items() for row in _counts(pairs, by))
    return typed_table(rows, "distributions")


def _counts(pairs: pd.DataFrame, by: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    scores, genuine = numbers(pairs, "score"), flags(pairs, "genuine")
    counted = ~np.isnan(scores) & (flags(pairs, "for_rates") if "for_rates" in pairs else True)
    if not counted.any():
        return
    edges = np.histogram_bin_edges([float(end(scores[counted])) for end in (np.min, np.max)], BINS)
    kinds = {"genuine": np.flatnonzero(counted & genuine), "impostor": np.flatnonzero(counted & ~genuine)}
    for grouping in groupings(pairs, by):
        for kind, own in kinds.items():
            for group, rows in grouping.members(own).items():
                counts, _ = np.histogram(scores[rows], edges)
                for at in np.flatnonzero(counts):
                    yield grouping.by, group, kind, edges[at], edges[at + 1], counts[at]
