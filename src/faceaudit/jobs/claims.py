"""Test the papers' claims on this run's results."""

import pandas as pd

from faceaudit import storage
from faceaudit.jobs.job import Job
from faceaudit.jobs.tables import publish
from faceaudit.papers.claims import disparity_claims, frequency_claims

_FREQUENCY = {"verification": "comparison", **{kind: kind for kind in ("frequency", "band_tests", "band_differences")}}


def run(job: Job) -> None:
    settings, rows = job.settings, []
    if job.paths("verification"):
        tables = [job.read(name) if job.paths(name) else storage.empty(kind) for name, kind in _FREQUENCY.items()]
        comparison, frequency, tests, differences = (table[table["by"] == settings["ethnicity"]] for table in tables)
        claims = frequency_claims(comparison, frequency, tests, differences, settings["left_out"])
        rows += [("Frequency Matters", *claim) for claim in claims]
    if job.paths("metrics") and settings["families"]:
        metrics, comparison, shifts = (
            storage.read_all(job.paths(name)) for name in ("metrics", "comparison", "shifts")
        )
        claims = disparity_claims(metrics, comparison, shifts, settings["by"], settings["families"])
        rows += [("Disparity-Accuracy Trade-offs", *claim) for claim in claims]
    publish(job, "claims", pd.DataFrame(rows, columns=["paper", "claim", "verdict", "evidence"]))
