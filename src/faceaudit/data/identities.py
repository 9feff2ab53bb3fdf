"""Encode identities as integers, and find the sets of faces that share a key or a link."""

from collections.abc import Sequence

import numpy as np
import pandas as pd


def integer_codes(column: pd.Series) -> np.ndarray:
    """Return an int32 code per row, in the order of the values, and -1 for null."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.codes.to_numpy(np.int32)
    return pd.factorize(column, sort=True)[0].astype(np.int32)


def person_codes(faces: pd.DataFrame) -> np.ndarray:
    """Return an int32 code for each face's identity, and -1 where it is unknown."""
    return integer_codes(faces["identity"])


def pair_keys(a: np.ndarray, b: np.ndarray, count: int) -> np.ndarray:
    """Return an int64 key for each pair of codes below `count`, the same in either order."""
    keys = np.multiply(np.minimum(a, b), count, dtype=np.int64)
    keys += np.maximum(a, b)
    return keys


def components(
    count: int, keys: Sequence[np.ndarray], links: tuple[np.ndarray, np.ndarray] | None = None
) -> np.ndarray:
    """Return each row's connected component, where rows are joined by a shared code in any of `keys`, or by `links`.

    They are numbered in the order of the first key, so that sorting a table differently does not renumber them.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    starts = np.cumsum([0, *(key.max(initial=-1) + 1 for key in keys)])
    rows = starts[-1] + np.arange(count)
    edges = [(rows[key >= 0], start + key[key >= 0]) for key, start in zip(keys, starts, strict=False)]
    if links is not None:
        edges.append((rows[links[0]], rows[links[1]]))
    sources, targets = (np.concatenate(ends) for ends in zip(*edges, strict=True))
    graph = coo_array((np.ones(len(sources), bool), (sources, targets)), shape=(starts[-1] + count,) * 2)
    sets = connected_components(graph, directed=False)[1][rows]
    return np.unique(sets, return_inverse=True)[1].astype(np.int32)
