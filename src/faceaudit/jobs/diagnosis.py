"""Finding out whether a poor result comes from the model's set-up, and which options would cure it."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from faceaudit import storage
from faceaudit.data.fetch.sources import local
from faceaudit.data.identities import person_codes
from faceaudit.data.pairs import people_in_pairs
from faceaudit.errors import Fault, UserError
from faceaudit.jobs.job import Job
from faceaudit.models.base import FaceModel, Runner
from faceaudit.models.diagnosis.judges import ClassJudge, Judge, PairJudge, equal_error_rate
from faceaudit.models.diagnosis.shapes import shape_fault
from faceaudit.models.spec import Preprocessing

logger = logging.getLogger(__name__)

_WIDEST_USUAL_EMBEDDING = 2048
_MOST_SCORES = 100_000


def diagnose_verifier(
    job: Job, model: FaceModel, runner: Runner, embeddings: np.ndarray, scores: np.ndarray, device: torch.device
) -> Fault | None:
    """Return what is broken in a verifier's set-up. A good result is taken on trust, at no cost."""
    pairs = job.read("pairs")
    kinds = [scores[kind & ~np.isnan(scores)] for kind in (pairs["genuine"].to_numpy(), ~pairs["genuine"].to_numpy())]
    if not all(map(len, kinds)):
        return None
    error = equal_error_rate(*(kind[:: len(kind) // _MOST_SCORES + 1] for kind in kinds))
    poor = error > PairJudge.poor
    if (poor or embeddings.shape[1] > _WIDEST_USUAL_EMBEDDING) and (fault := shape_fault(model)):
        return fault
    if not poor:
        return None
    judge = PairJudge(np.where(job.usable(), people_in_pairs(pairs, job.read("faces")), -1))
    if fault := _try_others(job, 0, runner, model.preprocessing, judge, device):
        return fault
    if np.nanmin(scores) > 1 - 1e-5:
        return Fault(
            "The model returns the same embedding for every face.",
            "Check that its trained weights were loaded, and that it was exported in evaluation mode.",
        )
    return None


def diagnose_classifier(
    job: Job, index: int, runner: Runner, model: FaceModel, labels: np.ndarray, wrong: np.ndarray, device: torch.device
) -> Fault | None:
    """Return what is broken in a classifier's set-up on one data set. A good result is taken on trust, at no cost.

    Args:
        labels: Each face's class, or -1 for one that is not audited.
        wrong: Whether each audited face got the wrong class.
    """
    if not ClassJudge.is_poor(pd.Series(wrong).groupby(labels[labels >= 0]).mean().to_numpy()):
        return None
    judge = ClassJudge(labels, person_codes(job.read("faces", index)))
    return _try_others(job, index, runner, model.preprocessing, judge, device, job.settings["classes"])


def _try_others(
    job: Job,
    index: int,
    runner: Runner,
    preprocessing: Preprocessing,
    judge: Judge,
    device: torch.device,
    classes: Sequence[str] = (),
) -> Fault | None:
    """Return a fault if some usual set-up is clearly better on a sample."""
    from faceaudit.data.fetch.downloads import download
    from faceaudit.data.images.detect import Detector
    from faceaudit.data.images.samples import Framing, framed_sample
    from faceaudit.models.diagnosis.trial import Trials

    if not len(judge.rows):
        return None
    logger.info("The result is poor, so other set-ups are tried on %d faces", len(judge.rows))
    try:
        file = job.settings["detector"] or download("yunet", mirror=job.context["mirrors"].get("yunet"))
        detector = Detector(Path(file))
    except UserError as error:
        detector = None
        logger.info("Framings that need the detector are not tried: %s", error)
    facts = storage.read_provenance(job.paths("faces")[index])
    framing = Framing(None if facts["aligned"] else preprocessing.crop)
    faces, root = job.read("faces", index).iloc[judge.rows], Path(local(facts["root"]))
    crops = framed_sample(faces, root, framing, preprocessing.size, preprocessing.resize, detector)
    crops[framing] = job.store(index)[judge.rows]
    trials = Trials(runner, preprocessing, crops, judge, device)
    given, cures = trials.cure()

    found = f"On a sample of {len(faces)} faces the {judge.measure} is {given.result.error:.0%}"
    cured = cures and cures[0].result.error <= judge.poor
    if facts["aligned"] and not detector and not cured and given.result.error > judge.very_poor:
        return Fault(
            f"{found}, and without a detector nothing shows that the images are finished crops.",
            "If they are not, use --no-aligned instead. Give --detector FILE to have that tried.",
        )
    if not cures:
        return None
    best, (first, *others) = cures[0], [trial.options(trials.scaling, framing, classes) for trial in cures[:2]]
    changed = {"scaling": best.scaling != trials.scaling, "framing": best.framing != framing}
    what = " and ".join(
        name for name, differs in (changed | {"order of the classes": best.reordered}).items() if differs
    )
    cure = f"Use {first} instead{''.join(f' (or {other}, which does about as well)' for other in others)}."
    if best.result.error > judge.very_poor:  # Then it more likely reads the background than the face.
        cure = f"That is poor too ({first}). Check that the weights are whole and trained, and the labels right."
    return Fault(f"{found}, but {best.result.error:.0%} with another {what}.", cure)
