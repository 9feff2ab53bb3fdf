"""Train verifiers, embed faces, and score pairs: as they are, without each frequency band, and corrupted."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Self

from faceaudit.errors import UserError
from faceaudit.explain.bands import Bands
from faceaudit.models.catalogue import FINISHED, has_its_processors_scaling
from faceaudit.plan.plan import Plan
from faceaudit.steps.base import Step
from faceaudit.steps.networks import NetworkStep, Training
from faceaudit.training.settings import Margin, Schedule

if TYPE_CHECKING:
    from faceaudit.models.given import Given
    from faceaudit.steps.job import Job


class TrainVerifier(Training):
    """Train one verifier: on all groups, without the group `leave_out`, or as the `control` on as many people."""

    by: str
    leave_out: str | None = None
    control: bool
    schedule: Schedule
    loss: Margin

    @classmethod
    def of(cls, plan: Plan, model: str) -> Self:
        training, spec = plan.verifier_training, plan.networks["verification"][model].spec
        if spec.architecture in FINISHED:
            raise UserError(
                f"{spec.weights} is an exported model, whose weights cannot be trained; name an architecture"
            )
        return cls(
            **cls.network(plan, "verification", model),
            dataset=training.dataset,
            by=training.by,
            leave_out=plan.left_out_groups().get(model),
            control=model == "control",
            schedule=training.schedule,
            loss=training.loss,
            seed=plan.repeats().get(model, plan.study.seed),
        )

    def run(self, job: Job) -> None:
        import numpy as np

        from faceaudit.data.labels import people_to_train_on
        from faceaudit.models.load import save_model
        from faceaudit.training.distributed import is_main
        from faceaudit.training.verifier import train_verifier

        faces, device, source = job.read("faces"), self.start(job), f"data set '{self.dataset}'"
        chosen = people_to_train_on(faces, self.by, self.leave_out, control=self.control, seed=self.seed, source=source)
        rows = np.flatnonzero(chosen & job.usable())
        identities, people = faces["identity"].iloc[rows].factorize(sort=True)
        model, curves = train_verifier(
            self.spec,
            job.store(),
            rows,
            identities,
            self.schedule,
            self.loss,
            seed=self.seed,
            device=device,
            state=job.state,
        )
        if is_main():
            job.facts |= {"faces": len(rows), "people": len(people)}
            save_model(model, self.spec, job.output("weights"), {"provenance": json.dumps(job.provenance)})
            job.write("curves", curves.assign(model=self.model, seed=self.seed))


class _Verifier(NetworkStep):
    def load(self, job: Job) -> Given:
        """Return the model, with the weights that this study trained if it did."""
        from faceaudit.models.given import load_given

        if not (trained := job.inputs["trained"]):
            return load_given(self.spec)
        from faceaudit.models.load import load_model

        return load_model(self.spec.model_copy(update={"weights": str(trained[0])}))


class Embed(_Verifier):
    """Embed each paired face and its mirror image once, in float32. The `detector` serves to diagnose a poor result.

    Attributes:
        every: Whether the faces that are in no pair are embedded too, for a search.
    """

    detector: str | None = None
    every: bool | None = None

    @classmethod
    def of(cls, plan: Plan, model: str, dataset: str) -> Self:
        every = dataset in plan.audited["identification"] or None
        return cls(**cls.network(plan, "verification", model), detector=plan.study.detector, every=every)

    def run(self, job: Job) -> None:
        import pandas as pd

        from faceaudit.models.inference.arrays import library
        from faceaudit.models.inference.passes import distinct, infer, on_each_view, require_finite
        from faceaudit.models.inference.runtime import prepare
        from faceaudit.steps.diagnosis import Diagnosis
        from faceaudit.storage import vectors

        device, model, store, listed = self.start_inference(job), self.load(job), job.store(), job.read("pairs")
        usable = job.usable()[listed[["a", "b"]].to_numpy()].all(axis=1)
        rows, pairs = distinct(listed[["a", "b"]].to_numpy()[usable], len(store))
        if self.every:
            paired, rows = rows, job.usable().nonzero()[0]
            pairs = rows.searchsorted(paired)[pairs]
        runner, arrays = prepare(model, device, passes=2 * len(rows), state=job.state), library(device)
        work = on_each_view(runner, lambda pixels: arrays.stack([pixels, arrays.flip(pixels, (-1,))]))
        view = infer(work, store, rows, views=2, device=device, folder=job.state, title=f"Embedding with {self.model}")
        plain, mirrored = view(0), view(1)
        require_finite(plain + mirrored, job.read("faces")["path"].to_numpy()[rows], self.model)
        job.facts["precision"] = "float32"
        if not job.inputs["trained"]:  # A model that this study trained has its own set-up.
            diagnosis = Diagnosis(job, self.detector, model, runner, device, 0, has_its_processors_scaling(self.spec))
            job.facts["fault"] = diagnosis.of_verifier(plain, pairs, listed["genuine"].to_numpy()[usable])
        job.write(
            "embeddings", pd.DataFrame({"face": rows, "embedding": vectors(plain), "mirrored": vectors(mirrored)})
        )


class Score(Step):
    """Score each pair from stored embeddings, plain and with the mirror images added. A failed face gives NaN."""

    model: str

    @classmethod
    def of(cls, plan: Plan, model: str, dataset: str) -> Self:
        return cls(model=model)

    def run(self, job: Job) -> None:
        import numpy as np
        import pandas as pd

        from faceaudit import storage
        from faceaudit.models.outputs import similarities

        file, pairs = job.inputs["embeddings"][0], job.read("pairs")
        faces = pd.Index(storage.read(file, ["face"])["face"])
        a, b = (faces.get_indexer(pairs[side]) for side in "ab")
        embedded, scores = (a >= 0) & (b >= 0), np.full((2, len(pairs)), np.nan, dtype=np.float32)
        if embedded.any():
            a, b, vectors = a[embedded], b[embedded], storage.read_matrix(file, "embedding")
            scores[0, embedded] = similarities(vectors, a, b)
            # Saved embeddings may come without those of the mirror images.
            if (mirrored := storage.read_matrix(file, "mirrored")).size:
                vectors += mirrored
                del mirrored
                scores[1, embedded] = similarities(vectors, a, b)
        made = job.facts_of("embeddings")
        job.facts |= {fact: made[fact] for fact in ("device", "precision", "fault") if fact in made}
        job.write("scores", pd.DataFrame({"score": scores[0], "score_mirrored": scores[1]}))


class ExplainVerifier(_Verifier):
    """Find how much each frequency band matters to each listed pair, or to a seeded sample of that many `pairs`."""

    bands: Bands
    pairs: int | None = None

    @classmethod
    def of(cls, plan: Plan, model: str, dataset: str) -> Self:
        pairs = plan.study.verification.explained_pairs if plan.study.verification else None
        return cls(
            **cls.network(plan, "verification", model), bands=plan.study.bands, pairs=pairs, seed=plan.study.seed
        )

    def run(self, job: Job) -> None:
        import numpy as np
        import pandas as pd

        from faceaudit.explain.frequency import explain_pairs
        from faceaudit.storage import vectors

        device, model, listed = self.start(job), self.load(job), job.read("pairs")
        pairs, genuine = listed[["a", "b"]].to_numpy(), listed["genuine"].to_numpy()
        cases = np.flatnonzero(~listed["drawn"].to_numpy(bool))
        if self.pairs:  # Up to half of each kind, and the same for every model.
            random, half = np.random.default_rng(self.seed), (self.pairs + 1) // 2
            kinds = cases[genuine[cases]], cases[~genuine[cases]]
            cases = np.sort(np.concatenate([random.permutation(kind)[:half] for kind in kinds]))
        cases = cases[job.usable()[pairs[cases]].all(axis=1)]
        importance = explain_pairs(
            model, job.store(), pairs[cases], self.bands, device=device, genuine=genuine[cases], state=job.state
        )
        job.facts["precision"] = importance.precision
        frame = pd.DataFrame({"case": cases, "importance": vectors(importance.values)})
        job.write("importance", frame.assign(model=pd.Series(self.model, frame.index, dtype="category")))


class Corrupt(_Verifier):
    """Score pairs again with one face under each corruption, for at most so many `probes`. A failed face gives NaN."""

    probes: int

    @classmethod
    def of(cls, plan: Plan, model: str, dataset: str) -> Self:
        audit = plan.study.verification and plan.study.verification.corruptions
        if not audit:
            raise UserError("the study does not ask for corruptions; add verification.corruptions")
        return cls(**cls.network(plan, "verification", model), probes=audit.probes, seed=plan.study.seed)

    def run(self, job: Job) -> None:
        import numpy as np
        import pandas as pd

        from faceaudit import storage
        from faceaudit.explain.conditions import CONDITIONS
        from faceaudit.explain.corruptions import corrupted_scores
        from faceaudit.explain.probes import choose_probes

        device, model = self.start_inference(job), self.load(job)
        stored = storage.read(job.inputs["embeddings"][0], ["face", "embedding"])
        cases, probes, references = choose_probes(job.read("faces"), job.read("pairs"), self.probes, self.seed)
        usable = job.usable()[probes] & job.usable()[references]
        clean = storage.matrix(stored["embedding"]), pd.Index(stored["face"]).get_indexer(references[usable])
        scores = np.full((len(cases), len(CONDITIONS)), np.nan, np.float32)
        scores[usable] = corrupted_scores(
            model, job.store(), probes[usable], *clean, seed=self.seed, device=device, state=job.state
        )
        job.facts["precision"] = "float32"
        job.write("corrupted", pd.DataFrame({"case": cases, "probe": probes, "scores": storage.vectors(scores)}))
