"""Train classifiers, run them, and find the frequency bands and pixels that they rely on."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from faceaudit.explain.bands import Bands
from faceaudit.models.catalogue import WITH_HIDDEN_LAYER, has_its_processors_scaling
from faceaudit.models.entry import class_positions, own_classes
from faceaudit.plan.plan import Plan
from faceaudit.steps.networks import NetworkStep, Training
from faceaudit.training.settings import LossWeights, Schedule, Search

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from faceaudit.models.ensemble import Ensemble
    from faceaudit.models.inference.arrays import Device
    from faceaudit.steps.job import Job

FACES_PER_CLASS = 6


class TrainClassifiers(Training):
    """Train one architecture with each of its losses, for one seed, in one process.

    Attributes:
        hidden: Whether a frozen encoder gets a hidden layer, without which a metric loss would have nothing to train.
    """

    target: str
    classes: tuple[str, ...]
    frozen: bool
    hidden: bool | None = None
    schedule: Schedule
    losses: tuple[tuple[str, LossWeights], ...]
    search: Search

    @classmethod
    def of(cls, plan: Plan, model: str, seed: str) -> Self:
        training = plan.classifier_training
        row, network = training.architectures[model], plan.networks["classification"][model]
        metric = any(weights != LossWeights() for weights in row.losses.values())
        return cls(
            **cls.network(plan, "classification", model),
            **plan.target("classification"),
            dataset=training.dataset,
            frozen=row.frozen,
            hidden=(row.frozen and metric and network.spec.architecture not in WITH_HIDDEN_LAYER) or None,
            schedule=row.schedule,
            losses=tuple((loss, row.losses[loss]) for loss in network.runs[int(seed)]),
            search=training.search,
            seed=int(seed),
        )

    def run(self, job: Job) -> None:
        import numpy as np
        import pandas as pd

        from faceaudit.data.labels import class_numbers
        from faceaudit.models.load import save_model
        from faceaudit.training.classifier import train_classifiers
        from faceaudit.training.distributed import is_main

        split, device = job.read("split")["split"].to_numpy(), self.start(job)
        labels = class_numbers(job.read("faces"), self.target, self.classes, self.dataset)
        rows = np.flatnonzero(np.isin(split, ["train", "validation"]) & job.usable())
        job.facts["faces"] = int((split[rows] == "train").sum())
        files = {loss: job.output("weights") / f"{loss}.safetensors" for loss, _ in self.losses}
        curves, recipes = [], []
        for trained in train_classifiers(
            self.spec,
            self.classes,
            job.store(),
            rows,
            labels[rows],
            split[rows] == "validation",
            self.schedule,
            dict(self.losses),
            self.search,
            frozen=self.frozen,
            hidden=bool(self.hidden),
            seed=self.seed,
            device=device,
            state=job.state,
        ):
            names = {"model": f"{self.model}/{trained.loss}", "seed": self.seed}
            curves.append(trained.curves.assign(**names))
            recipe = names | {"learning_rate": trained.chosen["learning_rate"], "chosen": json.dumps(trained.chosen)}
            recipe |= self.schedule.model_dump(include={"optimizer", "epochs"})
            recipes.append(recipe | {"validation_accuracy": trained.validation_accuracy})
            if is_main():
                save_model(trained.model, trained.spec, files[trained.loss], {"provenance": json.dumps(job.provenance)})
        if is_main():
            for dropped in set(job.output("weights").glob("*.safetensors")) - set(files.values()):
                dropped.unlink()
            job.write("recipes", pd.DataFrame(recipes))
            job.write("curves", pd.concat(curves))


class _Classifiers(NetworkStep):
    """A step that runs one architecture's classifiers together.

    Attributes:
        members: Their names and seeds.
        positions: Which output each class is, for a given model with an order of its own.
    """

    datasets: tuple[str, ...]
    target: str
    classes: tuple[str, ...]
    members: tuple[tuple[str, int | None], ...]
    positions: tuple[int, ...] | None = None

    @classmethod
    def classifiers(cls, plan: Plan, model: str, *datasets: str, seeds: int | None = None) -> dict[str, Any]:
        """Return the fields that name a network's classifiers, of all seeds or the first so many."""
        network, target = plan.networks["classification"][model], plan.target("classification")
        own = None if network.runs else own_classes(network.entry, network.spec)
        fields = {"datasets": datasets, "members": network.members(seeds)}
        positions = class_positions(own, target["classes"], model)
        return cls.network(plan, "classification", model) | target | fields | {"positions": positions}

    def load(self, job: Job, device: Device) -> Ensemble:
        """Return the classifiers, on a device."""
        from faceaudit.models.ensemble import Ensemble

        if job.inputs["trained"]:
            folders = dict(zip(dict.fromkeys(seed for _, seed in self.members), job.inputs["trained"], strict=True))
            files = [folders[seed] / f"{name.partition('/')[2]}.safetensors" for name, seed in self.members]
            return Ensemble.load(files, device)
        return Ensemble.given(self.spec, self.classes, device, job.store(), self.positions)

    def audited_faces(self, job: Job, index: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of a data set that have a label and a crop and were not trained on, and their classes."""
        from faceaudit.data.labels import class_numbers

        dataset = self.datasets[index]
        labels = class_numbers(job.read("faces", index), self.target, self.classes, f"data set '{dataset}'")
        audited = (labels >= 0) & job.usable(index)
        if any(split.stem == dataset for split in job.inputs["split"]):
            audited &= (job.read("split")["split"] == "test").to_numpy()
        return audited.nonzero()[0], labels[audited]


class Predict(_Classifiers):
    """Run the classifiers on every data set, in float32, and measure how far their embeddings lie apart."""

    detector: str | None = None

    @classmethod
    def of(cls, plan: Plan, model: str) -> Self:
        return cls(**cls.classifiers(plan, model, *plan.audited["classification"]), detector=plan.study.detector)

    def message(self) -> str:
        """Return what a dry run says of the job."""
        losses = dict.fromkeys(name.partition("/")[2] or "as given" for name, _ in self.members)
        return f"Evaluating {self.model} ({', '.join(losses)}) on {', '.join(self.datasets)}"

    def run(self, job: Job) -> None:
        import numpy as np
        import pandas as pd

        from faceaudit.models.inference.passes import infer
        from faceaudit.steps.diagnosis import Diagnosis

        ensemble = self.load(job, self.start_inference(job))
        audited = [self.audited_faces(job, index) for index in range(len(self.datasets))]
        runner = ensemble.runner(passes=sum(len(rows) for rows, _ in audited), embeddings=True, state=job.state)
        job.facts["precision"] = "float32"
        for index, (dataset, (rows, labels)) in enumerate(zip(self.datasets, audited, strict=True)):
            view = infer(
                lambda pixels: runner(pixels).swapaxes(0, 1),
                job.store(index),
                rows,
                views=len(self.members),
                device=ensemble.device,
                folder=job.state / dataset,
                title=f"{self.model} on {dataset}",
            )
            paths = job.read("faces", index)["path"].to_numpy()[rows]
            frames = [self._predictions(view, member, paths).assign(face=rows) for member in range(len(self.members))]
            if not job.inputs["trained"]:
                every = np.full(len(job.store(index)), -1)
                every[rows] = labels
                diagnosis = Diagnosis(
                    job,
                    self.detector,
                    ensemble.members[0],
                    lambda x: runner(x)[:, 0],
                    ensemble.device,
                    index,
                    has_its_processors_scaling(self.spec),
                )
                wrong = view(0).argmax(axis=1) != labels
                job.facts["fault"] = diagnosis.of_classifier(self.classes, every, wrong, self.positions)
            job.write("predictions", pd.concat(frames), index)

    def _predictions(self, view: Callable[[int], np.ndarray], member: int, paths: np.ndarray) -> pd.DataFrame:
        import numpy as np
        import pandas as pd

        from faceaudit.metrics.shift import embedding_shift
        from faceaudit.models.inference.passes import require_finite
        from faceaudit.models.outputs import log_probabilities
        from faceaudit.storage import vectors

        (model, seed), first, outputs, count = self.members[member], self.members[0][0], view(member), len(self.classes)
        require_finite(outputs, paths, model)
        frame = pd.DataFrame({"probabilities": vectors(np.exp(log_probabilities(outputs[:, :count])))})
        # A loss is compared with the first loss of its seed, and a later seed's first loss with the first seed's.
        anchor = self.members.index((first, seed)) if model != first else 0
        if anchor != member:
            frame["shift"], frame["aligned_shift"] = embedding_shift(view(anchor)[:, count:], outputs[:, count:])
        return frame.assign(model=model, seed=seed)


class ExplainClassifiers(_Classifiers):
    """Find how much each frequency band matters to each face's class."""

    bands: Bands

    @classmethod
    def of(cls, plan: Plan, model: str, dataset: str) -> Self:
        return cls(**cls.classifiers(plan, model, dataset, seeds=1), bands=plan.study.bands)

    def run(self, job: Job) -> None:
        import pandas as pd

        from faceaudit.explain.frequency import explain_classes
        from faceaudit.storage import vectors

        device = self.start(job)
        ensemble, (rows, labels) = self.load(job, device), self.audited_faces(job)
        importance = explain_classes(
            ensemble.runner, job.store(), rows, labels, self.bands, device=device, state=job.state
        )
        job.facts["precision"] = importance.precision
        frames = [
            pd.DataFrame({"model": model, "case": rows, "importance": vectors(importance.values[:, member])})
            for member, (model, _) in enumerate(self.members)
        ]
        job.write("importance", pd.concat(frames))


class Attribute(_Classifiers):
    """Compute integrated gradients on a seeded sample of each class."""

    show_faces: bool

    @classmethod
    def of(cls, plan: Plan, model: str) -> Self:
        dataset = plan.attributed()[model]
        shown = plan.study.show_faces or plan.datasets[dataset].reader == "synthetic"
        return cls(**cls.classifiers(plan, model, dataset, seeds=1), show_faces=shown, seed=plan.study.seed)

    def run(self, job: Job) -> None:
        import numpy as np
        import pandas as pd
        import torch

        from faceaudit.explain.gradients import attribute
        from faceaudit.models.base import FaceModel
        from faceaudit.models.inference.arrays import as_batch
        from faceaudit.storage import vectors

        device = self.start(job)
        ensemble, (rows, labels) = self.load(job, device), self.audited_faces(job)
        faces = pd.DataFrame({"face": rows, "label": np.array(self.classes)[labels]})
        sample = faces.sample(frac=1, random_state=self.seed).groupby("label").head(FACES_PER_CLASS)
        crops = job.store()[sample["face"].to_numpy()]
        pixels, frames = as_batch(torch.from_numpy(crops)).to(device), []

        def scores(classifier: torch.nn.Module, images: torch.Tensor) -> torch.Tensor:
            return ensemble.scores(classifier(images))

        for member, (model, _) in zip(ensemble.members, self.members, strict=True):
            module = member if isinstance(member, torch.nn.Module) else FaceModel(member.network, member.preprocessing)
            classifier = module.to(device).requires_grad_(False)
            results = [attribute(partial(scores, classifier), face) for face in pixels]
            frames.append(
                sample.assign(
                    model=model,
                    dataset=self.datasets[0],
                    prediction=[self.classes[result.predicted] for result in results],
                    error=[result.error for result in results],
                    steps=[result.steps for result in results],
                    values=vectors(_squared(np.stack([result.values for result in results]), 0)),
                    pixels=vectors(_squared(crops, 255)) if self.show_faces else None,
                )
            )
        job.write("attributions", pd.concat(frames))


def _squared(images: np.ndarray, blank: int) -> np.ndarray:
    """Return images (count, height, width, ...) centred in squares, whose shape a table's flat vectors can tell."""
    import numpy as np

    lacking = [0, *(max(images.shape[1:3]) - side for side in images.shape[1:3]), 0][: images.ndim]
    return np.pad(images, [(count // 2, count - count // 2) for count in lacking], constant_values=blank)
