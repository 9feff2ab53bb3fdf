"""Find how much each frequency band matters to each pair."""

import numpy as np
import pandas as pd

from faceaudit.explain.bands import Bands
from faceaudit.explain.frequency import explain_pairs
from faceaudit.jobs.job import Job
from faceaudit.jobs.verifier import open_verifier
from faceaudit.storage import vectors


def run(job: Job) -> None:
    model, device, pairs, scored = open_verifier(job, drawn=False)
    genuine = job.read("pairs")["genuine"].to_numpy()[scored]
    importance = explain_pairs(
        model, job.store(), pairs, Bands(**job.settings["bands"]), device=device, genuine=genuine, state=job.state
    )
    job.facts["precision"] = importance.precision
    frame = pd.DataFrame({"case": np.flatnonzero(scored), "importance": vectors(importance.values)})
    job.write("importance", frame.assign(model=pd.Series(job.settings["model"], frame.index, dtype="category")))
