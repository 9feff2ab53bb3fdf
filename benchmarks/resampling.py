"""Intervals for every group's error rates, against a plain NumPy bootstrap and against fairlearn's.

`python -m benchmarks.resampling` also audits ten million scores, and prints the time and the peak memory.
"""

import argparse
import resource
import time
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from benchmarks.harness import Comparison, timed
from faceaudit.metrics import Statistics, audit_verification, verification_metrics
from faceaudit.metrics.uncertainty.cases import Cases

GROUPS = ("African", "Asian", "Caucasian", "Indian")
THRESHOLD = 0.3
RESAMPLES = 1000
BASELINE_RESAMPLES = 30


def listed_pairs(count: int, people: int, genuine_share: float) -> pd.DataFrame:
    """Return random within-group pairs of `people` people in four groups, with every column of text as text."""
    random = np.random.default_rng(0)
    group = random.integers(0, len(GROUPS), count, dtype=np.int32)
    genuine = random.random(count, np.float32) < genuine_share
    size = people // len(GROUPS)
    first = random.integers(0, size, count, dtype=np.int32)
    second = np.where(genuine, first, (first + random.integers(1, size, count, dtype=np.int32)) % size)
    names = pd.array([f"person {number}" for number in range(people)], dtype="string[pyarrow]")
    return pd.DataFrame(
        {
            "score": random.normal(np.where(genuine, 0.5, 0.05 + 0.01 * group), 0.12),
            "genuine": genuine,
            "group": pd.array(GROUPS, dtype="string[pyarrow]").take(group),
            "identity_a": names.take(group * size + first),
            "identity_b": names.take(group * size + second),
        }
    )


def plain_bootstrap(pairs: pd.DataFrame) -> pd.DataFrame:
    """Return each group's FMR and FNMR, with percentile intervals from resamples of the people.

    As in faceaudit, a person counts double or not at all, which takes one random bit. A pair counts if both its people
    do, and one sparse product sums all resamples at once. That counts an impostor pair's own variance three times, so
    the FMR's intervals come out up to 1.7 times too wide.
    """
    from scipy.sparse import csr_array

    people, names = pd.factorize(pd.concat([pairs["identity_a"], pairs["identity_b"]]))
    (first, second), (group, groups) = np.split(people, 2), pd.factorize(pairs["group"], sort=True)
    genuine = pairs["genuine"].to_numpy()
    wrong = (pairs["score"].to_numpy() >= THRESHOLD) != genuine
    drawn = np.random.default_rng(0).integers(0, 256, (len(names), RESAMPLES // 8), np.uint8)
    counted = np.unpackbits(drawn[first] & drawn[second], axis=1)
    cell, cells = (group * 2 + genuine) * 2 + wrong, 4 * len(groups)
    members = csr_array((np.ones(len(cell), np.int16), (cell, np.arange(len(cell)))), (cells, len(cell)))
    counts = np.column_stack([np.bincount(cell, minlength=cells), members @ counted])
    rates = counts[1::2] / (counts[::2] + counts[1::2])
    low, high = np.quantile(rates[:, 1:], [0.025, 0.975], axis=1)
    index = pd.MultiIndex.from_product([groups, ["fmr", "fnmr"]], names=["group", "metric"])
    return pd.DataFrame({"value": rates[:, 0], "low": low, "high": high}, index)


def two_rates(pairs: pd.DataFrame, statistics: Statistics) -> pd.DataFrame:
    """Return the same from faceaudit's resampling, which adds the groups pooled."""
    cases, genuine = Cases(pairs, ["group"], statistics, "pairs"), pairs["genuine"].to_numpy()
    wrong = (pairs["score"].to_numpy() >= THRESHOLD) != genuine
    kinds = {"fmr": cases.among(~genuine, "impostor pairs"), "fnmr": cases.among(genuine, "genuine pairs")}
    rows = [
        (*key[:3], found.value, found.low, found.high)
        for metric, kind in kinds.items()
        for key, found in kind.measure(metric, wrong, by=["group"]).items()
    ]
    return pd.DataFrame(rows, columns=["by", "group", "metric", "value", "low", "high"])


def fastest(work: Callable[[], pd.DataFrame]) -> tuple[pd.DataFrame, float]:
    return min((timed(work) for _ in range(7)), key=lambda result: result[1])


def run(device: str) -> Iterator[Comparison]:
    """Resample 24,000 pairs in four groups: for the two rates that the baselines give, and for the whole table."""
    from fairlearn.metrics import MetricFrame, false_negative_rate, false_positive_rate

    pairs = listed_pairs(24_000, 12_000, 0.5)
    statistics = Statistics(threshold=THRESHOLD, resamples=RESAMPLES)
    plain, plain_seconds = fastest(lambda: plain_bootstrap(pairs))
    works = {
        "FMR and FNMR": lambda: two_rates(pairs, statistics),
        "the whole table, with verdicts": lambda: verification_metrics(pairs, ["group"], statistics),
    }
    for what, work in works.items():
        ours, our_seconds = fastest(work)
        same = ours.query("by == 'group' and metric in ('fmr', 'fnmr')").set_index(["group", "metric"]).loc[plain.index]
        apart = (same["value"] - plain["value"]).abs().max()
        widths = (same["high"] - same["low"]) / (plain["high"] - plain["low"])
        yield Comparison(
            work=f"{RESAMPLES:,} resamples of 24,000 pairs in four groups: {what}",
            baseline="a vectorised NumPy bootstrap of FMR and FNMR",
            unit="resamples",
            ours=RESAMPLES / our_seconds,
            theirs=RESAMPLES / plain_seconds,
            agreement=f"rates within {apart:.1g}; intervals {widths.min():.2f} to {widths.max():.2f} times as wide",
            agrees=bool(apart < 1e-12 and widths.between(0.5, 1.25).all()),
        )

    theirs, their_seconds = timed(
        lambda: MetricFrame(
            metrics={"fmr": false_positive_rate, "fnmr": false_negative_rate},
            y_true=pairs["genuine"].astype(int),
            y_pred=(pairs["score"] >= THRESHOLD).astype(int),
            sensitive_features=pd.Categorical(pairs["group"], GROUPS).codes,  # numbers are its fastest labels
            n_boot=BASELINE_RESAMPLES,
            ci_quantiles=[0.025, 0.975],
            random_state=0,
        )
    )
    rates = ours[ours["by"] == "group"].set_index(["group", "metric"])["value"]
    apart = max(abs(rates[GROUPS[code], name] - value) for (code, name), value in theirs.by_group.stack().items())
    yield Comparison(
        work=f"{RESAMPLES:,} resamples of 24,000 pairs in four groups: {what}",
        baseline=f"fairlearn's MetricFrame for FMR and FNMR, timed on {BASELINE_RESAMPLES} resamples",
        unit="resamples",
        ours=RESAMPLES / our_seconds,
        theirs=(BASELINE_RESAMPLES + 1) / their_seconds,  # its pass over the data itself counts as one
        agreement=f"each group's FMR and FNMR differ by at most {apart:.1g}",
        agrees=bool(apart < 1e-12),
    )


def main() -> None:
    """Audit many scores in this process, so that its peak memory is the audit's."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=10_000_000)
    parser.add_argument("--people", type=int, default=100_000)
    parser.add_argument("--no-identities", action="store_true")
    options = parser.parse_args()
    pairs = listed_pairs(options.pairs, options.people, 0.1)
    if options.no_identities:
        pairs = pairs.drop(columns=["identity_a", "identity_b"])
    start = time.process_time()
    audit_verification({"model": pairs}, ["group"])
    seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    frame = pairs.memory_usage(deep=True).sum()
    print(f"{len(pairs):,} scores: {seconds:.1f} CPU seconds, {peak / 1e9:.2f} GB at most, frame {frame / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
