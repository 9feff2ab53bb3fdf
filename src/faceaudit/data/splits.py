"""Sample faces and split them into training, validation and test sets, from a seed."""

import logging
from random import Random

import numpy as np
import pandas as pd

from faceaudit.data.faces import require_attribute
from faceaudit.data.identities import components, integer_codes, person_codes
from faceaudit.errors import UserError

SPLITS = ("train", "validation", "test")
logger = logging.getLogger(__name__)


def balanced_sample(
    faces: pd.DataFrame, column: str, per_group: int, seed: int, *, at_most: bool = False
) -> np.ndarray:
    """Choose equally many faces from each group of `column`: `per_group`, or as many as the smallest group has.

    Args:
        at_most: Take all faces of a smaller group, without cutting the others to its size.

    Returns:
        Whether each face is chosen. Unlabelled faces never are.
    """
    require_attribute(faces, column, "the faces to sample")
    groups = integer_codes(faces[column])
    members = [np.flatnonzero(groups == group) for group in np.unique(groups[groups >= 0])]
    size = per_group if at_most else min([per_group, *map(len, members)])
    if size < per_group:
        logger.warning("The smallest group of %s has %d faces, so each gets that many, not %d", column, size, per_group)
    random = np.random.default_rng(seed)
    chosen = np.zeros(len(faces), bool)
    for rows in members:
        chosen[random.permutation(rows)[:size]] = True
    return chosen


def range_of_people(faces: pd.DataFrame, start: float, stop: float, seed: int) -> np.ndarray:
    """Return which faces show the people whose seeded number, between 0 and 1, lies in a range.

    The number depends on the person's name alone, so two ranges that do not overlap never share a person.
    """
    if faces["identity"].isna().all():
        raise UserError("the faces have no identities, so 'people' cannot choose among them")
    number = {name: Random(f"{seed} {name}").random() for name in faces["identity"].dropna().unique()}
    return faces["identity"].map(number).astype(float).between(start, stop, inclusive="left").to_numpy()


def split_faces(
    faces: pd.DataFrame, *, unit: str, fractions: tuple[float, float, float], stratify: str, seed: int
) -> np.ndarray:
    """Return each face's split: "train", "validation" or "test".

    Args:
        unit: "image", or a column such as `album` or `identity` whose faces stay together. Units that share a
            person stay together too, and a face with no value is a unit of its own.
        fractions: The share of the faces that each split should get.
        stratify: The attribute whose groups should each be divided in those shares.

    Units can differ greatly in size, so the best of up to 200 seeded orders is used.
    """
    require_attribute(faces, stratify, "the faces to split")
    if unit == "image":
        units = np.arange(len(faces))
    else:
        if unit != "identity":
            require_attribute(faces, unit, "the faces to split")
        units = components(len(faces), [integer_codes(faces[unit]), person_codes(faces)])
    strata = np.unique(integer_codes(faces[stratify]), return_inverse=True)[1]
    sizes = np.zeros((units.max(initial=0) + 1, strata.max(initial=0) + 1))
    np.add.at(sizes, (units, strata), 1)
    shares = np.divide(fractions, sum(fractions))
    used = np.flatnonzero(shares)

    def misfit(assigned: np.ndarray) -> tuple[int, float]:
        got = np.stack([sizes[assigned == split].sum(axis=0) for split in used])
        wanted = np.outer(shares[used], sizes.sum(axis=0))
        return int((got == 0).sum()), float(((got - wanted) ** 2 / np.maximum(wanted, 1)).sum())

    random = np.random.default_rng(seed)
    tries = 1 if sizes.sum(axis=1).max() <= 1 else int(np.clip(200_000 // len(sizes), 1, 200))
    assigned = min((used[_assign_units(sizes, shares[used], random)] for _ in range(tries)), key=misfit)[units]
    if len(empty := np.setdiff1d(used, assigned)):
        raise UserError(
            f"{len(faces):,} faces in {len(np.unique(units)):,} units of {unit} leave none for the {SPLITS[empty[0]]} "
            "split; use more faces, or split by a smaller unit"
        )
    return np.array(SPLITS, object)[assigned]


def _assign_units(sizes: np.ndarray, shares: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Return each unit's split: shuffle the units of each stratum (their commonest label), and cut at the shares."""
    assigned = np.zeros(len(sizes), int)
    commonest, totals = sizes.argmax(axis=1), sizes.sum(axis=1)
    strata = [np.flatnonzero(commonest == stratum) for stratum in np.unique(commonest)]
    # Strata too small to reach every split are dealt as one.
    small = [members for members in strata if len(members) < len(shares)]
    strata = [members for members in strata if len(members) >= len(shares)] + ([np.hstack(small)] if small else [])
    for members in strata:
        order = random.permutation(members)
        ends = np.cumsum(totals[order])
        cuts = np.searchsorted(ends - totals[order] / 2, np.cumsum(shares)[:-1] * ends[-1])
        if len(order) >= len(shares):  # Each split gets at least one unit.
            least = np.arange(1, len(shares))
            cuts = np.maximum.accumulate(np.clip(cuts - least, 0, len(order) - len(shares))) + least
        assigned[order] = np.searchsorted(cuts, np.arange(len(order)), side="right")
    return assigned


def identity_leakage(faces: pd.DataFrame, split: np.ndarray) -> float:
    """Return the share of identified test faces whose person is also in training, or NaN if none is identified."""
    people, split = person_codes(faces), np.asarray(split)
    tested = people[(split == "test") & (people >= 0)]
    return float(np.isin(tested, people[split == "train"]).mean()) if len(tested) else float("nan")
