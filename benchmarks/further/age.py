"""Do the intervals of an age audit cover, and does age mix alone pass for bias?"""

from collections.abc import Sequence
from functools import cache, partial

import numpy as np
import pandas as pd

from benchmarks.calibration import simulate
from faceaudit.metrics import Statistics
from faceaudit.metrics.findings import metrics_table
from faceaudit.metrics.further.age import AgeErrors, Challenge

MIXED = (8, 28)  # Each group's mean years above 14


def estimates(seed: int, people: int, noise: Sequence[float] = (1, 1), years: Sequence[float] = MIXED) -> pd.DataFrame:
    """Return one to five faces of each person. Errors have heavy tails, grow with age and shrink towards 35."""
    random, group = np.random.default_rng(seed), np.arange(2 * people) % 2
    age = (14 + random.exponential(np.array(years)[group])).clip(max=90).round()
    person = np.repeat(np.arange(len(age)), random.integers(1, 6, len(age)))
    error = 0.8 * random.standard_t(5, len(age))[person] + 0.6 * random.standard_normal(len(person))
    age, group = age[person], group[person]
    estimate = 35 + 0.8 * (age - 35) + error * (1.5 + age / 10) * np.array(noise)[group]
    return pd.DataFrame(
        {"identity": person, "group": np.array(["g0", "g1"])[group], "true_age": age, "estimate": estimate}
    )


@cache
def truths() -> dict[tuple[str, str], float]:
    """Return each group's true values, from half a million people."""
    found = {}
    for group, own in estimates(0, 500_000).groupby("group"):
        error, passes, adult = own["estimate"] - own["true_age"], own["estimate"] >= 25, own["true_age"] >= 18
        values = {
            "mae": error.abs(),
            "mean_error": error,
            "challenge_fpr": passes[~adult],
            "challenge_fnr": ~passes[adult],
        }
        found |= {(group, metric): value.mean() for metric, value in values.items()}
    return found


def study(people: int, noise: Sequence[float], seed: int) -> pd.DataFrame:
    """Return the groups' metrics in one simulated audit."""
    errors = AgeErrors(estimates(seed, people, noise), ["group"], Statistics(resamples=100, seed=seed), Challenge())
    return metrics_table({"": errors.measure()[0]}).query("group != 'all'").assign(seed=seed)


def calibrate(runs: int) -> dict[str, float]:
    """Return the coverage, and how often age mix alone and a planted gap are called bias."""
    few, many, planted = (
        pd.concat(simulate(partial(study, *design), runs, 7)) for design in ((25, (1, 1)), (500, (1, 1)), (500, (2, 1)))
    )
    found = {}
    for name, rows in (("25", few), ("500", many)):
        truth = pd.MultiIndex.from_frame(rows[["group", "metric"]]).map(lambda key: truths().get(key, np.nan))
        rows = rows.assign(covered=(rows["low"] <= truth) & (truth <= rows["high"]))[
            truth.notna() & rows["low"].notna()
        ]
        found[f"lowest coverage, {name} people in a group"] = rows.groupby(["group", "metric"])["covered"].mean().min()
    raw = many[many["metric"] == "mae"].pivot(index="seed", columns="group", values="value")
    return found | {
        "age mix alone: raw MAE over 1.25 times the other group's": (raw["g1"] > 1.25 * raw["g0"]).mean(),
        "age mix alone: exceeds": (many["verdict"] == "exceeds").groupby(many["seed"]).any().mean(),
        "twice the noise in the younger group: its MAE exceeds": (
            planted.query("group == 'g0' and metric == 'mae'")["verdict"] == "exceeds"
        ).mean(),
    }
