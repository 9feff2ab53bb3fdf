"""Time the training of each kind of model against plain eager float32 code with a JPEG DataLoader.

Both sides start from the same weights and take the same batches. Data loading is timed; warm-up steps, and on a GPU
the compiling in them, are not, since a real job takes tens of thousands of steps.
"""

import copy
import itertools
import tempfile
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import harmonic_mean, mean

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.frozen_training import instructblip
from benchmarks.harness import Comparison, timed
from benchmarks.plain_training import SEED, ElasticArcFace, Images, plain_copy, plain_steps, write_images
from faceaudit.models.catalogue import resolve
from faceaudit.models.inference.allocator import keeping_freed_memory
from faceaudit.models.load import build_classifier, load_model
from faceaudit.models.spec import ModelSpec
from faceaudit.training import distributed
from faceaudit.training.batches import Examples
from faceaudit.training.learner import Learner
from faceaudit.training.loop import step_seed
from faceaudit.training.losses import ClassifierLoss, Criterion, MarginLoss, random_centres
from faceaudit.training.settings import LossWeights, Margin, Schedule

BASELINE = "eager float32 with a JPEG DataLoader"
PEOPLE = 28_000
COMPARED_STEPS = 3
LEVI_HASSNER_RUNS = [
    ({}, LossWeights()),
    ({"residual": True}, LossWeights(triplet=1)),
    ({"extra": True}, LossWeights(arcface=1)),
    ({"extra": True, "residual": True, "alpha": 0.3}, LossWeights(triplet=0.7, arcface=0.1)),
]


@dataclass(frozen=True)
class Size:
    batch: int
    warm_up: int
    steps: int

    @property
    def images(self) -> int:
        return self.batch * (self.warm_up + self.steps)

    def __str__(self) -> str:
        return f"{self.steps} timed step{'s' * (self.steps > 1)} at batch {self.batch}"

    def schedule(self, optimizer: str, rate: float) -> Schedule:
        return Schedule(optimizer=optimizer, learning_rate=rate, epochs=1, batch_size=self.batch, compile=True)


SIZES = {
    "cpu": {"iresnet34": Size(128, 1, 2), "lbfc": Size(64, 2, 6), "vit_face": Size(16, 2, 2)},
    "cuda": {"iresnet34": Size(128, 8, 60), "lbfc": Size(64, 8, 80), "vit_face": Size(64, 8, 30)},
}


@dataclass(frozen=True)
class Run:
    """Images per second, the loss of each step, and how far each weight moved."""

    rate: float
    losses: np.ndarray
    change: Tensor


Pairs = list[tuple[Run, Run]]
"""Ours, and the baseline's."""


def run(device: str) -> Iterator[Comparison]:
    chosen = distributed.join(device)
    sizes = SIZES[chosen.type]
    with tempfile.TemporaryDirectory() as folder:
        yield from iresnet34(Path(folder) / "iresnet34", sizes["iresnet34"], chosen)
        yield levi_hassner(Path(folder) / "lbfc", sizes["lbfc"], chosen)
        yield vit_face(Path(folder) / "vit_face", sizes["vit_face"], chosen)
        yield instructblip(Path(folder) / "instructblip", chosen)


def iresnet34(folder: Path, size: Size, device: torch.device) -> Iterator[Comparison]:
    images, schedule = write_images(folder, size.images, 112, PEOPLE), size.schedule("sgd", 0.1)
    torch.manual_seed(SEED)
    start, centres = load_model(resolve("iresnet34")), random_centres(PEOPLE, 512, SEED)

    def theirs(autocast: bool) -> Run:
        network, criterion = plain_copy(start), ElasticArcFace(centres.clone())
        return measure(plain_steps(network, criterion, images, schedule, device, autocast=autocast), network, size)

    baselines = {BASELINE: theirs(autocast=False)}
    if device.type == "cuda":
        baselines["eager bfloat16 autocast with a JPEG DataLoader"] = theirs(autocast=True)
    flops = training_flops(start, 112) + 3 * 2 * centres.numel()
    ours = measure(our_steps(start, MarginLoss(centres, Margin()), images, schedule, device), start, size)
    for name, baseline in baselines.items():
        work = f"Training iresnet34, 28,000 classes ({size})"
        yield replace(compare(work, [(ours, baseline)], flops, device), baseline=name)


def levi_hassner(folder: Path, size: Size, device: torch.device) -> Comparison:
    images, schedule = write_images(folder, size.images, 227, 2), size.schedule("sgd", 2e-3)
    specs = [resolve("lbfc", options=options) for options, _ in LEVI_HASSNER_RUNS]
    runs = [
        classifier_runs(spec, weights, images, schedule, size, device)
        for spec, (_, weights) in zip(specs, LEVI_HASSNER_RUNS, strict=True)
    ]
    flops = mean(training_flops(plain_copy(load_model(spec)), 227) for spec in specs)
    return compare(f"Training the Levi-Hassner grid (4 of its 24 runs, each {size})", runs, flops, device)


def vit_face(folder: Path, size: Size, device: torch.device) -> Comparison:
    images, schedule = write_images(folder, size.images, 112, 2), size.schedule("adamw", 3e-5)
    weights = LossWeights(triplet=0.9, arcface=0.4, cosface=1)
    spec = resolve("vit_face", options={"pool": "mean"})
    runs = classifier_runs(spec, weights, images, schedule, size, device)
    return compare(f"Fine-tuning ViT-Face ({size})", [runs], training_flops(load_model(spec), 112), device)


def classifier_runs(
    spec: ModelSpec, weights: LossWeights, images: Images, schedule: Schedule, size: Size, device: torch.device
) -> tuple[Run, Run]:
    """Return our run and the baseline's, for one classifier."""
    torch.manual_seed(SEED)
    model = build_classifier(spec, ["even", "odd"], frozen=False)
    network, criterion = nn.Sequential(model.encoder, model.neck), ClassifierLoss(model.head, weights, SEED)
    plain = plain_copy(network)
    theirs = measure(plain_steps(plain, copy.deepcopy(criterion), images, schedule, device), plain, size)
    return measure(our_steps(network, criterion, images, schedule, device), network, size), theirs


def our_steps(
    network: nn.Module, criterion: Criterion, images: Images, schedule: Schedule, device: torch.device
) -> Generator[Tensor, None, None]:
    """Yield the loss of each of faceaudit's training steps, taking a step only when asked."""
    rows = np.arange(len(images.paths))
    examples = Examples(images.crops, rows, images.labels, rows < 0, device)
    learner = Learner(network, criterion, examples, schedule, static=True)

    with keeping_freed_memory(device):
        for step, batch in enumerate(examples.epoch(SEED, 0, schedule.batch_size)):
            learner.loss_sum.zero_()
            learner.step(batch, schedule.learning_rate, step_seed(SEED, step))
            yield learner.loss_sum.clone()


def measure(epoch: Generator[Tensor, None, None], network: nn.Module, size: Size) -> Run:
    def weights() -> Tensor:
        return torch.cat([weight.detach().flatten() for weight in network.parameters()]).cpu()

    def take(steps: int) -> list[float]:
        return [loss.item() for loss in list(itertools.islice(epoch, steps))]

    with closing(epoch):
        before, first_losses = weights(), take(size.warm_up)
        losses, seconds = timed(lambda: take(size.steps))
    return Run(size.batch * size.steps / seconds, np.array(first_losses + losses), weights() - before)


def compare(work: str, runs: Pairs, flops: float, device: torch.device) -> Comparison:
    """Return the comparison. Weight changes must agree only on a CPU, where both sides draw the same dropout masks."""
    apart = max(np.abs(ours.losses / theirs.losses - 1)[:COMPARED_STEPS].max() for ours, theirs in runs)
    cosine = min(F.cosine_similarity(ours.change.double(), theirs.change.double(), 0).item() for ours, theirs in runs)
    return Comparison(
        work=work,
        baseline=BASELINE,
        unit="images",
        ours=harmonic_mean(ours.rate for ours, _ in runs),
        theirs=harmonic_mean(theirs.rate for _, theirs in runs),
        agreement=f"first steps' losses within {apart:.2%}; cosine between the weights' changes {cosine:.4f}",
        agrees=bool(apart < 0.05 and cosine > 0.8 if device.type == "cpu" else apart < 0.25),
        flops=flops,
    )


def training_flops(network: nn.Module, size: int) -> float:
    """Return the operations per image of a step, counting the backward pass as two forward passes."""
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        network(torch.zeros(1, 3, size, size))
    return 3 * counter.get_total_flops()
