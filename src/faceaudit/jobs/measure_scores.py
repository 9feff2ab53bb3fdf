"""Measure a file of scores."""

from pathlib import Path

import pandas as pd

from faceaudit.data.dataset import Notes
from faceaudit.data.scores import read_scores
from faceaudit.jobs.frames import write_measures
from faceaudit.jobs.job import Job
from faceaudit.metrics.settings import Statistics
from faceaudit.metrics.verification import audit_verification


def run(job: Job) -> None:
    settings, statistics = job.settings, Statistics(**job.settings["statistics"])
    notes = Notes()
    pairs = read_scores(Path(settings["path"]), distance=settings["distance"], by=settings["by"], notes=notes)
    if settings["distance"] and statistics.threshold is not None:
        statistics = statistics.model_copy(update={"threshold": -statistics.threshold})
    models = dict(iter(pairs.groupby("model", observed=True, sort=False))) if "model" in pairs else {"scores": pairs}
    del pairs
    tables = audit_verification(models, settings["by"], statistics)
    if settings["distance"]:
        _back_to_distances(tables, job.settings["statistics"]["threshold"])
    write_measures(job, tables | {"notes": notes.table()}, {model: (model, None) for model in models})
    groups = tables["metrics"].query("by != 'all' and group != 'all'")[["by", "group"]].drop_duplicates()
    job.write("groups", groups.assign(dataset=settings["dataset"]))


def _back_to_distances(tables: dict[str, pd.DataFrame], given: float | None) -> None:
    """Distances were negated to be measured as similarities. Report thresholds as the user knows them."""
    metrics = tables["metrics"]
    rows = metrics["metric"] == "threshold"
    metrics.loc[rows, ["value", "low", "high"]] = -metrics.loc[rows, ["value", "high", "low"]].to_numpy()
    metrics.loc[rows, "note"] = ("A pair matches at this distance or less. " + metrics["note"].fillna("")).str.strip()
    tables["det"]["threshold"] *= -1
    if given is not None:
        for table in (metrics, tables["comparison"]):
            at_threshold = table["operating_point"].str.startswith("threshold", na=False)
            table.loc[at_threshold, "operating_point"] = f"threshold {given:.10g}"
