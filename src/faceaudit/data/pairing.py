"""Make genuine and impostor pairs from identities: all of them where that is sound, and otherwise a seeded sample."""

import numpy as np
import pandas as pd

from faceaudit.data.copies import repeated_pairs
from faceaudit.data.formats.limits import MAX_PAIRS
from faceaudit.data.identities import pair_keys, person_codes
from faceaudit.data.pairs import require_both_kinds
from faceaudit.errors import UserError

FULL_WEIGHT = 5
"""A person counts for at most so many photos, or for as many as the median person has if that is more."""
MOST_IMPOSTORS = 10_000_000
FEW_IMPOSTORS, TOPPED_UP = 100_000, 1_000_000


def make_pairs(faces: pd.DataFrame, seed: int, most: int | None = None) -> pd.DataFrame:
    """Return pairs of the faces whose identities are known, as `a` < `b` and `genuine`, in the order of the faces.

    All pairs are used, with two exceptions. A person with unusually many photos gets only a sample of theirs, since a
    few such people would decide every rate. Of over `most` impostors, or `MOST_IMPOSTORS`, about that many are drawn.
    """
    people, random = person_codes(faces), np.random.default_rng(seed)
    if (people < 0).all():
        raise UserError("the faces have no identities; add an 'identity' column, or list the pairs with --pairs")
    genuine, impostor = _genuine_keys(people, random), _impostor_keys(people, most or MOST_IMPOSTORS, random)
    a, b = _split_keys(np.sort(np.concatenate([genuine, impostor])), len(people))
    require_both_kinds(same := people[a] == people[b], "the face table")
    return pd.DataFrame({"a": a, "b": b, "genuine": same}, copy=False)


def extra_impostor_pairs(pairs: pd.DataFrame, faces: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Return new impostor pairs among a list's faces if it has too few for error rates, and otherwise no rows."""
    a, b = pairs["a"].to_numpy(), pairs["b"].to_numpy()
    people = np.full(len(faces), -1, np.int32)
    if (listed := int((~pairs["genuine"]).sum())) < FEW_IMPOSTORS:
        used = np.union1d(a, b)
        people[used] = person_codes(faces)[used]
    first, second = _split_keys(_impostor_keys(people, TOPPED_UP - listed, np.random.default_rng(seed)), len(people))
    new = ~repeated_pairs(np.concatenate([a, first]), np.concatenate([b, second]))[len(a) :]
    return pd.DataFrame({"a": first[new], "b": second[new], "genuine": np.zeros(new.sum(), bool)})


def deal_for_search(faces: pd.DataFrame, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return which faces to enrol, and which to search for.

    Every second person with several photos has one enrolled. As in pairs, no person counts for very many.
    """
    people, random = person_codes(faces), np.random.default_rng(seed)
    if (people < 0).all():
        raise UserError("the faces have no identities; add an 'identity' column")
    (sizes, counted), order = _photo_counts(people), random.permutation(len(faces))
    place = pd.Series(people[order], order).groupby(people[order]).cumcount().sort_index().to_numpy()
    enrolled = (place == 0) & np.isin(people, random.permutation(np.flatnonzero(sizes > 1))[::2])
    return enrolled, ~enrolled & (people >= 0) & (place < counted[people])


def _photo_counts(people: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each person's number of photos, and that number capped as `FULL_WEIGHT` describes."""
    sizes = np.bincount(people[people >= 0])
    several = sizes[sizes > 1]
    return sizes, np.minimum(sizes, max(FULL_WEIGHT, int(np.median(several)) if len(several) else 0))


def _genuine_keys(people: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Return the keys of each person's genuine pairs, spread evenly over their photos."""
    sizes, counted = _photo_counts(people)
    rows = random.permutation(np.flatnonzero(people >= 0))
    rows = rows[np.argsort(people[rows], kind="stable")]
    counts = counted * (counted - 1) // 2
    if counts.sum() > MAX_PAIRS - MOST_IMPOSTORS:
        raise UserError(
            f"the people have so many photos each that they make {counts.sum():,} genuine pairs, and the limit is "
            f"{MAX_PAIRS - MOST_IMPOSTORS:,}; list the pairs with --pairs, or use fewer faces"
        )
    # A person's photos stand in a ring. Each is paired with its neighbour, then with the next but one, and so on.
    number = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    start, size, count = (np.repeat(values, counts) for values in (sizes.cumsum() - sizes, sizes, counts))
    place = np.where(count < size, number * size // count, number % size)
    return pair_keys(rows[start + place], rows[start + (place + 1 + number // size) % size], len(people))


def _impostor_keys(people: np.ndarray, most: int, random: np.random.Generator) -> np.ndarray:
    """Return the sorted keys of up to about `most` impostor pairs, with people weighted by their capped photo count."""
    rows = np.flatnonzero(people >= 0)
    sizes, counted = _photo_counts(people)
    weights = counted[people[rows]] / sizes[people[rows]]
    possible = (int(counted.sum()) ** 2 - int(counted @ counted)) // 2
    if possible <= 0:
        return np.empty(0, np.int64)
    # A pair's chance is the product of its faces' weights, so it is the same for all pairs between two runs of faces.
    share, keys = min(1, most / possible), []
    runs = [(weight, rows[weights == weight]) for weight in np.unique(weights)]
    for index, (weight, run) in enumerate(runs):
        for other_weight, other in runs[index:]:
            cells = _bernoulli_sample(len(run) * len(other), share * weight * other_weight, random)
            a, b = run[cells // len(other)], other[cells % len(other)]
            wanted = (people[a] != people[b]) & ((a < b) | (other is not run))
            keys.append(pair_keys(a[wanted], b[wanted], len(people)))
    return np.sort(np.concatenate(keys))


def _bernoulli_sample(count: int, chance: float, random: np.random.Generator) -> np.ndarray:
    """Return each number below `count` with probability `chance`, in time that grows with the result, not `count`."""
    if chance >= 1:
        return np.arange(count)
    expected = count * chance
    numbers = random.geometric(chance, int(expected + 6 * expected**0.5) + 10).cumsum() - 1
    return numbers[numbers < count]


def _split_keys(keys: np.ndarray, faces: int) -> tuple[np.ndarray, np.ndarray]:
    return (keys // faces).astype(np.int32), (keys % faces).astype(np.int32)
