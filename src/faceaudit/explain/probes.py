"""Choose the pairs to corrupt and the probe of each, by lots that do not depend on the order of any rows."""

import numpy as np
import pandas as pd

from faceaudit.data.pairs import people_in_pairs
from faceaudit.explain.conditions import MOST_PAIRS


def choose_probes(faces: pd.DataFrame, pairs: pd.DataFrame, most: int, seed: int) -> tuple[np.ndarray, ...]:
    """Return the rows of some pairs, and the rows of their probes and of their references among the faces.

    Each face draws a lot by its path, and a genuine pair's probe is the face with the lower one. Of over `most` such
    faces, every person has one taken before any has two. Impostor pairs use the same probes, and so cost no pass.
    """
    lots = pd.util.hash_array(pd.util.hash_array(faces["path"].to_numpy(object)) + np.uint64(seed))
    a, b, genuine = (pairs[name].to_numpy() for name in ("a", "b", "genuine"))
    first, second = np.where(lots[a] <= lots[b], [a, b], [b, a])
    wanted = np.unique(first[genuine])
    wanted = wanted[np.argsort(lots[wanted])]
    turns = pd.Series(wanted).groupby(people_in_pairs(pairs, faces)[wanted]).cumcount().to_numpy()
    taken = np.zeros(len(faces), bool)
    taken[wanted[np.argsort(turns, stable=True)[:most]]] = True
    probes, references = np.where(taken[first], [first, second], [second, first])

    kinds = (np.flatnonzero(taken[probes] & (genuine == kind)) for kind in (True, False))
    drawn = (rows[np.argsort(pd.util.hash_array(lots[a[rows]] + lots[b[rows]]))[:MOST_PAIRS]] for rows in kinds)
    cases = np.sort(np.concatenate(list(drawn)))
    return cases, probes[cases], references[cases]
