"""A study, narrowed to the inputs that are available."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from faceaudit.config import DataSet, Model, Study
from faceaudit.data.fetch.sources import SOURCES
from faceaudit.errors import UserError
from faceaudit.models.catalogue import CATALOGUE, resolve
from faceaudit.models.spec import ModelSpec
from faceaudit.plan.inputs import Input
from faceaudit.plan.layout import Layout

_PREPROCESSING = {"color", "mean", "std", "size", "crop", "resize"}


def slug(text: str) -> str:
    """A user's word as part of a file name. Two words that differ in more than case stay different."""
    plain = text.lower().replace(" ", "_")
    return re.sub(r"[^a-z0-9_+-]", lambda match: f"-{ord(match[0]):x}-", plain)


def model_spec(model: Model, weights: str | None = None) -> ModelSpec:
    """What a study's entry for a model means."""
    given = model.model_dump(include=_PREPROCESSING)
    return resolve(model.model, weights=weights or model.weights, options=model.options, **given)


@dataclass(frozen=True)
class Network:
    """A model to audit, or a grid row's models.

    Attributes:
        needs: The stamps of its weights and code.
        runs: For a trained network, the losses (of classifiers) that each seed trains.
    """

    spec: ModelSpec
    entry: Model
    needs: tuple[str, ...]
    runs: dict[int, tuple[str, ...]] = field(default_factory=dict)

    @property
    def crop(self) -> str:
        """The name of its crop store."""
        preprocessing = self.spec.preprocessing
        return f"{preprocessing.crop}_{preprocessing.size}_{preprocessing.resize}"

    @property
    def settings(self) -> dict[str, Any]:
        return {"spec": self.spec, "folder": self.entry.folder, "revision": self.entry.revision}


class Plan:
    """The data sets and networks that a run covers, and what it leaves out.

    Attributes:
        audited: For each task, its data sets and their `by` columns.
        networks: For each task, its networks, the trained ones first.
        left_out: What is missing, and where to get it.
    """

    def __init__(self, study: Study) -> None:
        self.study = study
        self.at = Layout(study.output)
        self.inputs: dict[str, Input] = {}
        self.left_out: dict[str, str] = {}
        self.datasets = {name: entry for name, entry in study.datasets.items() if self._add_dataset(name, entry)}
        self.networks = {"verification": self._verifiers(), "classification": self._classifiers(), "scores": {}}
        self.audited: dict[str, dict[str, tuple[str, ...]]] = {
            task: {name: by for name, by in section.datasets.items() if name in self.datasets}
            for task, section in (("verification", study.verification), ("classification", study.classification))
            if section and self.networks[task]
        }
        self.audited["scores"] = {
            name: entry.by
            for name, entry in study.scores.items()
            if self._add(Input(f"scores-{name}", f"score file '{name}'", entry.path, self.at))
        }
        if study.detector:
            self.inputs["detector"] = Input("detector", "the face detector", study.detector, self.at)
        if not self.audits():
            listed = "".join(f"\n- {what}: {how}" for what, how in self.left_out.items())
            raise UserError(f"Nothing in this study can run without these:{listed}")

    def audits(self, *tasks: str) -> list[tuple[str, str]]:
        """The (task, data set) pairs of some tasks, or of all."""
        return [(task, name) for task, names in self.audited.items() for name in names if task in tasks or not tasks]

    def explained(self) -> list[tuple[str, str]]:
        """The audits that get a frequency explanation."""
        verification, classification = self.study.verification, self.study.classification
        return [
            *(self.audits("verification") if verification and verification.explain else []),
            *(pair for pair in self.audits("classification") if classification and pair[1] in classification.explain),
        ]

    def trained(self, task: str) -> dict[str, Network]:
        return {name: network for name, network in self.networks[task].items() if network.runs}

    def runs(self, pattern: str, task: str = "classification") -> list[str]:
        """One file for each training job of a task."""
        trained = self.trained(task)
        return [pattern.format(model=name, seed=seed) for name in trained for seed in trained[name].runs]

    def curves(self, task: str) -> list[str]:
        return self.runs(self.at.verifier_curves if task == "verification" else self.at.classifier_curves, task)

    def measures(self, table: str, audits: list[tuple[str, str]]) -> list[str]:
        """The parts of one result table."""
        return [self.at.measure.format(task=task, dataset=dataset, table=table) for task, dataset in audits]

    def attributed(self) -> dict[str, str]:
        """The classifiers that get integrated gradients, each on its data set or, without that, on the first."""
        wanted = self.study.classification.attributions if self.study.classification else {}
        datasets = self.audited.get("classification", {})
        return {
            name: dataset if dataset in datasets else next(iter(datasets))
            for name, dataset in wanted.items()
            if datasets and name in self.networks["classification"]
        }

    def split_dataset(self) -> str | None:
        """The data set that classifiers train on. Only its test part is ever audited."""
        task = self.study.classification
        return task.training.dataset if task and task.training and self.trained("classification") else None

    def left_out_groups(self) -> dict[str, str]:
        """The trained verifiers that never saw a group, with that group."""
        task = self.study.verification
        return {f"without_{slug(group)}": group for group in task.training.leave_out} if task and task.training else {}

    @property
    def caveat(self) -> str | None:
        """What every figure must say about itself."""
        synthetic = any(
            self.datasets[name].reader == "synthetic" for _, name in self.audits("verification", "classification")
        )
        return self.study.caveat or ("Synthetic faces: not a result about real people" if synthetic else None)

    def _add(self, *inputs: Input) -> bool:
        """Register inputs that belong together, and tell whether the run goes on with them."""
        skip = self.study.missing == "skip"
        absent = [item for item in inputs if not item.available and (item.optional or skip)]
        self.left_out |= {item.what: item.instructions for item in absent}
        if not absent:
            self.inputs |= {item.name: item for item in inputs}
        return not absent

    def _add_dataset(self, name: str, entry: DataSet) -> bool:
        if entry.reader == "synthetic":
            return True
        source = entry.source or (entry.reader if entry.reader in SOURCES and not SOURCES[entry.reader].open else None)
        inputs = [
            Input(f"data-{name}", f"data set '{name}'", entry.path, self.at, source, entry.optional, entry.reader)
        ]
        if entry.pairs:
            inputs.append(Input(f"pairs-{name}", f"the pairs of '{name}'", entry.pairs, self.at, None, entry.optional))
        return self._add(*inputs)

    def _network(self, task: str, name: str, entry: Model, runs: dict[int, tuple[str, ...]]) -> dict[str, Network]:
        try:
            spec = model_spec(entry)
        except UserError as error:
            raise UserError(f"{task} model '{name}': {error}") from None
        inputs = []
        source = entry.model if entry.model in CATALOGUE else None
        if source or spec.weights:
            key = f"weights-{source}" if source and not spec.weights else f"weights-{task}-{name}"
            inputs.append(Input(key, f"the weights of '{name}'", spec.weights, self.at, source, entry.optional))
            spec = spec.model_copy(update={"weights": inputs[0].location})
        module = Path(entry.folder, *spec.architecture.partition(":")[0].split(".")).with_suffix(".py")
        if ":" in spec.architecture and module.is_file():
            inputs.append(Input(f"code-{task}-{name}", f"the code of '{name}'", str(module), self.at))
        return {name: Network(spec, entry, tuple(item.file for item in inputs), runs)} if self._add(*inputs) else {}

    def _can_train(self, dataset: str, audited: Iterable[str]) -> bool:
        return dataset in self.datasets and any(name in self.datasets for name in audited)

    def _verifiers(self) -> dict[str, Network]:
        task = self.study.verification
        networks: dict[str, Network] = {}
        if task and task.training and self._can_train(task.training.dataset, task.datasets):
            for name in ("baseline", *self.left_out_groups(), *(["control"] if task.training.control else [])):
                networks |= self._network("verification", name, task.training.network, {self.study.seed: ()})
        return self._with_given("verification", networks, task.models if task else {})

    def _classifiers(self) -> dict[str, Network]:
        task = self.study.classification
        networks: dict[str, Network] = {}
        if task and task.training and self._can_train(task.training.dataset, task.datasets):
            seeds = task.training.seeds
            for name, row in task.training.architectures.items():
                runs = dict.fromkeys(seeds, tuple(row.losses))
                if task.training.twin and len(runs) == 1:
                    runs[seeds[0] + 1] = tuple(row.losses)[:1]
                networks |= self._network("classification", name, row.network, runs)
        return self._with_given("classification", networks, task.models if task else {})

    def _with_given(self, task: str, networks: dict[str, Network], given: dict[str, Model]) -> dict[str, Network]:
        for name, entry in given.items():
            if name in networks:
                raise UserError(f"{task}.models: '{name}' is also the name of a trained model. Rename it.")
            networks |= self._network(task, name, entry, {})
        return networks
