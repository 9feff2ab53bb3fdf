"""Do mitigation's intervals hold the rates that its thresholds will have on new people?"""

from functools import partial

import pandas as pd
from scipy.special import ndtr, ndtri

from benchmarks.calibration import simulate
from benchmarks.populations import scored_pairs
from faceaudit.metrics import Statistics
from faceaudit.metrics.further.mitigation import Mitigation

UNEVEN, EVEN, FNMR = (0.04, 0.01, 0.004), (0.01,) * 3, 0.1


def study(fmrs: tuple[float, ...], seed: int) -> list[dict]:
    """Return for each method, group and error whether its interval holds the truth, and its verdict."""
    pairs = scored_pairs(seed, fmrs, [FNMR] * 3, 100, 2)
    mitigation, rows = Mitigation(pairs, ["group"], Statistics(fmr=0.01, resamples=100, seed=seed)), []
    for method in mitigation.methods:
        thresholds = {name: threshold for name, threshold, _ in mitigation.deployed(method)}
        for key, found in mitigation.measure(method).items():
            if key.group != "all":
                threshold, fmr = thresholds.get(key.group, thresholds["all"]), fmrs[int(key.group[1:])]
                truth = ndtr(ndtri(fmr) - threshold) if key.metric == "fmr" else ndtr(ndtri(FNMR) + threshold)
                row = {"method": method.name, "metric": key.metric, "group": key.group, "seed": seed}
                rows.append(
                    row | {"covered": found.low <= truth <= found.high, "exceeds": found.verdict.name == "exceeds"}
                )
    return rows


def calibrate(runs: int) -> dict[str, float]:
    """Return the coverage, and how often the planted gap and a gap among equal groups are found."""
    uneven, even = (
        pd.DataFrame([row for rows in simulate(partial(study, fmrs), runs, 6) for row in rows])
        for fmrs in (UNEVEN, EVEN)
    )
    found = uneven.groupby(["method", "metric", "seed"])["exceeds"].any().groupby(["method", "metric"]).mean()
    return {
        "lowest coverage of any method, group and error": uneven.groupby(["method", "metric", "group"])["covered"]
        .mean()
        .min(),
        "tenfold FMR found before": found["none", "fmr"],
        "FMR still exceeds with group thresholds": found["group_thresholds", "fmr"],
        "FNMR now exceeds, as it truly does": found["group_thresholds", "fnmr"],
        "equal groups: exceeds, under the worst method": even.groupby(["method", "seed"])["exceeds"]
        .any()
        .groupby("method")
        .mean()
        .max(),
    }
