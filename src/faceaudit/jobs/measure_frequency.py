"""Average the band importances of one data set by group, and test the differences."""

import numpy as np

from faceaudit.jobs.frames import Frames, write_measures
from faceaudit.jobs.job import Job
from faceaudit.metrics.frequency import audit_frequency
from faceaudit.metrics.settings import Statistics
from faceaudit.storage import matrix


def run(job: Job) -> None:
    frames = Frames(job)
    cases = frames.pairs if job.paths("pairs") else frames.faces
    counted = cases["for_accuracy"].to_numpy() if job.paths("pairs") else frames.counted
    results, runs = {}, {}
    for index, (_, seed) in enumerate(job.settings["models"]):
        for model, rows in job.read("results", index).groupby("model", sort=False):
            numbers, values, runs[model] = rows["case"].to_numpy(), matrix(rows["importance"]), (model, seed)
            kept = counted[numbers]
            results[model] = (numbers, values) if kept.all() else (numbers[kept], values[kept])

    # Every model gets the same cases, so that they share resamples. Those that it has no value for are NaN.
    explained = np.zeros(len(cases), dtype=bool)
    for numbers, _ in results.values():
        explained[numbers] = True
    cases, place, models = cases[explained].reset_index(drop=True), explained.cumsum() - 1, {}
    for model, (numbers, values) in results.items():
        importance = values
        if len(numbers) < len(cases):
            importance = np.full((len(cases), values.shape[1]), np.nan, dtype=np.float32)
            importance[place[numbers]] = values
        models[model] = (cases, importance)

    tables = audit_frequency(models, job.settings["by"], Statistics(**job.settings["statistics"]))
    write_measures(job, {**tables, "band_spread": tables["frequency"]}, runs)
