"""Do the intervals of a search cover, and is a group found whose faces are more alike?"""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks.calibration import simulate
from faceaudit.metrics import Statistics
from faceaudit.metrics.findings import metrics_table
from faceaudit.metrics.further.identification import Search

WIDTH, THRESHOLD = 48, 0.5


def searched_faces(seed: int, people: int, likeness: float = 0) -> tuple[pd.DataFrame, np.ndarray]:
    """Return one to four faces of each person, and their embeddings. The people of g0 share a `likeness`."""
    random, group = np.random.default_rng(seed), np.arange(2 * people) % 2
    centres = random.standard_normal((2 * people, WIDTH), np.float32)
    centres[:, 0] += (group == 0) * likeness * WIDTH**0.5
    person = np.repeat(np.arange(2 * people), random.integers(1, 5, 2 * people))
    noise = random.lognormal(-0.35, 0.2, 2 * people)[person, None] * random.standard_normal((len(person), WIDTH))
    enrolled = (np.diff(person, prepend=-1) > 0) & (person % 4 < 2)
    faces = pd.DataFrame({"identity": person, "group": np.array(["g0", "g1"])[group[person]], "enrolled": enrolled})
    return faces, (centres[person] + noise).astype(np.float32)


def study(people: int, likeness: float, seed: int) -> pd.DataFrame:
    """Return the groups' metrics in one simulated search."""
    search = Search(
        *searched_faces(seed, people, likeness), ["group"], Statistics(threshold=THRESHOLD, resamples=100, seed=seed)
    )
    smaller = next(iter(search.growth().values()))
    return metrics_table({"whole": search.measure()[0], "smaller": smaller}).query("group != 'all'").assign(seed=seed)


def calibrate(runs: int) -> dict[str, float]:
    """Return the coverage of the mean over all runs, each with a new gallery, and how often a gap is found."""
    few, many, planted = (
        pd.concat(simulate(partial(study, *design), runs, 8)) for design in ((60, 0), (600, 0), (600, 0.45))
    )
    found = {}
    for name, rows in (("60", few), ("600", many)):
        keys = [rows["model"], rows["metric"]]
        truth = rows.groupby(keys)["value"].transform("mean")
        found[f"lowest coverage, {name} people in a group"] = (
            ((rows["low"] <= truth) & (truth <= rows["high"])).groupby(keys).mean().min()
        )
    return found | {
        "equal groups: exceeds": (many["verdict"] == "exceeds").groupby(many["seed"]).any().mean(),
        "a group of look-alikes: its FPIR exceeds": (
            planted.query("model == 'whole' and group == 'g0' and metric == 'fpir'")["verdict"] == "exceeds"
        ).mean(),
    }
