"""Does a gap that is all blur close at equal sharpness, and does one that is none stay?"""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.calibration import simulate
from faceaudit.metrics import Statistics
from faceaudit.metrics.findings import Finding
from faceaudit.metrics.further.quality import Quality

PLANTED = {"all blur": (0.8, 0.0), "no blur": (0.0, 0.8), "no gap": (0.0, 0.0)}


def photographed(seed: int, people: int, blur: float, harder: float) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return pairs and covariates. The photos of g0 have more `blur`, and its people are `harder` in any photo."""
    random, person = np.random.default_rng(seed), np.arange(6 * people) // 3
    behind = person % 2 == 0
    sharpness = (
        0.6 * random.standard_normal(2 * people)[person] + 0.8 * random.standard_normal(len(person)) - blur * behind
    )
    a = np.tile(np.arange(len(person)), 2)
    b = np.concatenate([a[: len(person)] // 3 * 3 + (a[: len(person)] + 1) % 3, (a[: len(person)] + 6) % len(person)])
    genuine, ease = person[a] == person[b], 0.5 * random.standard_normal(2 * people)[person] - harder * behind
    scores = random.standard_normal(len(a)) + np.where(
        genuine, 2.4 + np.minimum(sharpness[a], sharpness[b]) + ease[a], -2
    )
    pairs = {"a": a, "b": b, "score": scores, "genuine": genuine, "identity_a": person[a], "identity_b": person[b]}
    covariates = pd.DataFrame({"sharpness": sharpness, "pose": random.random(len(person))})
    return pd.DataFrame(pairs).assign(group=np.where(behind[a], "g0", "g1")), covariates


def study(people: int, planted: str, seed: int) -> dict:
    """Return the FNMR of g0 at equal sharpness, its ratio to that of g1, and what became of the gap."""
    quality = Quality.of_pairs(
        *photographed(seed, people, *PLANTED[planted]), ["group"], Statistics(threshold=0, resamples=100, seed=seed)
    )
    _, found, fates = next(each for each in quality.gaps() if each[0] == "sharpness")
    rate = found.get(key := ("group", "g0", "fnmr", "threshold 0"), Finding())
    return vars(rate) | {
        "ratio_low": rate.verdict.low,
        "ratio_high": rate.verdict.high,
        "fate": fates.get(key),
        "any": bool(fates),
    }


def calibrate(runs: int) -> dict[str, float]:
    """Return the coverage, and how often each planted case gets each conclusion."""
    blur, other, null = (pd.DataFrame(simulate(partial(study, 1000, planted), runs, 9)) for planted in PLANTED)
    return {
        "lowest coverage of a rate at equal sharpness": min(
            ((rows["low"] <= rows["value"].mean()) & (rows["value"].mean() <= rows["high"])).mean()
            for rows in (blur, other)
        ),
        "all blur: the ratio's interval holds 1": ((blur["ratio_low"] <= 1) & (blur["ratio_high"] >= 1)).mean(),
        "all blur: closes or narrows": blur["fate"].isin(["closes", "narrows"]).mean(),
        "no blur: stays": (other["fate"] == "stays").mean(),
        "no gap: some gap is discussed": null["any"].mean(),
    }
