"""The model and the pairs that `embed` and `explain_verifier` work on."""

import numpy as np
import torch

from faceaudit.jobs.job import Job
from faceaudit.jobs.networks import start
from faceaudit.models.base import FaceModel
from faceaudit.models.load import load_model


def open_verifier(job: Job, *, drawn: bool) -> tuple[FaceModel, torch.device, np.ndarray, np.ndarray]:
    """Return the model, its device, the pairs whose faces both have a crop, and which of all pairs those are.

    Args:
        drawn: Whether to include the impostor pairs that were drawn beyond a data set's list.
    """
    spec, device = start(job)
    for weights in job.paths("trained"):
        spec = spec.model_copy(update={"weights": str(weights)})
    listed = job.read("pairs")
    pairs = listed[["a", "b"]].to_numpy()
    scored = job.usable()[pairs].all(axis=1)
    wanted = np.ones(len(pairs), bool) if drawn else ~listed["drawn"].to_numpy(bool)
    if sample := job.settings.get("pairs"):
        wanted[wanted] = _sample(listed["genuine"].to_numpy()[wanted], sample, job.settings["seed"])
    scored &= wanted
    return load_model(spec), device, pairs[scored], scored


def _sample(genuine: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Choose up to half of `count` from each kind of pair, the same for every model."""
    chosen, random = np.zeros(len(genuine), dtype=bool), np.random.default_rng(seed)
    for kind in (genuine, ~genuine):
        chosen[random.permutation(np.flatnonzero(kind))[: (count + 1) // 2]] = True
    return chosen
