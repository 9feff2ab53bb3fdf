"""Find out whether a poor result comes from the model's set-up, and which options would cure it."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from faceaudit.data.fetch.sources import restore_cache_folder
from faceaudit.data.identities import person_codes
from faceaudit.data.pairs import people_in_pairs
from faceaudit.errors import Fault, UserError
from faceaudit.models.diagnosis.judges import AgeJudge, ClassJudge, Judge, PairJudge, equal_error_rate
from faceaudit.models.diagnosis.shapes import shape_fault
from faceaudit.models.given import Given
from faceaudit.models.inference.arrays import Device, Runner
from faceaudit.models.outputs import similarities
from faceaudit.steps.job import Job

logger = logging.getLogger(__name__)

_WIDEST_USUAL_EMBEDDING = 2048
_MOST_SCORES = 100_000


@dataclass
class Diagnosis:
    """A model on the job's data set of that `index`. A good result is taken on trust, at no cost."""

    job: Job
    detector: str | None
    model: Given
    runner: Runner
    device: Device
    index: int = 0
    scaling_is_known: bool = False

    def of_verifier(self, embeddings: np.ndarray, pairs: np.ndarray, genuine: np.ndarray) -> Fault | None:
        """Return what is broken in a verifier's set-up, given its pairs as rows of `embeddings`."""
        if genuine.all() or not genuine.any():
            return None
        samples = (pairs[kind][:: kind.sum() // _MOST_SCORES + 1] for kind in (genuine, ~genuine))
        scores = [similarities(embeddings, *sample.T) for sample in samples]
        poor = equal_error_rate(*scores) > PairJudge.poor
        if (poor or embeddings.shape[1] > _WIDEST_USUAL_EMBEDDING) and (fault := shape_fault(self.model)):
            return fault
        if not poor:
            return None
        people = people_in_pairs(self.job.read("pairs"), self.job.read("faces"))
        if fault := self._try_others(PairJudge(np.where(self.job.usable(), people, -1))):
            return fault
        if min(map(np.min, scores)) > 1 - 1e-5:
            return Fault(
                "The model returns the same embedding for every face.",
                "Check that its trained weights were loaded, and that it was exported in evaluation mode.",
            )
        return None

    def of_classifier(
        self, classes: Sequence[str], labels: np.ndarray, wrong: np.ndarray, positions: Sequence[int] | None
    ) -> Fault | None:
        """Return what is broken in a classifier's set-up.

        Args:
            labels: Each face's class, or -1 for one that is not audited.
            wrong: Whether each audited face got the wrong class.
            positions: Which of the model's outputs each class was taken from, if not in their order.
        """
        if not ClassJudge.is_poor(pd.Series(wrong).groupby(labels[labels >= 0]).mean().to_numpy()):
            return None
        # A cure lists the classes in the order of the model's own outputs.
        places = np.array(positions or range(len(classes)))
        own, labels = np.argsort(places).tolist(), np.where(labels < 0, -1, places[labels])
        judge = ClassJudge(labels, person_codes(self.job.read("faces", self.index)))
        as_it_is = replace(self, runner=lambda pixels: self.runner(pixels)[:, own])
        return as_it_is._try_others(judge, [classes[number] for number in own])

    def of_estimator(self, ages: np.ndarray, errors: np.ndarray) -> Fault | None:
        """Return what is broken in an age estimator's set-up, given each face's age or NaN, and the `errors` made."""
        if AgeJudge.error(errors) <= AgeJudge.poor:
            return None
        return self._try_others(AgeJudge(ages, person_codes(self.job.read("faces"))))

    def _try_others(self, judge: Judge, classes: Sequence[str] = ()) -> Fault | None:
        """Return a fault if some usual set-up is clearly better on a sample."""
        from faceaudit.data.fetch.downloads import download
        from faceaudit.data.images.detect import Detector
        from faceaudit.data.images.samples import Framing, crops_by_framing
        from faceaudit.models.diagnosis.trial import USUAL_SCALINGS, Trials

        job, index, preprocessing = self.job, self.index, self.model.preprocessing
        if not len(judge.rows):
            return None
        logger.info("The result is poor, so other set-ups are tried on %d faces", len(judge.rows))
        try:
            file = self.detector or download("yunet", mirror=job.mirrors.get("yunet"))
            detector = Detector(Path(file))
        except UserError as error:
            detector = None
            logger.info("Framings that need the detector are not tried: %s", error)
        facts = job.facts_of("faces", index)
        framing = Framing(None if facts["aligned"] else preprocessing.crop)
        faces, root = job.read("faces", index).iloc[judge.rows], Path(restore_cache_folder(facts["root"]))
        crops = crops_by_framing(faces, root, framing, preprocessing.size, preprocessing.resize, detector)
        crops[framing] = job.store(index)[judge.rows]
        trials = Trials(
            self.runner, preprocessing, crops, judge, self.device, () if self.scaling_is_known else USUAL_SCALINGS
        )
        given, cures = trials.best_setups()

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
        cure += " A model that names its own classes takes that order from its key `classes`." * best.reordered
        if best.result.error > judge.very_poor:  # Then it more likely reads the background than the face.
            cure = f"That is poor too ({first}). Check that the weights are whole and trained, and the labels right."
        return Fault(f"{found}, but {best.result.error:.0%} with another {what}.", cure)
