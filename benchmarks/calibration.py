"""Do the intervals cover, and do the verdicts and the band test fire when they should?

Run `python -m benchmarks.calibration`. Every figure comes from the public functions, on simulated people.
"""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from multiprocessing import Pool
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from benchmarks import populations
from benchmarks.further import AUDITS
from benchmarks.populations import THRESHOLD, Pairing, explained_pairs, scored_pairs
from faceaudit.metrics import Statistics, audit_frequency, verification_metrics

FMRS = (0.1, 0.01, 0.001)
FNMR = 0.1
PLANTED_BAND = 5
PLANTED_FACTOR = 2.3  # on the band's effect, which doubles its share


@dataclass(frozen=True)
class Design:
    """The people of each of three groups, their images (a number or a range), and how those are paired."""

    people: tuple[int, ...]
    images: int | tuple[int, int]
    pairing: Pairing = populations.every_pair

    def measure(self, fmr: Sequence[float], fnmr: Sequence[float], statistics: dict, seed: int) -> pd.DataFrame:
        """Return the groups' metrics in one simulated study."""
        pairs = scored_pairs(seed, fmr, fnmr, self.people, self.images, self.pairing)
        metrics = verification_metrics(pairs, ["group"], Statistics(**statistics, seed=seed))
        return metrics[metrics["by"] == "group"].assign(seed=seed)


DESIGNS = {
    "balanced": Design((50, 50, 50), 5),
    "unequal groups": Design((150, 40, 15), 4),
    "sparse list": Design((3000, 3000, 3000), 3, populations.sparse_list),
    "2 to 100 images, our pairs": Design((50, 50, 50), (2, 100), populations.made_pairs),
    "2 to 100 images, all pairs": Design((50, 50, 50), (2, 100)),
}
RFW = Design((3000,) * 4, (2, 7), populations.published_list)


@dataclass(frozen=True)
class Coverage:
    """How 95% intervals did.

    Attributes:
        covered: The share of runs whose interval held the true value.
        width: The intervals' median width over 3.92 standard deviations of the estimates.
        naive: The share covered by an interval that takes the pairs as independent, for rates that are counts.
    """

    covered: float
    width: float
    naive: float | None


def simulate(study: Callable[[int], Any], runs: int, number: int) -> list[Any]:
    """Return the results of a study under `runs` seeds of its own."""
    seeds = range(number * 1_000_000, number * 1_000_000 + runs)
    if runs < 100:
        return list(map(study, seeds))
    with Pool() as pool:
        return pool.map(study, seeds)


def _coverage(rows: pd.DataFrame, truth: Any) -> Coverage:
    covered = float(((rows["low"] <= truth) & (truth <= rows["high"].fillna(np.inf))).mean())
    width = float((rows["high"] - rows["low"]).median() / (3.92 * rows["value"].std()))
    if rows["errors"].isna().any():
        return Coverage(covered, width, None)
    error = np.sqrt(rows["value"] * (1 - rows["value"]) / rows["total"].astype(float))
    return Coverage(covered, width, float(((rows["value"] - truth).abs() <= 1.96 * error).mean()))


def coverage(runs: int, design: Design = DESIGNS["balanced"]) -> dict[str, Coverage]:
    """Return the coverage of three groups' rates at a given threshold, and of the measures that follow from them."""
    study = partial(design.measure, FMRS, [FNMR] * 3, {"threshold": THRESHOLD, "tar_at": (0.01,)})
    results = pd.concat(simulate(study, runs, 0))
    fmr = np.array(FMRS)
    separation = -ndtri(fmr) - ndtri(FNMR)
    eer = ndtr(-separation / 2)
    truths = {f"FMR {rate:g}": (f"g{group}", "fmr", rate) for group, rate in enumerate(FMRS)} | {
        f"FNMR {FNMR:g}": ("g2", "fnmr", FNMR),
        "accuracy": ("g1", "accuracy", 1 - eer[1]),
        "EER": ("g1", "eer", eer[1]),
        "AUC": ("g1", "auc", ndtr(separation[1] / np.sqrt(2))),
        "TAR at FMR 0.01": ("g1", "tar", ndtr(separation[1] + ndtri(0.01))),
        "STD": ("all", "std", eer.std()),
        "SER": ("all", "ser", eer.max() / eer.min()),
        "FDR": ("all", "fdr", 1 - np.ptp(fmr) / 2),
        "FMR max/geomean": ("all", "fmr_max_geomean", fmr.max() / np.exp(np.log(fmr).mean())),
        "FNMR max/geomean, even": ("all", "fnmr_max_geomean", 1.0),
        "worst FNMR, even": ("all", "worst_fnmr", FNMR),
    }
    rows = results.groupby(["group", "metric"])
    # A ratio with a rate of zero has no value, and so no interval.
    found = {
        name: _coverage(rows.get_group((group, metric)).dropna(subset="value"), truth)
        for name, (group, metric, truth) in truths.items()
    }
    for name, metric, rates in (("ratio of FMRs", "fmr", FMRS), ("ratio of FNMRs, even", "fnmr", [FNMR] * 3)):
        own = rows.get_group(("g0", metric))
        own = own.assign(value=own["ratio"], low=own["ratio_low"], high=own["ratio_high"], errors=None)
        truth = rates[0] / own["reference_group"].map({"g1": rates[1], "g2": rates[2]}).astype(float)
        found[name] = _coverage(own[truth.notna()], truth.dropna())
    return found


def _verdicts(
    design: Design, fmr: Sequence[float], fnmr: Sequence[float], runs: int, number: int, **statistics: Any
) -> pd.DataFrame:
    rows = pd.concat(simulate(partial(design.measure, fmr, fnmr, {"tar_at": (), **statistics}), runs, number))
    return rows[rows["verdict"].notna()]


def false_exceeds(runs: int, design: Design, factor: float = 1.0) -> float:
    """Return how often any rate of any group "exceeds", where the last group's rates are `factor` times the others'."""
    rows = _verdicts(design, [0.01, 0.01, 0.01 * factor], [FNMR, FNMR, FNMR * factor], runs, 1, threshold=THRESHOLD)
    return rows.loc[rows["verdict"] == "exceeds", "seed"].nunique() / runs


def false_within(runs: int, design: Design) -> float:
    """Return how often the first group is "within", on its worst rate, where it lies just beyond the tolerance."""
    rows = _verdicts(design, [0.063, 0.05, 0.063], [0.252, 0.2, 0.252], runs, 5, threshold=THRESHOLD)
    own = rows[(rows["group"] == "g0") & (rows["metric"] != "accuracy")]
    return float((own["verdict"] == "within").groupby(own["metric"]).mean().max())


def threefold_fmr(runs: int, design: Design = RFW, fmr: float = 0.001) -> float:
    """Return how often the last group "exceeds" under the defaults, where its FMR is three times the others' `fmr`."""
    groups = len(design.people)
    rows = _verdicts(design, [fmr] * (groups - 1) + [3 * fmr], [FNMR] * groups, runs, 2)
    return float(
        (rows.loc[(rows["group"] == f"g{groups - 1}") & (rows["metric"] == "fmr"), "verdict"] == "exceeds").mean()
    )


def _bands(factors: list[float], people: int, seed: int) -> dict[str, pd.DataFrame]:
    explained = explained_pairs(seed, factors, people, band=PLANTED_BAND)
    return audit_frequency({"model": explained}, ["group"], Statistics(seed=seed))


def false_bands(runs: int, people: int = 50) -> tuple[float, Coverage]:
    """Return how often any band of three equal groups is significant, and the coverage of one band's importance."""
    studies = simulate(partial(_bands, [1, 1, 1], people), runs, 3)
    rows = pd.concat(tables["frequency"] for tables in studies)
    rows = rows.query(f"by == 'group' and group != 'all' and pairs == 'all' and band == {PLANTED_BAND}")
    rows = rows.rename(columns={"importance": "value"}).assign(errors=None)
    fired = np.mean([tables["band_tests"]["significant"].any() for tables in studies])
    return float(fired), _coverage(rows, rows["value"].mean())


def true_bands(runs: int) -> float:
    """Return how often a band is significant that is twice as important for one of two groups of 50 people."""
    tests = (tables["band_tests"] for tables in simulate(partial(_bands, [1, PLANTED_FACTOR], 50), runs, 4))
    return float(np.mean([rows.loc[rows["band"] == PLANTED_BAND, "significant"].all() for rows in tests]))


def main() -> None:
    """Print every figure."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="simulations; a fifth as many for the planted gaps")
    parser.add_argument("audits", nargs="*", help=f"only these, of verification, {', '.join(AUDITS)}")
    arguments = parser.parse_args()
    for audit in arguments.audits or ["verification", *AUDITS]:
        if audit == "verification":
            _verification(arguments.runs)
        else:
            found = import_module(f"benchmarks.further.{audit}").calibrate(arguments.runs)
            print(f"\n{audit.capitalize()}, in {arguments.runs:,} runs")
            print(pd.Series(found).map("{:.1%}".format).to_string(), flush=True)


def _verification(runs: int) -> None:
    planted = max(runs // 5, 1)

    covered = {name: coverage(runs, design) for name, design in DESIGNS.items()}
    print(f"95% intervals in {runs:,} runs: how often they cover, and their width over what the true spread needs")
    print(pd.DataFrame(covered).map(lambda found: f"{found.covered:.1%} {found.width:.2f}x").to_string(), flush=True)
    wrong = {
        name: {
            '"exceeds" among equal groups': false_exceeds(runs, design),
            '"exceeds" at the tolerance': false_exceeds(runs, design, 1.25),
            '"within" just beyond it': false_within(runs, design),
        }
        for name, design in DESIGNS.items()
    }
    print(f"\nWrong verdicts in {runs:,} runs\n{pd.DataFrame(wrong).map('{:.1%}'.format).to_string()}", flush=True)
    fired, importance = false_bands(runs)
    print(
        f"\nEqual groups: some band is significant in {fired:.1%}; importances are covered in {importance.covered:.1%}"
    )
    print(f"\nPlanted gaps found in {planted:,} runs")
    print(f"  three times the FMR, RFW's size         {threefold_fmr(planted):.1%}")
    list_alone = replace(RFW, pairing=populations.sparse_list)
    print(f"  the same on its list alone              {threefold_fmr(planted, list_alone, 0.01 / 1.5):.1%}")
    print(f"  a band twice as important               {true_bands(planted):.1%}")


if __name__ == "__main__":
    main()
