"""The cases of the audits. Their inputs are rounded draws, since resampled intervals can jump on a last digit."""

from functools import partial

import numpy as np
import pandas as pd

from faceaudit.config import AUDITS
from faceaudit.storage import vectors
from tests.golden.cases import case, given, run, written

TOLERANCE = 1e-5
STATISTICS = {"tolerance": 0.25, "resamples": 100, "tar_at": [0.01], "seed": 3}
CLASSES = ["female", "male"]

ROW = np.arange(360)
PERSON = ROW // 4
REGION = PERSON % 3
FAILED = ROW == 17
FACES = pd.DataFrame(
    {
        "path": [f"{row}.png" for row in ROW],
        "identity": [f"p{person}" for person in PERSON],
        "gender": np.array(CLASSES)[PERSON % 2],
        "region": np.array(["north", "south", "west"])[REGION],
    }
)


def pairs():
    """Return all genuine pairs, and impostor pairs within and between regions."""
    a, b = np.triu_indices(len(ROW), 1)
    a, b = (side[(PERSON[a] == PERSON[b]) | ((a * 7 + b) % 11 == 0)] for side in (a, b))
    return pd.DataFrame({"a": a, "b": b, "genuine": PERSON[a] == PERSON[b], "fold": PERSON[a] % 10, "drawn": False})


def scores(listed, seed):
    """Return scores that depend on the person, and that are a little worse in the south and much in the west."""
    random, a, b = np.random.default_rng(seed), listed["a"], listed["b"]
    ease = random.normal(0, 0.04, PERSON.max() + 1)[PERSON[a]] - np.array([0, 0.04, 0.12])[REGION[a]]
    means = np.where(listed["genuine"], 0.45 + ease, 0.1 - ease / 2 * (REGION[a] == REGION[b]))
    return np.where(FAILED[a] | FAILED[b], np.nan, random.normal(means, 0.1).round(4))


def data_set(networks):
    """Write a face table, and crops of which one failed and two are the same photo."""
    outcomes = {"status": np.where(FAILED, "no_face", "ok"), "photo": np.where(ROW == 41, 40, ROW)}
    crops = given("crops", outcomes | {"reason": "", "repair": "", "faces": 1 + (ROW % 50 == 0)})
    return {"faces": given("faces", FACES), "crops": crops * networks}


def measure(audit, task, inputs, runs, *, options=None, statistics=None, **settings):
    settings |= {"audit": audit, "options": options or {}, "task": task, "dataset": "set", "runs": runs}
    settings |= {"statistics": STATISTICS | (statistics or {})}
    if task == "classification":
        settings |= {"target": "gender", "classes": CLASSES}
    return written(run("measure", {"by": ["region"]} | settings, inputs, *AUDITS[audit].tables))


VERIFIERS = [{"model": "first", "network": 0}, {"model": "second", "network": 1}]
CLASSIFIERS = [{"model": "net/CE", "seed": 0}, {"model": "net/T", "seed": 0}]


@case("audit_verification", tolerance=TOLERANCE)
def two_models():
    listed = pairs()
    inputs = data_set(2) | {"pairs": given("pairs", listed, pairs="made"), "outputs": []}
    for seed in range(2):
        frame = {"score": scores(listed, seed), "score_mirrored": scores(listed, seed + 2)}
        inputs["outputs"] += given(f"scores{seed}", frame, "scores")
    return measure("verification", "verification", inputs, VERIFIERS)


def score_file(columns, *, distance=False, **statistics):
    listed = pairs()
    sides = {f"{name}_{side}": FACES[name].to_numpy()[listed[side]] for name in columns for side in "ab"}
    values = scores(listed, 4)
    frame = pd.DataFrame({"score": 1 - values if distance else values, "genuine": listed["genuine"], **sides})
    frame.dropna().to_csv("scores.csv", index=False, float_format="%.4f")
    return measure("scores", "scores", {}, [], statistics=statistics, scores="scores.csv", distance=distance)


case("audit_scores", "similarities", tolerance=TOLERANCE)(partial(score_file, ["identity", "region"], fmr=0.05))
case("audit_scores", "distances_without_identities", tolerance=TOLERANCE)(
    partial(score_file, ["region"], distance=True, threshold=0.72)
)


@case("audit_classification", tolerance=TOLERANCE)
def two_losses_and_a_twin():
    random, frames = np.random.default_rng(5), []
    runs, tested = [*CLASSIFIERS, {"model": "net/CE", "seed": 1, "twin": True}], PERSON >= 6
    rows = ROW[tested & ~FAILED]
    for number, names in enumerate(runs):
        right = random.normal(np.array([0.8, 0.75, 0.6])[REGION[rows]], 0.2).clip(0.01, 0.99).round(3) + 0.0005
        male = np.where(PERSON[rows] % 2, right, 1 - right)
        frame = pd.DataFrame({"face": rows, "probabilities": vectors(np.stack([1 - male, male], axis=1))})
        if number:
            frame["shift"], frame["aligned_shift"] = random.random((2, len(rows))).round(3)
        frames.append(frame.assign(model=names["model"], seed=names["seed"]))
    inputs = data_set(1) | {"outputs": given("predictions", pd.concat(frames))}
    inputs["split"] = given("split", {"split": np.where(tested, "test", "train")})
    return measure("classification", "classification", inputs, runs, by=["gender", "region+gender"])


def importances(model, cases, regions, seed):
    """Return shares of four bands, of which the west relies more on the last."""
    values = np.random.default_rng(seed).uniform(0.5, 1.5, (len(cases), 4)) + np.outer(regions == 2, [0, 0, 0, 0.2])
    shares = (values / values.sum(axis=1, keepdims=True)).round(4)
    return pd.DataFrame({"model": model, "case": cases, "importance": vectors(shares)})


@case("audit_frequency", tolerance=TOLERANCE)
def of_pairs():
    listed = pairs()
    cases = np.flatnonzero(listed["genuine"] | (listed.index % 4 == 0))
    inputs = data_set(2) | {"pairs": given("pairs", listed, pairs="made"), "importance": []}
    for seed, names in enumerate(VERIFIERS):
        frame = importances(names["model"], cases, REGION[listed["a"]][cases], seed)
        inputs["importance"] += given(f"importance{seed}", frame, "importance")
    return measure("frequency", "verification", inputs, VERIFIERS, options={"width": 4})


@case("audit_frequency", tolerance=TOLERANCE)
def of_faces():
    frames = [importances(names["model"], ROW[~FAILED], REGION[~FAILED], n) for n, names in enumerate(CLASSIFIERS)]
    inputs = data_set(1) | {"importance": given("importance", pd.concat(frames))}
    return measure("frequency", "classification", inputs, CLASSIFIERS, options={"width": 4})
