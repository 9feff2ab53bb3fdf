"""For each rule, the files it reads and its own slice of the study. Every method takes the rule's wildcards."""

from typing import Any

from faceaudit.data.fetch.sources import cache_path
from faceaudit.plan.plan import Plan

Files = dict[str, str | list[str]]
Slice = dict[str, Any]


class Wiring:
    """`RULE_input` gives a rule's inputs, and `RULE` the settings that it depends on."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.study, self.at = plan, plan.study, plan.at

    # Data

    def download(self, source: str) -> Slice:
        return {"source": source, "location": str(cache_path(source))}

    def detector(self, dataset: str) -> Slice:
        return self.download("yunet")

    def draw(self, dataset: str) -> Slice:
        return self.plan.datasets[dataset].options

    def _raw(self, dataset: str) -> str:
        raw = self.plan.inputs.get(f"data-{dataset}")
        return raw.file if raw else self.at.drawn.format(dataset=dataset)

    def faces_input(self, dataset: str) -> Files:
        pairs = self.plan.inputs.get(f"pairs-{dataset}")
        return {"raw": [self._raw(dataset), *([pairs.file] if pairs else [])]}

    def faces(self, dataset: str) -> Slice:
        entry, verification, classification = self.plan.datasets[dataset], *self._tasks()
        where = (
            {"reader": "table", "path": f"{self._raw(dataset)}/faces.csv", "options": {}}
            if entry.reader == "synthetic"
            else {
                "reader": entry.reader,
                "path": self.plan.inputs[f"data-{dataset}"].location,
                "options": entry.options,
            }
        )
        trained_on = [task.training.dataset for task in (verification, classification) if task and task.training]
        paired = bool(verification and dataset in verification.datasets)
        return where | {
            "dataset": dataset,
            **entry.model_dump(include={"pairs", "aligned", "sample"}),
            "paired": paired,
            "paired_only": paired
            and dataset not in (*trained_on, *(classification.datasets if classification else ())),
            "seed": self.study.seed,
        }

    def _tasks(self) -> tuple[Any, Any]:
        return self.study.verification, self.study.classification

    def _target(self) -> Slice:
        return self._tasks()[1].model_dump(include={"target", "classes"})

    def _split(self, dataset: str) -> list[str]:
        return [self.at.split.format(dataset=dataset)] if dataset == self.plan.split_dataset() else []

    def groups(self, task: str, dataset: str) -> Slice:
        target = self._target() if task == "classification" else {}
        return {"dataset": dataset, "by": self.plan.audited[task][dataset], **target}

    def split(self, dataset: str) -> Slice:
        return {"dataset": dataset, "split": self._tasks()[1].training.split, "seed": self.study.seed, **self._target()}

    def _may_detect(self, dataset: str) -> bool:
        entry = self.plan.datasets[dataset]
        return not entry.aligned and entry.reader != "synthetic"

    def crops_input(self, dataset: str, crop: str) -> Files:
        own = self.plan.inputs.get("detector")
        detector = own.file if own else self.at.detector.format(dataset=dataset)
        return {
            "faces": self.at.faces.format(dataset=dataset),
            "raw": self._raw(dataset),
            "detector": [detector] if self._may_detect(dataset) else [],
        }

    def crops(self, dataset: str, crop: str) -> Slice:
        kind, size, resize = crop.split("_")
        own = self.plan.inputs.get("detector")
        detector = (own.location if own else str(cache_path("yunet"))) if self._may_detect(dataset) else None
        return {"crop": kind, "size": int(size), "resize": resize, "detector": detector}

    def _pixels(self, task: str, model: str, *datasets: str) -> Files:
        crop = self.plan.networks[task][model].crop
        patterns = {"faces": self.at.faces, "crops": self.at.crops, "store": self.at.store}
        return {key: [path.format(dataset=name, crop=crop) for name in datasets] for key, path in patterns.items()}

    # Verification

    def train_verifier_input(self, model: str) -> Files:
        needs = list(self.plan.networks["verification"][model].needs)
        return self._pixels("verification", model, self._tasks()[0].training.dataset) | {"needs": needs}

    def train_verifier(self, model: str) -> Slice:
        training = self._tasks()[0].training
        return {
            **self.plan.networks["verification"][model].settings,
            **training.model_dump(include={"dataset", "by", "schedule", "loss"}),
            "model": model,
            "leave_out": self.plan.left_out_groups().get(model),
            "control": model == "control",
            "seed": self.study.seed,
        }

    def embed_input(self, model: str, dataset: str) -> Files:
        network = self.plan.networks["verification"][model]
        return self._pixels("verification", model, dataset) | {
            "pairs": self.at.pairs.format(dataset=dataset),
            "needs": [] if network.runs else list(network.needs),
            "trained": [self.at.verifier.format(model=model)] if network.runs else [],
        }

    def embed(self, model: str, dataset: str) -> Slice:
        return {"model": model, **self.plan.networks["verification"][model].settings, "detector": self.study.detector}

    def explain_verifier(self, model: str, dataset: str) -> Slice:
        sample = {"pairs": self._tasks()[0].explained_pairs, "seed": self.study.seed}
        return self.embed(model, dataset) | sample | {"bands": self.study.bands}

    # Classification

    def train_classifiers_input(self, model: str, seed: str) -> Files:
        dataset, needs = self._tasks()[1].training.dataset, list(self.plan.networks["classification"][model].needs)
        return self._pixels("classification", model, dataset) | {"split": self._split(dataset), "needs": needs}

    def train_classifiers(self, model: str, seed: str) -> Slice:
        training, network = self._tasks()[1].training, self.plan.networks["classification"][model]
        row = training.architectures[model]
        return {
            **network.settings,
            **self._target(),
            **row.model_dump(include={"frozen", "schedule"}),
            "model": model,
            "dataset": training.dataset,
            "losses": [(loss, row.losses[loss]) for loss in network.runs[int(seed)]],
            "search": training.search,
            "seed": int(seed),
        }

    def _classifier_input(self, model: str, *datasets: str, seeds: int | None = None) -> Files:
        network = self.plan.networks["classification"][model]
        return self._pixels("classification", model, *datasets) | {
            "split": [file for dataset in datasets for file in self._split(dataset)],
            "needs": list(network.needs),
            "trained": [self.at.classifiers.format(model=model, seed=seed) for seed in list(network.runs)[:seeds]],
        }

    def _classifier(self, model: str, *datasets: str, seeds: int | None = None) -> Slice:
        network = self.plan.networks["classification"][model]
        runs = list(network.runs.items())[:seeds]
        return {"model": model, "datasets": datasets, "runs": runs, **network.settings, **self._target()}

    def predict_input(self, model: str) -> Files:
        return self._classifier_input(model, *self.plan.audited["classification"])

    def predict(self, model: str) -> Slice:
        return self._classifier(model, *self.plan.audited["classification"]) | {"detector": self.study.detector}

    def predict_message(self, model: str) -> str:
        losses = next(iter(self.plan.networks["classification"][model].runs.values()), ["as given"])
        return f"Evaluating {model} ({', '.join(losses)}) on {', '.join(self.plan.audited['classification'])}"

    def explain_classifiers_input(self, model: str, dataset: str) -> Files:
        return self._classifier_input(model, dataset, seeds=1)

    def explain_classifiers(self, model: str, dataset: str) -> Slice:
        return self._classifier(model, dataset, seeds=1) | {"bands": self.study.bands}

    def attribute_input(self, model: str) -> Files:
        return self._classifier_input(model, self.plan.attributed()[model], seeds=1)

    def attribute(self, model: str) -> Slice:
        settings = self._classifier(model, self.plan.attributed()[model], seeds=1)
        drawn = self.plan.datasets[self.plan.attributed()[model]].reader == "synthetic"
        return settings | {"show_faces": self.study.show_faces or drawn, "seed": self.study.seed}

    # Measures

    def _measure_input(self, task: str, dataset: str, results: str) -> Files:
        networks = self.plan.networks[task]
        return {
            "faces": self.at.faces.format(dataset=dataset),
            "pairs": [self.at.pairs.format(dataset=dataset)] if task == "verification" else [],
            "groups": self.at.groups.format(task=task, dataset=dataset),
            "crops": [self.at.crops.format(dataset=dataset, crop=network.crop) for network in networks.values()],
            "results": [results.format(task=task, model=model, dataset=dataset) for model in networks],
        }

    def _measure(self, task: str, dataset: str) -> Slice:
        seeds = [(model, next(iter(network.runs), None)) for model, network in self.plan.networks[task].items()]
        return self.groups(task, dataset) | {"models": seeds, "statistics": self.study.statistics}

    def measure_verification_input(self, dataset: str) -> Files:
        return self._measure_input("verification", dataset, self.at.scores)

    def measure_verification(self, dataset: str) -> Slice:
        return self._measure("verification", dataset)

    def measure_classification_input(self, dataset: str) -> Files:
        return self._measure_input("classification", dataset, self.at.predictions) | {"split": self._split(dataset)}

    def measure_classification(self, dataset: str) -> Slice:
        training = self._tasks()[1].training
        return self._measure("classification", dataset) | {"seeds": training.seeds if training else ()}

    def measure_frequency_input(self, task: str, dataset: str) -> Files:
        return self._measure_input(task, dataset, self.at.importance)

    def measure_frequency(self, task: str, dataset: str) -> Slice:
        return self._measure(task, dataset) | {
            "statistics": self.study.statistics.model_dump(include={"resamples", "seed"})
        }

    def measure_scores_input(self, dataset: str) -> Files:
        return {"raw": self.plan.inputs[f"scores-{dataset}"].file}

    def measure_scores(self, dataset: str) -> Slice:
        return {"dataset": dataset, **self.study.scores[dataset].model_dump(), "statistics": self.study.statistics}
