"""Embed each paired face and its mirror image once, in float32, and score the pairs."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from faceaudit.jobs.diagnosis import diagnose_verifier
from faceaudit.jobs.job import Job
from faceaudit.jobs.verifier import open_verifier
from faceaudit.models.inference.passes import distinct, infer, require_finite
from faceaudit.models.inference.runtime import prepare
from faceaudit.models.outputs import similarities
from faceaudit.storage import vectors


def run(job: Job) -> None:
    model, device, pairs, scored = open_verifier(job, drawn=True)
    store, name = job.store(), job.settings["model"]
    rows, local = distinct(pairs, len(store))
    runner = prepare(model, device, passes=2 * len(rows))

    def work(pixels: Tensor) -> Tensor:
        return runner(torch.cat([pixels, pixels.flip(-1)])).unflatten(0, (2, -1))

    view = infer(work, store, rows, views=2, device=device, folder=job.state, title=f"Embedding with {name}")
    plain, mirrored = view(0), view(1)
    both = plain + mirrored
    require_finite(both, job.read("faces")["path"].to_numpy()[rows], name)

    scores = np.full((2, len(scored)), np.nan, dtype=np.float32)
    scores[:, scored] = [similarities(embeddings, *local.T) for embeddings in (plain, both)]
    job.facts["precision"] = "float32"
    if not job.paths("trained"):  # A model that this study trained has its own set-up.
        job.facts["fault"] = diagnose_verifier(job, model, runner, plain, scores[0], device)
    job.write("embeddings", pd.DataFrame({"face": rows, "embedding": vectors(plain), "mirrored": vectors(mirrored)}))
    job.write("scores", pd.DataFrame({"score": scores[0], "score_mirrored": scores[1]}))
