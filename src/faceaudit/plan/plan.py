"""Narrow a study to the inputs that are available."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from faceaudit.config import ClassifierTraining, DataSet, ScoreFile, Study, VerifierTraining
from faceaudit.data.fetch.sources import SOURCES
from faceaudit.errors import UserError
from faceaudit.models.catalogue import CATALOGUE
from faceaudit.models.entry import Model, model_spec
from faceaudit.plan.inputs import Input
from faceaudit.plan.layout import Layout
from faceaudit.plan.models import Network, Saved

ON_FACES = {
    "verification": "verification",
    "classification": "classification",
    "identification": "verification",
    "age": "age",
}
"""The tasks that have faces, each with the task whose models it audits."""
DATA_INPUTS = ("data", "pairs", "people", "gallery")
_PREDICTING = ("classification", "age")


def slug(text: str) -> str:
    """Return a user's word as part of a file name. Two words that differ in more than case stay different."""
    plain = text.lower().replace(" ", "_")
    return re.sub(r"[^a-z0-9_+-]", lambda match: f"-{ord(match[0]):x}-", plain)


class Plan:
    """The data sets and networks that a run covers, and what it leaves out.

    Attributes:
        audited: For each task, its data sets and their `by` columns.
        networks: For each task, its networks, the trained ones first.
        saved: For each task, the models of which there are only outputs.
        left_out: What is missing, and where to get it.
    """

    def __init__(self, study: Study, *, left_out: Collection[str] | None = None) -> None:
        """Plan with the inputs that are there now, or with all but those that an earlier run `left_out`."""
        self.study, self._known_absent = study, left_out
        self.layout = Layout(study.output)
        self.inputs: dict[str, Input] = {}
        self.left_out: dict[str, str] = {}
        self.saved = {"verification": self._embeddings(), **{task: self._columns(task) for task in _PREDICTING}}
        self.datasets = {name: entry for name, entry in study.datasets.items() if self._add_dataset(name, entry)}
        self.networks = {"verification": self._verifiers(), "classification": self._classifiers()}
        self.networks["age"] = self._with_given("age", {}, study.age.models if study.age else {})
        self.audited = {
            task: {
                name: by
                for name, by in study.groupings(task).items()
                if name in self.datasets and self.models_on(task, name)
            }
            for task in ON_FACES
        }
        self.audited["scores"] = {
            name: study.groupings("scores")[name]
            for name, entry in study.scores.items()
            if self._add(
                Input(f"scores-{name}", f"score file '{name}'", entry.path, self.layout), *self._people(name, entry)
            )
        }
        models = {name for task, dataset in self.audited_sets() for name in self.models_on(task, dataset)}
        if study.reference and study.reference not in models and not self.left_out:
            raise UserError(f"'reference' names '{study.reference}', which is no model of this study")
        if study.detector:
            self.inputs["detector"] = Input("detector", "the face detector", study.detector, self.layout, model=True)
        if not self.audited_sets():
            listed = "".join(f"\n- {what}: {how}" for what, how in self.left_out.items())
            raise UserError(f"Nothing in this study can run without these:{listed}")

    def audited_sets(self, *tasks: str) -> list[tuple[str, str]]:
        """Return each task and data set that is audited, for some tasks or for all."""
        return [(task, name) for task, names in self.audited.items() for name in names if task in tasks or not tasks]

    def table_parts(self, *audits: str) -> dict[str, list[str]]:
        """Return the parts of each table that the named audits write."""
        parts: dict[str, list[str]] = {}
        for task, dataset in self.audited_sets():
            for audit in self.study.audits(task, dataset):
                for table in audit.tables if audit.name in audits else ():
                    parts.setdefault(table, []).append(self.layout.measure(table, task, dataset))
        return parts

    def trained(self, task: str) -> dict[str, Network]:
        """Return the networks of a task that this study trains."""
        return {name: network for name, network in self.networks[task].items() if network.runs}

    def networks_on(self, task: str, dataset: str) -> dict[str, Network]:
        """Return the networks that are audited on a data set. `DATASET@NETWORK` stands for that one network's part."""
        (dataset, _, only), task = dataset.partition("@"), ON_FACES.get(task, task)
        trained_too = (
            task != "verification"
            or not self.trained(task)
            or dataset in (self.verifier_training.audited_on or [dataset])
        )
        return {
            name: network
            for name, network in self.networks.get(task, {}).items()
            if only in ("", name) and (trained_too or not network.runs)
        }

    def models_on(self, task: str, dataset: str) -> dict[str, Network | Saved]:
        """Return the networks that are audited on a data set, and then the models of which there are only outputs."""
        only, saved = dataset.partition("@")[2], self.saved.get(ON_FACES.get(task, task), {})
        return {**self.networks_on(task, dataset), **{name: saved[name] for name in saved if only in ("", name)}}

    def table_options(self, dataset: str) -> dict[str, Any]:
        """Return what the reader of a face table must know if saved outputs go with it."""
        study = self.study
        uses = [getattr(study, own) for task, own in ON_FACES.items() if dataset in study.groupings(task)]
        options: dict[str, Any] = {"numbered": True} if any(getattr(use, "embeddings", None) for use in uses) else {}
        trained_on = [
            task.training.dataset for task in (study.verification, study.classification) if task and task.training
        ]
        if uses and dataset not in trained_on and not any(use.models or use.training for use in uses):
            columns = (name for use in uses for name in getattr(use, "predicted", {"": "identity"}).values())
            options["in_place_of_images"] = list(dict.fromkeys(columns))
        return options

    def repeats(self) -> dict[str, int]:
        """Return the verifiers that are trained as the baseline is, each with its other seed."""
        task, first = self.study.verification, self.study.seed + 1
        count = task.training.repeats or 0 if task and task.training else 0
        return {f"baseline_seed_{seed}": seed for seed in range(first, first + count)}

    def training_files(self, pattern: str, task: str) -> list[str]:
        """Return a path for each training job of a task, with `MODEL` or `MODEL/seed-N` in the pattern's braces."""
        return [
            str(self.layout.output / pattern.format(name if task == "verification" else f"{name}/seed-{seed}"))
            for name, network in self.trained(task).items()
            for seed in network.runs
        ]

    def training_set(self, task: str) -> str | None:
        """Return the data set that a task trains on, if it does. Classifiers are audited on its test part only."""
        return getattr(self.study, task).training.dataset if self.trained(task) else None

    @property
    def verifier_training(self) -> VerifierTraining:
        assert self.study.verification and self.study.verification.training
        return self.study.verification.training

    @property
    def classifier_training(self) -> ClassifierTraining:
        assert self.study.classification and self.study.classification.training
        return self.study.classification.training

    def target(self, task: str) -> dict[str, Any]:
        """Return the `target` and `classes` of a task, if it has them."""
        section = self.study.classification
        return {"target": section.target, "classes": section.classes} if section and task == "classification" else {}

    def raw(self, dataset: str) -> str:
        """Return the file that stands for a data set as distributed, or the folder that a synthetic one is drawn in."""
        given = self.inputs.get(f"data-{dataset}")
        return given.file if given else self.layout.drawn(dataset)

    def may_detect(self, dataset: str) -> bool:
        """Return whether a data set's faces may have to be detected, as far as the study tells."""
        return not self.datasets[dataset].aligned and self.datasets[dataset].reader != "synthetic"

    def stores(self) -> list[tuple[str, str]]:
        """Return each data set and crop that some network reads, or that stands for saved outputs."""
        stores = [
            (dataset, model.crop)
            for task, dataset in self.audited_sets()
            for model in self.models_on(task, dataset).values()
        ]
        stores += [
            (self.training_set(task) or "", network.crop)
            for task in self.networks
            for network in self.trained(task).values()
        ]
        return list(dict.fromkeys(stores))

    def used_stamps(self) -> list[str]:
        """Return the files that stand for the inputs which some audit or training uses."""
        unused = {f"{kind}-{name}" for name in self.datasets.keys() - dict(self.stores()) for kind in DATA_INPUTS}
        return sorted({item.file for name, item in self.inputs.items() if name not in unused})

    def attributed(self) -> dict[str, str]:
        """Return the classifiers that get integrated gradients, each on its data set or, without that, on the first."""
        wanted = self.study.classification.attributions if self.study.classification else {}
        datasets = self.audited.get("classification", {})
        return {
            name: dataset if dataset in datasets else next(iter(datasets))
            for name, dataset in wanted.items()
            if datasets and name in self.networks["classification"]
        }

    def left_out_groups(self) -> dict[str, str]:
        """Return the trained verifiers that never saw a group, with that group."""
        task = self.study.verification
        return {f"without_{slug(group)}": group for group in task.training.leave_out} if task and task.training else {}

    @property
    def caveat(self) -> str | None:
        """What every figure must say about itself."""
        synthetic = any(self.datasets[name].reader == "synthetic" for _, name in self.audited_sets(*ON_FACES))
        return self.study.caveat or ("Synthetic faces: not a result about real people" if synthetic else None)

    def _add(self, *inputs: Input) -> bool:
        """Register inputs that belong together, and return whether the run goes on with them."""
        skip = self.study.missing == "skip"
        absent = [item for item in inputs if not item.available and (item.optional or skip)]
        if self._known_absent is not None:
            absent = [item for item in inputs if item.what in self._known_absent]
        self.left_out |= {item.what: item.instructions for item in absent}
        if not absent:
            self.inputs |= {item.name: item for item in inputs}
        return not absent

    def _add_dataset(self, name: str, entry: DataSet) -> bool:
        if entry.reader == "synthetic":
            return True
        source = entry.source or (entry.reader if entry.reader in SOURCES and not SOURCES[entry.reader].open else None)
        reader = None if "in_place_of_images" in self.table_options(name) else entry.reader
        inputs = [Input(f"data-{name}", f"data set '{name}'", entry.path, self.layout, source, entry.optional, reader)]
        if entry.gallery:
            inputs.append(
                Input(
                    f"gallery-{name}", f"the gallery of '{name}'", entry.gallery, self.layout, reader=reader and "table"
                )
            )
        if entry.pairs:
            inputs.append(
                Input(f"pairs-{name}", f"the pairs of '{name}'", entry.pairs, self.layout, None, entry.optional)
            )
        return self._add(*inputs, *self._people(name, entry))

    def _people(self, name: str, entry: DataSet | ScoreFile) -> list[Input]:
        table = Input(f"people-{name}", f"the people of '{name}'", entry.attributes, self.layout)
        return [table] if entry.attributes else []

    def _network(
        self, task: str, name: str, entry: Model, runs: dict[int, tuple[str, ...]], twin: int | None = None
    ) -> dict[str, Network]:
        try:
            spec = model_spec(entry)
        except UserError as error:
            raise UserError(f"{task} model '{name}': {error}") from None
        inputs = []
        source = entry.model if entry.model in CATALOGUE else None
        if source or spec.weights:
            key = f"weights-{source}" if source and not spec.weights else f"weights-{task}-{name}"
            what = f"the weights of '{name}'"
            inputs.append(Input(key, what, spec.weights, self.layout, source, entry.optional, model=True))
            spec = spec.model_copy(update={"weights": inputs[0].location})
        module = spec.architecture.partition(":")[0]
        if ":" in spec.architecture and (file := Path(entry.folder, *module.split(".")).with_suffix(".py")).is_file():
            key, what = f"code-{task}-{name}", f"the code of '{name}'"
            inputs.append(Input(key, what, str(file), self.layout, model=True, module=(entry.folder, module)))
        return (
            {name: Network(name, spec, entry, tuple(item.file for item in inputs), runs, twin)}
            if self._add(*inputs)
            else {}
        )

    def _embeddings(self) -> dict[str, Saved]:
        files = (self.study.verification and self.study.verification.embeddings) or {}
        return {
            name: Saved(name, "verification", entry.path, entry.threshold)
            for name, entry in files.items()
            if self._add(Input(f"embeddings-{name}", f"the embeddings of '{name}'", entry.path, self.layout))
        }

    def _columns(self, task: str) -> dict[str, Saved]:
        columns = getattr(self.study.section(task), "predicted", None) or {}
        return {name: Saved(name, task, column) for name, column in columns.items()}

    def _can_train(self, dataset: str, audited: Iterable[str]) -> bool:
        return dataset in self.datasets and any(name in self.datasets for name in audited)

    def _verifiers(self) -> dict[str, Network]:
        task, audited = (
            self.study.verification,
            self.study.groupings("verification") | self.study.groupings("identification"),
        )
        networks: dict[str, Network] = {}
        if task and task.training and self._can_train(task.training.dataset, task.training.audited_on or audited):
            names = ("baseline", *self.left_out_groups(), *(["control"] if task.training.control else []))
            for name, seed in (dict.fromkeys(names, self.study.seed) | self.repeats()).items():
                networks |= self._network("verification", name, task.training.network, {seed: ()})
        return self._with_given("verification", networks, task.models if task else {})

    def _classifiers(self) -> dict[str, Network]:
        task = self.study.classification
        networks: dict[str, Network] = {}
        if task and task.training and self._can_train(task.training.dataset, task.datasets):
            for name, row in task.training.architectures.items():
                runs, twin = dict.fromkeys(row.seeds or task.training.seeds, tuple(row.losses)), None
                if task.training.twin and len(runs) == 1:
                    twin = min(runs) + 1
                    runs[twin] = tuple(row.losses)[:1]
                networks |= self._network("classification", name, row.network, runs, twin)
        return self._with_given("classification", networks, task.models if task else {})

    def _with_given(self, task: str, networks: dict[str, Network], given: dict[str, Model]) -> dict[str, Network]:
        for name, entry in given.items():
            if name in networks:
                raise UserError(f"{task}.models: '{name}' is also the name of a trained model. Rename it.")
            networks |= self._network(task, name, entry, {})
        for name in networks.keys() & self.saved[task].keys():
            raise UserError(f"{task}: '{name}' names both a model and saved outputs. Rename one.")
        return networks
