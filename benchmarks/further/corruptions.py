"""Is a fragile group found, and is one that only starts from lower clean scores left alone?"""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri
from scipy.stats import multivariate_normal

from benchmarks.calibration import simulate
from benchmarks.populations import THRESHOLD, two_models
from faceaudit.explain.conditions import CONDITIONS
from faceaudit.metrics import Statistics
from faceaudit.metrics.findings import Key
from faceaudit.metrics.further.blur import blur_link
from faceaudit.metrics.further.corruptions import LOST, Robustness

FMR, KEPT, NOISE = 0.01, 0.8, 0.4
PLANTED = {  # each group's clean FNMR, and how far its scores fall
    "fragile": ((0.03, 0.03), (1.2, 0.4)),
    "clean gap": ((0.2, 0.01), (0.4, 0.4)),
    "all fail": ((0.03, 0.03), (5, 4)),
}


def corrupted_scores(seed: int, planted: str, people: int = 200) -> tuple[pd.DataFrame, np.ndarray]:
    """Return clean pairs of two groups, and scores that keep a share of the clean ones, gain noise and fall."""
    fnmrs, falls = PLANTED[planted]
    pairs, other = two_models(seed, [FMR] * 2, fnmrs, 0, people, 4, _rings)
    group, genuine = pairs["group"].cat.codes.to_numpy(), pairs["genuine"].to_numpy()
    noise = other["score"] - np.where(genuine, -ndtri(fnmrs)[group], ndtri(FMR))
    return pairs, (KEPT * pairs["score"] + NOISE * noise - genuine * np.array(falls)[group]).to_numpy()


def _rings(random: np.random.Generator, person: np.ndarray, group: np.ndarray) -> pd.DataFrame:
    """Return each image paired with the next three of its group."""
    a = np.repeat(np.arange(len(person) - 3), 3)
    b = a + np.tile([1, 2, 3], len(person) - 3)
    return pd.DataFrame({"a": a, "b": b})[group[a] == group[b]]


def truths(planted: str) -> dict[tuple[str, str], float]:
    """Return each group's true rates under the corruption, by metric and group."""
    (fnmrs, falls), spread, found = PLANTED[planted], np.hypot(KEPT, NOISE), {}
    joint = multivariate_normal(cov=[[1, -KEPT / spread], [-KEPT / spread, 1]])
    for number, (fnmr, fall) in enumerate(zip(fnmrs, falls, strict=True)):
        rejected = (KEPT * ndtri(fnmrs) + fall) / spread
        lost = sum(joint.cdf(limits) for limits in zip(-ndtri(fnmrs), rejected, strict=True)) / (2 - sum(fnmrs))
        fmr = ndtr(KEPT * ndtri(FMR) / spread)
        rates = {"fnmr": ndtr(rejected[number]), "fnmr_change": ndtr(rejected[number]) - fnmr, LOST: lost}
        found |= {(metric, f"g{number}"): rate for metric, rate in (rates | {"fmr_change": fmr - FMR}).items()}
    return found


def study(planted: str, truth: dict[tuple[str, str], float], seed: int) -> dict:
    """Return whether each interval holds its truth, and the verdicts, with one condition standing for all."""
    pairs, scores = corrupted_scores(seed, planted)
    robustness = Robustness(pairs, ["group"], Statistics(resamples=100, seed=seed), THRESHOLD, None)
    found = robustness.judge(robustness.measure(scores), len(CONDITIONS))
    verdicts = [found[Key("group", group, LOST)].verdict.name for group in ("g0", "g1")]
    own = {key: found[Key("group", key[1], key[0])] for key in truth}
    covered = {" ".join(key): own[key].low <= value <= own[key].high for key, value in truth.items()}
    return covered | {"exceeds": "exceeds" in verdicts, "within": "within" in verdicts}


def linked(correlation: float, seed: int) -> tuple[bool, bool]:
    """Return whether a planted link between fine detail and the fall in score is covered, and whether it is found."""
    pairs, one = two_models(seed, [FMR] * 2, [0.1] * 2, 0, 50, 4, _rings)
    other = two_models(seed + 500_000, [FMR] * 2, [0.1] * 2, 0, 50, 4, _rings)[0]["score"]
    fall = 0.3 * pairs["score"] + correlation * one["score"] + np.sqrt(1 - correlation**2) * other
    detail, blurred = (0.5 + 0.02 * (one["score"] + pairs["score"])).to_numpy(), (pairs["score"] - fall).to_numpy()
    found = blur_link(pairs, detail, blurred, ["group"], Statistics(resamples=100, seed=seed))
    link = found[Key("group", "all", "blur_correlation")]
    return link.low <= correlation <= link.high, link.low > 0


def calibrate(runs: int) -> dict[str, float]:
    """Return the coverage, and how often each planted case gets a verdict."""
    fragile, gap, failing = (
        pd.DataFrame(simulate(partial(study, planted, truths(planted)), runs, 10)).mean() for planted in PLANTED
    )
    link, none = (np.mean(simulate(partial(linked, value), runs, 11), axis=0) for value in (0.4, 0))
    return {
        "lowest coverage of any group, rate and change": pd.concat([fragile[:-2], gap[:-2]]).min(),
        "a fragile group is found": fragile["exceeds"],
        "a clean gap passes for fragility, at most, in any condition": min(gap["exceeds"] * len(CONDITIONS), 1),
        "within, where nearly everybody fails": failing["within"],
        "lowest coverage of the correlation with fine detail": min(link[0], none[0]),
        "a correlation of 0.4 is found": link[1],
        "one is found where there is none": none[1],
    }
