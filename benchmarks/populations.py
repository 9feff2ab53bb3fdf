"""Simulated people whose true error rates and band importances are known."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from faceaudit.data.pairing import extra_impostor_pairs, make_pairs

# Shares of a score's variance. With these, an interval that takes pairs as independent covers an FMR of 0.1 in about
# three runs in ten at 50 people x 5 images.
IMPOSTOR_VARIANCE = {"person": 0.03, "image": 0.02, "couple": 0.2}
GENUINE_VARIANCE = {"person": 0.25, "image": 0.1}
THRESHOLD = 0.0

Pairing = Callable[[np.random.Generator, np.ndarray, np.ndarray], pd.DataFrame]
"""From each image's person and group to pairs: `a` and `b`, and optionally `for_accuracy`."""


def every_pair(random: np.random.Generator, person: np.ndarray, group: np.ndarray) -> pd.DataFrame:
    """Return all pairs within each group."""
    members = [np.flatnonzero(group == number) for number in range(group.max() + 1)]
    a, b = np.hstack([rows[np.array(np.triu_indices(len(rows), 1))] for rows in members])
    return pd.DataFrame({"a": a, "b": b})


def _faces(person: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"identity": pd.Categorical(person)})


def made_pairs(random: np.random.Generator, person: np.ndarray, group: np.ndarray) -> pd.DataFrame:
    """Return the pairs that `faceaudit verify` makes of a face table."""
    return make_pairs(_faces(person), int(random.integers(2**31)))


def sparse_list(random: np.random.Generator, person: np.ndarray, group: np.ndarray) -> pd.DataFrame:
    """Return a list like RFW's: in each group, as many genuine and as many impostor pairs as it has people."""
    parts = []
    for number in range(group.max() + 1):
        rows = np.flatnonzero(group == number)
        count = len(np.unique(person[rows]))
        genuine = random.choice(rows[:-1][person[rows[:-1]] == person[rows[1:]]], count, replace=False)
        a, b = random.choice(rows, (2, 2 * count))
        parts += [np.array([genuine, genuine + 1]), np.array([a, b])[:, person[a] != person[b]][:, :count]]
    a, b = np.hstack(parts)
    return pd.DataFrame({"a": a, "b": b, "genuine": person[a] == person[b]})


def published_list(random: np.random.Generator, person: np.ndarray, group: np.ndarray) -> pd.DataFrame:
    """Return a sparse list, and the further impostors that `faceaudit verify` draws for a data set's own list."""
    listed = sparse_list(random, person, group)
    further = extra_impostor_pairs(listed, _faces(person), int(random.integers(2**31)))
    return pd.concat([listed.assign(for_accuracy=True), further.assign(for_accuracy=False)], ignore_index=True)


def correlated_normals(
    random: np.random.Generator, first: np.ndarray, second: np.ndarray, person: np.ndarray
) -> np.ndarray:
    """Return one standard normal value per pair, with parts that are shared through its people and its images."""
    a, b = person[first], person[second]
    people = int(person.max()) + 1

    def shared(variances: dict[str, float], by_person: np.ndarray, persons: int) -> np.ndarray:
        image = random.standard_normal(len(person))
        rest = 1 - persons * variances["person"] - 2 * variances["image"] - variances.get("couple", 0)
        return (
            np.sqrt(variances["person"]) * by_person
            + np.sqrt(variances["image"]) * (image[first] + image[second])
            + np.sqrt(rest) * random.standard_normal(len(first))
        )

    wolf, goat = random.standard_normal((2, people))
    couples, distinct = pd.factorize(np.minimum(a, b) * people + np.maximum(a, b))
    couple = np.sqrt(IMPOSTOR_VARIANCE["couple"]) * random.standard_normal(len(distinct))[couples]
    return np.where(
        a == b, shared(GENUINE_VARIANCE, goat[a], 1), shared(IMPOSTOR_VARIANCE, wolf[a] + wolf[b], 2) + couple
    )


def _frame(first: np.ndarray, second: np.ndarray, person: np.ndarray, group: np.ndarray) -> pd.DataFrame:
    a, b, names = person[first], person[second], [f"g{number}" for number in range(group.max() + 1)]
    shared = pd.Categorical.from_codes(np.where(group[first] == group[second], group[first], -1), names)
    return pd.DataFrame({"genuine": a == b, "identity_a": a, "identity_b": b, "group": shared})


def _people(
    random: np.random.Generator, groups: int, people: int | Sequence[int], images: int | tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """Return each image's person and group. A range of images follows a power law, as collections of photos do."""
    of_person = np.repeat(np.arange(groups), people)
    counts = images
    if isinstance(images, tuple):
        choices = np.arange(images[0], images[1] + 1)
        counts = random.choice(choices, len(of_person), p=choices**-2.0 / np.sum(choices**-2.0))
    person = np.repeat(np.arange(len(of_person)), counts)
    return person, of_person[person]


def scored_pairs(
    seed: int,
    fmr: Sequence[float],
    fnmr: Sequence[float],
    people: int | Sequence[int] = 50,
    images: int | tuple[int, int] = 5,
    pairing: Pairing = every_pair,
) -> pd.DataFrame:
    """Return pairs of the groups g0, g1, ..., whose true rates at `THRESHOLD` are `fmr` and `fnmr`.

    Pairs across two groups have the lowest FMR of any group.
    """
    frame, means, noise = _population(seed, fmr, fnmr, people, images, pairing)
    return frame.assign(score=noise() + means)


def two_models(
    seed: int, fmr: Sequence[float], fnmr: Sequence[float], likeness: float, *design: Any
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the `scored_pairs` of two models with the same true rates, whose scores correlate by `likeness`."""
    frame, means, noise = _population(seed, fmr, fnmr, *design)
    first = noise()
    second = likeness * first + np.sqrt(1 - likeness**2) * noise()
    return frame.assign(score=first + means), frame.assign(score=second + means)


def _population(
    seed: int, fmr: Sequence[float], fnmr: Sequence[float], people: int | Sequence[int], images: Any, pairing: Pairing
) -> tuple[pd.DataFrame, np.ndarray, Callable[[], np.ndarray]]:
    """Return pairs, their mean scores, and a function that draws one model's deviations from those."""
    random = np.random.default_rng(seed)
    person, group = _people(random, len(fmr), people, images)
    pairs = pairing(random, person, group)
    first, second = pairs["a"].to_numpy(), pairs["b"].to_numpy()
    frame = _frame(first, second, person, group)
    own = frame["group"].cat.codes.to_numpy()
    means = np.where(frame["genuine"], -ndtri(fnmr)[own], ndtri([*fmr, min(fmr)])[own])
    return (
        frame.assign(**pairs.filter(["for_accuracy"])),
        means,
        lambda: correlated_normals(random, first, second, person),
    )


def explained_pairs(
    seed: int, factors: Sequence[float], people: int = 50, images: int = 5, bands: int = 14, band: int = 5
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return all pairs within groups g0, g1, ..., and importances in which each group's `band` has a factor."""
    random = np.random.default_rng(seed)
    first, second = np.triu_indices(people * images, 1)
    importances = []
    for factor in factors:
        person = np.repeat(random.standard_normal((people, bands), np.float32), images, axis=0)
        image = 0.3 * person + 0.2 * random.standard_normal(person.shape, np.float32)
        effect = np.exp(image[first] + image[second]) * np.abs(random.standard_normal((len(first), bands), np.float32))
        effect *= 0.75 ** np.arange(bands, dtype=np.float32)
        effect[:, band] *= factor
        importances.append(effect / effect.sum(axis=1, keepdims=True))
    person, group = _people(random, len(factors), people, images)
    return _frame(*every_pair(random, person, group).to_numpy().T, person, group), np.concatenate(importances)
