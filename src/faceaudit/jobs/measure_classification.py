"""Measure every classifier on one data set."""

import numpy as np
import pandas as pd

from faceaudit.data.labels import class_numbers
from faceaudit.jobs.frames import Frames, recorded_fault, write_measures
from faceaudit.jobs.job import Job
from faceaudit.metrics.classification import audit_classification
from faceaudit.metrics.settings import Statistics
from faceaudit.storage import matrix


def run(job: Job) -> None:
    settings, classes = job.settings, np.array(job.settings["classes"], dtype=object)
    labels = class_numbers(job.read("faces"), settings["target"], settings["classes"], settings["dataset"])
    frames = Frames(job)
    audited = (labels >= 0) & job.held_out(settings["dataset"]) & frames.counted

    models, runs, references, faults, shifts = {}, {}, {}, {}, []
    for index in range(len(settings["models"])):
        results = job.read("results", index)
        faces = frames.detected(index).assign(label=classes[labels])[audited]
        anchor = results["model"].iloc[0]
        for (model, seed), rows in results.groupby(["model", "seed"], sort=False, dropna=False):
            seed = None if pd.isna(seed) else int(seed)
            key = f"{model} {seed}"
            runs[key] = (model, seed)
            if rows["shift"].notna().any():
                shifts.append(
                    _shifts(rows, classes[labels[rows["face"]]]).assign(model=key, reference=f"{anchor} {seed}")
                )
            if seed is None or seed in settings["seeds"]:
                models[key], faults[key] = _with_predictions(faces, rows, classes), recorded_fault(job, index)
                if model != anchor:
                    references[key] = f"{anchor} {seed}"
    # Classifiers that were not trained here are compared with the first of them.
    given = [key for key, (_, seed) in runs.items() if seed is None]
    references |= {key: first for first in given[:1] for key in given[1:]}

    statistics = Statistics(**settings["statistics"])
    tables = audit_classification(models, settings["by"], statistics, references=references, faults=faults)
    tables["notes"] = frames.notes.table()
    write_measures(job, {**tables, "shifts": pd.concat(shifts) if shifts else pd.DataFrame({"model": []})}, runs)


def _with_predictions(faces: pd.DataFrame, rows: pd.DataFrame, classes: np.ndarray) -> pd.DataFrame:
    probabilities = matrix(rows["probabilities"])
    predictions = pd.DataFrame(probabilities, index=rows["face"].to_numpy(), columns=[f"p_{name}" for name in classes])
    joined = faces.join(predictions.assign(prediction=classes[probabilities.argmax(axis=1)]))
    return joined.assign(failed=joined["prediction"].isna()).reset_index(drop=True)


def _shifts(rows: pd.DataFrame, labels: np.ndarray) -> pd.DataFrame:
    by_class = (
        rows.astype({"shift": float, "aligned_shift": float}).assign(group=labels).groupby("group", as_index=False)
    )
    return by_class.agg(
        shift=("shift", "mean"),
        aligned_shift=("aligned_shift", "mean"),
        standard_error=("shift", "sem"),
        faces=("shift", "size"),
    )
