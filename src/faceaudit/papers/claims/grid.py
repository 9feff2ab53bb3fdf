"""Arrange the classifiers' results by loss, seed and data set, and estimate how far a seed alone moves them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import nan, sqrt
from typing import Any

import numpy as np
import pandas as pd

from faceaudit.papers.claims.cases import MIN_SEEDS, UNKNOWN, Case, Noise, estimate, measured
from faceaudit.papers.claims.designs import Design


@dataclass(eq=False)
class Row:
    """One architecture's results: for each measure an array (losses, seeds, data sets), with NaN where there is none.

    The measures are `accuracy`, `male`, `female`, `disparity`, its absolute value `size`, and `tilt`: women's shift
    minus men's, as a share of their mean.

    Attributes:
        errors, paired: Standard errors from the test faces, of a value and of its difference from the first loss's.
        reseeded: By data set, the tilt and its error for each change of seed under the first loss.
    """

    design: Design
    seeds: tuple[int, ...]
    values: dict[str, np.ndarray]
    errors: dict[str, np.ndarray]
    paired: dict[str, np.ndarray]
    reseeded: dict[int, list[tuple[float, float]]]

    @property
    def seeded(self) -> bool:
        """Whether it has enough seeds for a variance of its own."""
        return len(self.seeds) >= MIN_SEEDS

    def difference(self, measure: str, one: str, other: str) -> tuple[np.ndarray, np.ndarray]:
        """Return one loss's values minus another's, (seeds, data sets), and the error from each data set's faces.

        All seeds are tested on the same faces, so more of them do not shrink that error.
        """
        a, b = self.design.losses.index(one), self.design.losses.index(other)
        errors = np.hypot(self.paired[measure][a], self.paired[measure][b])
        if measure == "size":  # Where two disparities have opposite signs, their shared error does not cancel.
            opposite = self.values["disparity"][a] * self.values["disparity"][b] < 0
            errors = np.where(opposite, self.errors[measure][a] + self.errors[measure][b], errors)
        return self.values[measure][a] - self.values[measure][b], errors.mean(axis=0)


class Grid:
    """The trained classifiers' results on some data sets. `by` is the attribute that they predict."""

    def __init__(
        self, tables: Mapping[str, pd.DataFrame], designs: Sequence[Design], by: str, datasets: Sequence[str]
    ) -> None:
        self.datasets = list(datasets)
        names = {("all", "all", "accuracy"): "accuracy", (by, "all", "disparity"): "disparity"}
        names |= {(by, group, "accuracy"): group for group in ("female", "male")}
        found: dict[str, dict[tuple[str, int, str], Any]] = defaultdict(dict)
        for table, column in (("metrics", "value"), ("comparison", "difference")):
            keys = ("model", "seed", "dataset", "by", "group", "metric", column)
            for model, seed, dataset, grouping, group, metric, value, error in measured(tables[table], *keys):
                if name := names.get((grouping, group.casefold(), metric)):
                    found[f"{table} {name}"][model, seed, dataset] = value, error
        tilts = _tilts(tables["shifts"])
        self.rows = [self._row(design, found, tilts) for design in designs]
        self.rows = [row for row in self.rows if row.seeds]
        self.families: dict[str, list[Row]] = {}
        for row in self.rows:
            self.families.setdefault(row.design.family, []).append(row)
        self._spreads: dict[tuple[str, ...], tuple[np.ndarray, int]] = {}

    def _row(self, design: Design, found: dict[str, dict[Any, Any]], tilts: dict[Any, Any]) -> Row:
        models = [f"{design.name}/{loss}" for loss in design.losses]
        seeds = tuple(sorted({seed for model, seed, _ in found["metrics accuracy"] if model == models[0]}))
        cells = [(model, seed, dataset) for model in models for seed in seeds for dataset in self.datasets]

        def arrays(table: dict[Any, Any]) -> np.ndarray:
            pairs = np.array([table.get(cell, (nan, nan)) for cell in cells], dtype=float)
            return pairs.T.reshape(2, len(models), len(seeds), len(self.datasets))

        row = Row(design, seeds, {}, {}, {}, defaultdict(list))
        for name in ("accuracy", "male", "female", "disparity"):
            row.values[name], row.errors[name] = arrays(found[f"metrics {name}"])
            row.paired[name] = arrays(found[f"comparison {name}"])[1]
            row.paired[name][0] = 0
        for table in (row.values, row.errors, row.paired):
            table["size"] = np.abs(table["disparity"])
        row.values["tilt"], row.errors["tilt"] = arrays(tilts)
        for (model, _, dataset), tilt in tilts.items():
            if model == models[0] and dataset in self.datasets:
                row.reseeded[self.datasets.index(dataset)].append(tilt)
        return row

    def stand_ins(self, row: Row) -> list[Row]:
        """Return the architectures of a row's family that have enough seeds."""
        return [other for other in self.families[row.design.family] if other.seeded]

    def mean(self, parts: Mapping[Row, np.ndarray], weights: Mapping[Row, float], faces: float) -> Case:
        """Test a weighted sum over architectures, from each one's value for each seed; return the case.

        The sum is taken seed by seed, so whatever the runs of one seed share is in its variance. An architecture with
        too few seeds takes the largest variance of its family's others in `parts`, with their degrees of freedom.
        """
        sums: dict[tuple[int, ...], Any] = defaultdict(float)
        noises = []
        for row, weight in weights.items():
            if row.seeded:
                sums[row.seeds] += weight * parts[row]
            else:
                known = [(parts[o].std(ddof=1), len(o.seeds) - 1) for o in self.stand_ins(row) if o in parts]
                spread, freedom = max(known, default=UNKNOWN)
                noises.append(Noise(abs(weight) * spread / sqrt(len(row.seeds)), freedom))
        noises += [Noise(each.std(ddof=1) / sqrt(len(each)), len(each) - 1) for each in sums.values()]
        return estimate(sum(weight * parts[row].mean() for row, weight in weights.items()), faces, *noises)

    def between_losses(self, row: Row, measure: str, one: str, other: str) -> list[Case]:
        """Test one loss against another in one architecture; return a case for each data set.

        The variance is the family's: for these two losses or for any two, whichever is larger.
        """
        key = (row.design.family, measure, one, other)
        if key not in self._spreads:
            known = [each for each in self.stand_ins(row) if len(each.design.losses) > 1]
            pooled = [_interaction(each.values[measure]) for each in known] or [np.full(len(self.datasets), nan)]
            variances = [2 * np.mean(pooled, axis=0)]
            if same := [each for each in known if {one, other} <= set(each.design.losses)]:
                variances.append(np.mean([o.difference(measure, one, other)[0].var(0, ddof=1) for o in same], axis=0))
            self._spreads[key] = np.sqrt(np.max(variances, axis=0)), freedom_of(known)
        (spreads, freedom), (values, errors) = self._spreads[key], row.difference(measure, one, other)
        return [
            estimate(value, error, Noise(spread / sqrt(len(row.seeds)), freedom))
            for value, error, spread in zip(values.mean(axis=0), errors, spreads, strict=True)
        ]


def freedom_of(rows: Sequence[Row]) -> int:
    """Return the degrees of freedom of a variance pooled over architectures and over the losses after the first.

    Runs of one seed are not independent, so only the architectures count or the losses, whichever give more.
    """
    over_losses = [(len(row.seeds) - 1) * (len(row.design.losses) - 1) for row in rows]
    return max([sum(len(row.seeds) - 1 for row in rows), *over_losses])


def _interaction(values: np.ndarray) -> np.ndarray:
    """Return each data set's variance between seeds, without the part that all losses of a seed share."""
    return (values - values.mean(axis=0)).var(axis=1, ddof=1).sum(axis=0) / (len(values) - 1)


def _tilts(shifts: pd.DataFrame) -> dict[tuple[str, int, str], tuple[float, float]]:
    columns = (shifts[name].tolist() for name in ("model", "seed", "dataset", "group", "shift", "standard_error"))
    groups: dict[Any, dict[str, tuple[float, float]]] = defaultdict(dict)
    for model, seed, dataset, group, shift, error in zip(*columns, strict=True):
        groups[model, seed, dataset][group.casefold()] = shift, error
    tilts = {}
    for run, own in groups.items():
        (female, one), (male, other) = (own.get(group, (nan, nan)) for group in ("female", "male"))
        if (mean := (female + male) / 2) > 0:
            tilts[run] = (female - male) / mean, sqrt(one**2 + other**2) / mean
    return tilts


def seed_effects(grid: Grid) -> Iterator[dict[str, Any]]:
    """Yield the rows of the table that says how much of the spread between one seed's losses is only the seed's."""
    for family, members in grid.families.items():
        compared = [row for row in members if len(row.design.losses) > 1]
        seeded = [row for row in compared if row.seeded]
        for measure in ("accuracy", "disparity") if (rows := seeded or compared) else ():
            losses = np.mean([row.values[measure].var(axis=0, ddof=1).mean(axis=0) for row in rows], axis=0)
            seeds = own = np.full(len(grid.datasets), nan)
            if seeded:
                seeds = np.mean([row.values[measure].var(axis=1, ddof=1).mean(axis=0) for row in rows], axis=0)
                own = np.mean([_interaction(row.values[measure]) for row in rows], axis=0)
            for place in np.flatnonzero(np.isfinite(losses)):
                yield {
                    "family": family,
                    "dataset": grid.datasets[place],
                    "metric": measure,
                    "architectures": len(rows),
                    "seeds": min(len(row.seeds) for row in rows),
                    "between_seeds": sqrt(seeds[place]),
                    "between_losses": sqrt(losses[place]),
                    "seed_share": np.minimum(own[place] / losses[place], 1) if losses[place] > 1e-18 else nan,
                    "note": None if seeded else f"It needs {MIN_SEEDS} seeds.",
                }
