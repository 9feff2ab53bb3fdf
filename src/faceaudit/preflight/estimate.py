"""Work out a run's hours and disk space from the sizes of its data sets and the speeds of its networks."""

import shutil
from collections.abc import Iterator, Mapping
from math import prod
from pathlib import Path
from typing import NamedTuple

from faceaudit.audits.corruptions import CorruptionsAudit
from faceaudit.data.images.framing import sides
from faceaudit.explain.conditions import CONDITIONS
from faceaudit.plan.models import Network
from faceaudit.plan.plan import ON_FACES, Plan
from faceaudit.preflight.findings import Finding
from faceaudit.preflight.inputs import Size


class Speed(NamedTuple):
    """What the trial of a network showed.

    Attributes:
        inference, training: Images a second.
        views: The passes that explain one face.
        width: The values in its output for one face.
        weight_bytes: Of the weights that training changes.
        peak_bytes: Of the GPU's memory.
    """

    inference: float
    training: float | None
    views: int
    width: int
    weight_bytes: int
    peak_bytes: int | None

    def describe(self) -> str:
        """Return the speeds and the memory in words."""
        training = f", trains on {self.training:,.0f}" if self.training else ""
        memory = f", in {self.peak_bytes / 1e9:.1f} GB" if self.peak_bytes else ""
        return f"runs on {self.inference:,.0f} images a second{training}{memory}"


def estimate(plan: Plan, sizes: Mapping[str, Size], speeds: Mapping[str, Speed]) -> Iterator[Finding]:
    """Yield the time and the disk space of a run from nothing, as far as it was measured. `speeds` is by TASK/NAME."""
    faces = {name: sizes[name].faces if name in sizes else 0 for name in plan.datasets}
    sizes_of = {net.crop: net.spec.preprocessing.size for named in plan.networks.values() for net in named.values()}
    space = sum(faces[dataset] * 3 * prod(sides(sizes_of[crop])) for dataset, crop in plan.stores() if crop in sizes_of)
    trainings, inference = [], 0.0
    networks = [(task, network) for task, named in plan.networks.items() for network in named.values()]
    for task, network in networks:
        if speed := speeds.get(f"{task}/{network.name}"):
            trainings += _trainings(plan, task, network, speed, faces)
            inference += _passes(plan, task, network, speed, faces) / speed.inference
            space += speed.weight_bytes * len(network.members()) * bool(network.runs)
            if task == "verification":  # a face's embedding and its mirror image's, in float32
                space += 8 * speed.width * sum(faces[name] for name in _audited(plan, task, network))

    whole = len(speeds) == len(networks) and dict(plan.stores()).keys() <= sizes.keys()
    short = "" if whole else "; what was not checked above comes on top"
    longest = f" in {len(trainings)} jobs, the longest {_duration(max(trainings))}" if trainings else ""
    text = f"training {_duration(sum(trainings))}{longest}; inference {_duration(inference)}{short}"
    yield Finding("ok" if whole else "note", "time", text if inference else "unknown until the data can be read")

    output = plan.layout.output.resolve()
    free = shutil.disk_usage(next(filter(Path.exists, (output, *output.parents)))).free
    cut = sum(store.stat().st_size for store in plan.layout.work.glob("crops/*/*.npy"))
    text = f"{space / 1e9:,.2f} GB of crops, weights and embeddings, with {free / 1e9:,.0f} GB free{short}"
    yield Finding("FAIL" if space - cut > free else "ok" if whole else "note", "disk", text)


def _audited(plan: Plan, task: str, network: Network) -> list[str]:
    return list(
        {
            dataset: None
            for use, dataset in plan.audited_sets(*ON_FACES)
            if ON_FACES[use] == task and network.name in plan.networks_on(use, dataset)
        }
    )


def _trainings(plan: Plan, task: str, network: Network, speed: Speed, faces: Mapping[str, int]) -> list[float]:
    """Return the seconds of each of a network's training jobs. One that leaves out a group counts as a whole one."""
    if not speed.training:
        return []
    count = faces[plan.training_set(task) or ""]
    if task == "verification":
        return [plan.verifier_training.schedule.epochs * count / speed.training] * len(network.runs)
    training = plan.classifier_training
    row, search = training.architectures[network.name], training.search
    images = (row.schedule.epochs + search.trials * search.epochs) * count * training.split.fractions[0]
    encoding = count / speed.inference if row.frozen else 0
    return [encoding + len(losses) * images / speed.training for losses in network.runs.values()]


def _passes(plan: Plan, task: str, network: Network, speed: Speed, faces: Mapping[str, int]) -> float:
    """Return how many images go through a network, or through those of a grid's row, in its audits."""
    trained = task == "classification" and bool(network.runs)
    shared = trained and plan.classifier_training.architectures[network.name].frozen
    models, explained_models = (1, 1) if shared else (len(network.members()), len(network.members(1)))
    passes = 0.0
    for dataset in _audited(plan, task, network):
        split = task == "classification" and dataset == plan.training_set(task)
        count = faces[dataset] * (plan.classifier_training.split.fractions[2] if split else 1)
        passes += count * (2 if task == "verification" else models)
        if any("importance" in audit.needs for audit in plan.study.audits(task, dataset)):
            pairs = getattr(getattr(plan.study, task), "explained_pairs", None)
            passes += (min(count, 2 * pairs) if pairs else count) * speed.views * explained_models
        for audit in plan.study.audits(task, dataset):
            passes += min(count, audit.probes) * len(CONDITIONS) if isinstance(audit, CorruptionsAudit) else 0
    return passes


def _duration(seconds: float) -> str:
    return f"{seconds / 3600:,.1f} h" if seconds >= 3600 else f"{seconds / 60:.1f} min"
