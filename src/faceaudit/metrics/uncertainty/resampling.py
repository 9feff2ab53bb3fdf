"""Resample people, to estimate how far a mean over faces or pairs would move with other people.

In each resample every person counts double or not at all (Fogliato, Patil and Perona, arXiv 2306.01198). Taken to
first order, that moves a mean by a signed sum of the people's residuals. The rows are therefore read once, however
many resamples there are, and no resample can empty a small group.

A pair of two people enters the residuals of both, which counts its own variance twice. The resamples are scaled to
the variance that counts it once: that of the pairs of people, plus the covariance of those that share a person.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from functools import lru_cache
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd

from faceaudit.data.identities import pair_keys
from faceaudit.errors import UserError
from faceaudit.metrics.frames import encode_sides
from faceaudit.metrics.settings import Statistics

# People are hashed by name into this many blocks, which share a sign. The cost of resampling then does not grow with
# their number, and a person has the same signs in every table and for every model.
BLOCKS = 1024
_EVERY: Any = slice(None)


@dataclass(frozen=True)
class Design:
    """The effective sample sizes of some rows, whatever their values. Unequal clusters count by Kish's formula.

    Attributes:
        rows: The number of trials if every row were independent.
        clusters: The number if the rows of each person, or of each pair of people, were all alike.
        least: The number if all rows that share a person were alike.
        freedom: Degrees of freedom of the variance. Below 1, the people are too few to estimate it.
        people: How many people are in them, or how many rows if nobody is named.
    """

    rows: float
    clusters: float
    least: float
    freedom: float
    people: int


@dataclass(frozen=True)
class Mean:
    """A mean, or one for each of B quantities, and its resamples.

    Attributes:
        value, error: The mean and its standard error: scalars, or shape (B,).
        scores: Each resample's distance from the mean in standard errors: (resamples,) or (B, resamples).
    """

    value: Any
    error: Any
    scores: np.ndarray
    design: Design

    @property
    def deviations(self) -> np.ndarray:
        """Each resample's distance from the mean."""
        return np.asarray(self.error)[..., None] * self.scores

    def with_deviations(self, deviations: np.ndarray) -> "Mean":
        """Return this mean with other resampled deviations. Where these are all zero, the present scores are kept."""
        error = _root_mean_square(deviations)
        return replace(self, error=error, scores=_standardise(deviations, error, self.scores))


class People:
    """Who is in each row of a pairs or faces frame. A face without an identity counts as a person of its own.

    Attributes:
        first, second: The number of each row's two people. They are equal for one face or a genuine pair.
        unknown: How many rows lack an identity.
    """

    def __init__(self, frame: pd.DataFrame, statistics: Statistics) -> None:
        if not isinstance(statistics, Statistics):
            raise UserError("`statistics` must be a Statistics, as in Statistics(threshold=0.4).")
        if any(name in frame for name in ("identity", "identity_a", "identity_b")):
            first, second, names = encode_sides(frame, "identity")
        else:
            first = second = np.full(len(frame), -1, np.int32)
            names = pd.Index([])
        hashes = pd.util.hash_array(names.to_numpy(dtype=object), categorize=False)
        order = np.argsort(hashes)  # numbers that do not depend on the order of the rows
        number = np.full(len(names) + 1, -1, np.int32)
        number[order] = np.arange(len(names))
        self.first, self.second = number[first], number[second]

        nameless = np.flatnonzero((self.first < 0) | (self.second < 0))
        for side in (self.first, self.second):
            side[nameless] = np.where(side[nameless] < 0, len(names) + np.arange(len(nameless)), side[nameless])
        self.unknown = len(nameless)
        self.anonymous = not len(names)
        self.blocks = (np.concatenate([hashes[order], pd.util.hash_array(nameless)]) % BLOCKS).astype(np.int16)
        self.statistics = statistics

    def caveat(self, rows: str) -> str:
        """Return a note if the intervals assume independence for lack of identities. `rows` is "pairs" or "faces"."""
        if self.anonymous:
            return f"No identities are known, so the intervals assume independence between {rows}."
        if self.unknown:
            return f"The intervals assume independence for the {rows} without an identity ({self.unknown:,})."
        return ""


class Sample:
    """The rows of one group, at least one, arranged by the people in them."""

    def __init__(self, people: People, rows: np.ndarray, group: str) -> None:
        self.size = len(rows)
        self._group = group
        self._statistics = people.statistics
        self._cluster: np.ndarray | None = None
        if people.anonymous:
            self._blocks = people.blocks[rows]
            self.design = Design(self.size, self.size, self.size, self.size - 1, self.size)
            self._correction = self.size / max(self.size - 1, 1)
            return

        first, second, count = people.first[rows], people.second[rows], len(people.blocks)
        persons = _EVERY
        if self.size < count:  # What is kept for each person must not outgrow the rows.
            members, persons = pd.factorize(np.concatenate([first, second]))
            first, second, count = members[: self.size], members[self.size :], len(persons)
        self._blocks = people.blocks[persons]
        self._cluster, self._counts, self._one, self._other = _clusters(first, second, count)
        self._shared = self._one != self._other
        self._rows_per_person = self._per_person(self._counts)
        self._squared_counts = _sum_of_squares(self._counts), _sum_of_squares(self._counts * self._shared)

        # Residuals about the sample's own mean are too small. These factors are exact for balanced designs.
        n, present = _effective_number(self._rows_per_person), int(np.count_nonzero(self._rows_per_person))
        clusters = float(self.size**2 / self._squared_counts[0])
        if self._shared.any():
            self.design = Design(self.size, clusters, min(max(n / 2, 1), clusters), n - 3, present)
            self._correction = n * (n - 1) / (max(n - 2, 1) * max(n - 3, 1))
        else:
            self.design = Design(self.size, clusters, n, n - 1, present)
            self._correction = n / max(n - 1, 1)

    def mean(self, values: np.ndarray, row_variance: np.ndarray | None = None) -> Mean:
        """Return the mean of `values`, with its standard error and resamples.

        Args:
            values: One per row, shape (rows,) or (B, rows).
            row_variance: The variance of single rows, from which the error is bounded when the people are too few
                to estimate it. By default the most that values between 0 and 1 can have.
        """
        counted = values.dtype == bool and values.ndim == 1
        value: Any = (
            np.float64(np.count_nonzero(values)) / self.size if counted else values.mean(axis=-1, dtype=np.float64)
        )
        if self._cluster is None:
            residuals = values - value[..., None]
            variance = _sum_of_squares(residuals)
        else:
            if counted:  # Errors are rare, so only the clusters that have one are read.
                read, sums = np.unique(self._cluster[values], return_counts=True)
            else:
                read, sums = _EVERY, _sum_by(self._cluster, values, len(self._counts))
            residuals = self._per_person(sums, read) - value[..., None] * self._rows_per_person
            within, counted_twice = self._squared_residuals(sums, read, value)
            variance = np.maximum(_sum_of_squares(residuals) - counted_twice, within)

        signs = _signs(self._statistics.seed, self._statistics.resamples)
        by_block = _sum_by(self._blocks, residuals, BLOCKS).astype(np.float32)
        if len(self._blocks) < BLOCKS // 4:
            used = np.unique(self._blocks)
            by_block, signs = by_block[..., used], signs[used]
        moves = (by_block @ signs).astype(np.float64)

        error = np.sqrt(variance * self._correction) / self.size
        if self.design.freedom < 1:
            bound = np.abs(value * (1 - value)) if row_variance is None else row_variance
            error, moves = np.sqrt(bound / self.design.least), np.zeros_like(moves)
        magnitude = _root_mean_square(moves)
        scores = _standardise(moves, magnitude, moves if magnitude.all() else self._noise(value, moves.shape))
        return Mean(value, error, scores, self.design)

    def _per_person(self, sums: np.ndarray, clusters: Any = _EVERY) -> np.ndarray:
        """Return each person's total of some clusters' sums."""
        one, other, people = self._one[clusters], self._other[clusters], len(self._blocks)
        return _sum_by(one, sums, people) + _sum_by(other, sums * self._shared[clusters], people)

    def _squared_residuals(self, sums: np.ndarray, clusters: Any, value: np.ndarray) -> list[np.ndarray]:
        """Return the total for all clusters and for those of two people, given the sums of any that are not zero."""
        counts, shared = self._counts[clusters], self._shared[clusters]
        residuals = sums - value[..., None] * counts
        parts = (residuals, counts), (residuals * shared, counts * shared)
        return [
            _sum_of_squares(own) + value**2 * (whole - _sum_of_squares(read))
            for (own, read), whole in zip(parts, self._squared_counts, strict=True)
        ]

    def _noise(self, value: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """Return independent scores for a mean that no resample moves, such as a rate with no errors."""
        own = [crc32(self._group.encode()), self.size, int(np.abs(value).sum() * 2**32)]
        return np.random.default_rng([self._statistics.seed, *own]).standard_normal(shape)


def pooled_mean(means: Sequence[Mean], weights: Sequence[float]) -> Mean:
    """Return the weighted mean of several groups' means."""
    return next(pooled_means(means, [weights]))


def pooled_means(means: Sequence[Mean], weightings: Iterable[Sequence[float] | np.ndarray]) -> Iterator[Mean]:
    """Yield the weighted mean of several groups' means for each set of weights. A weight of zero leaves one out."""
    rows, clusters, least, freedom, people = np.array([astuple(mean.design) for mean in means]).T
    values, deviations = np.array([mean.value for mean in means]), np.array([mean.deviations for mean in means])
    for weights in weightings:
        shares = np.asarray(weights) / np.sum(weights)
        parts, used = shares**2 / least, shares > 0
        welch = parts.sum() ** 2 / np.sum(parts**2 / np.maximum(freedom, 1)) if freedom[used].max() >= 1 else 0.0
        sizes = 1 / np.sum(shares**2 / rows), 1 / np.sum(shares**2 / clusters), 1 / parts.sum()
        # Summed in order, so that groups with equal values pool to the same value, whichever of them is left out.
        design, value = Design(*sizes, welch, int(people[used].sum())), (values.T * shares).cumsum(axis=-1).T[-1]
        yield replace(means[used.argmax()], value=value, design=design).with_deviations(
            np.tensordot(shares, deviations, axes=1)
        )


def balanced_mean(genuine: Mean, impostor: Mean) -> Mean:
    """Return the equally weighted mean of two kinds of rows of the same people, with the scarcer kind's design."""
    one, other = genuine.design, impostor.design
    design = Design(
        2 * min(one.rows, other.rows),
        2 * min(one.clusters, other.clusters),
        min(one.least, other.least),
        min(one.freedom, other.freedom),
        min(one.people, other.people),
    )
    mean = replace(genuine, value=(genuine.value + impostor.value) / 2, design=design)
    return mean.with_deviations((genuine.deviations + impostor.deviations) / 2)


@lru_cache(maxsize=1)
def _signs(seed: int, resamples: int) -> np.ndarray:
    """Return +1 where a block of people counts double and -1 where it is left out: (BLOCKS, resamples)."""
    return np.random.default_rng(seed).integers(0, 2, (BLOCKS, resamples), dtype=np.int8).astype(np.float32) * 2 - 1


def _clusters(first: np.ndarray, second: np.ndarray, people: int) -> tuple[np.ndarray, ...]:
    """Return the cluster of each row, which is that of all rows with its people, and each one's size and two people."""
    keys, size, row_bits = pair_keys(first, second, people).view(np.uint64), len(first), len(first).bit_length()
    if people**2 << row_bits <= 2**64:  # Keys that carry their row sort several times as fast as by argsort.
        keys <<= row_bits
        keys |= np.arange(size, dtype=np.uint32)
        keys.sort()
        order = keys.astype(np.uint32) & (2**row_bits - 1)
        keys >>= row_bits
    else:
        keys = keys[order := np.argsort(keys)]
    new = np.ones(size + 1, bool)
    np.not_equal(keys[1:], keys[:-1], out=new[1:-1])
    starts, cluster = np.flatnonzero(new), np.empty(size, np.int32)
    cluster[order] = new[:-1].cumsum(dtype=np.int32) - 1
    keys = keys[starts[:-1]]
    one = keys // people
    keys -= one * people
    return cluster, np.diff(starts.astype(np.int32)), one.astype(np.int32), keys.astype(np.int32)


def _sum_by(index: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    if values.ndim == 1:
        return np.bincount(index, values, size)
    index = index.astype(np.intp)
    return np.stack([np.bincount(index, row, size) for row in values])


def _sum_of_squares(values: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i->...", values, values, dtype=np.float64)


def _effective_number(sizes: np.ndarray) -> float:
    return float(sizes.sum(dtype=np.float64) ** 2 / _sum_of_squares(sizes))


def _root_mean_square(deviations: np.ndarray) -> np.ndarray:
    return np.sqrt(_sum_of_squares(deviations) / deviations.shape[-1])


def _standardise(deviations: np.ndarray, magnitude: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    return np.divide(deviations, magnitude[..., None], out=otherwise.copy(), where=magnitude[..., None] > 0)
