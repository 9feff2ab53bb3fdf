"""Time the training of each kind of model against plain eager code with a JPEG DataLoader.

The baselines run in float32 and, where the device has 16 bits, under autocast. All sides start from the same weights
and take the same batches. Data loading is timed. Our warm-up, with any compiling in it, is given apart, since a real
job takes tens of thousands of steps.
"""

import copy
import itertools
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from statistics import harmonic_mean, mean

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.harness import Comparison, timed
from benchmarks.plain_training import SEED, ElasticArcFace, Images, generated_images, plain_copy, plain_steps
from faceaudit.models.catalogue import resolve
from faceaudit.models.inference.allocator import keeping_freed_memory
from faceaudit.models.inference.runtime import half_precision
from faceaudit.models.load import build_classifier, load_model
from faceaudit.models.spec import ModelSpec
from faceaudit.training.batches import Examples
from faceaudit.training.learner import Learner
from faceaudit.training.loop import step_seed
from faceaudit.training.losses import ClassifierLoss, Criterion, MarginLoss, random_centres
from faceaudit.training.settings import LossWeights, Margin, Schedule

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
    "cuda": {"iresnet34": Size(128, 8, 60), "lbfc": Size(64, 8, 120), "vit_face": Size(64, 8, 30)},
}


@dataclass(frozen=True)
class Run:
    """Images per second, the seconds of the warm-up, the loss of each step, and how far each weight moved."""

    rate: float
    warm_up: float
    losses: np.ndarray
    change: Tensor


def iresnet34(device: torch.device) -> Iterator[Comparison]:
    size = SIZES[device.type]["iresnet34"]
    torch.manual_seed(SEED)
    network, centres = load_model(resolve("iresnet34")), random_centres(PEOPLE, 512, SEED)
    flops = training_flops(network, 112) + 3 * 2 * centres.numel()
    losses = MarginLoss(centres, Margin()), ElasticArcFace(centres.clone())
    with generated_images(size.images, 112, PEOPLE) as images:
        runs = all_sides(network, *losses, images, size.schedule("sgd", 0.1), size, device)
    yield from compare(f"Training iresnet34, 28,000 classes ({size})", [runs], flops, device)


def levi_hassner(device: torch.device) -> Iterator[Comparison]:
    size = SIZES[device.type]["lbfc"]
    specs = [resolve("lbfc", options=options) for options, _ in LEVI_HASSNER_RUNS]
    with generated_images(size.images, 227, 2) as images:
        runs = [
            classifier_runs(spec, weights, images, size.schedule("sgd", 2e-3), size, device)
            for spec, (_, weights) in zip(specs, LEVI_HASSNER_RUNS, strict=True)
        ]
    flops = mean(training_flops(plain_copy(load_model(spec)), 227) for spec in specs)
    yield from compare(f"Training the Levi-Hassner grid (4 of its 24 runs, each {size})", runs, flops, device)


def vit_face(device: torch.device) -> Iterator[Comparison]:
    size, spec = SIZES[device.type]["vit_face"], resolve("vit_face", options={"pool": "mean"})
    weights = LossWeights(triplet=0.9, arcface=0.4, cosface=1)
    with generated_images(size.images, 112, 2) as images:
        runs = classifier_runs(spec, weights, images, size.schedule("adamw", 3e-5), size, device)
    yield from compare(f"Fine-tuning ViT-Face ({size})", [runs], training_flops(load_model(spec), 112), device)


def classifier_runs(
    spec: ModelSpec, weights: LossWeights, images: Images, schedule: Schedule, size: Size, device: torch.device
) -> dict[str, Run]:
    """Return each side's run of one classifier."""
    torch.manual_seed(SEED)
    model = build_classifier(spec, ["even", "odd"], frozen=False)
    network, criterion = nn.Sequential(model.encoder, model.neck), ClassifierLoss(model.head, weights, SEED)
    return all_sides(network, criterion, criterion, images, schedule, size, device)


def all_sides(
    network: nn.Module,
    criterion: Criterion,
    plain_criterion: nn.Module,
    images: Images,
    schedule: Schedule,
    size: Size,
    device: torch.device,
) -> dict[str, Run]:
    """Return the baselines' runs by their names, and then ours."""
    runs = {}
    for name in ["eager float32", "eager bfloat16 autocast"][: 1 + bool(half_precision(device))]:
        plain, loss = plain_copy(network), copy.deepcopy(plain_criterion)
        runs[name] = measure(plain_steps(plain, loss, images, schedule, device, autocast="auto" in name), plain, size)
    return runs | {"ours": measure(our_steps(network, criterion, images, schedule, device), network, size)}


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
        before = weights()
        first_losses, warm_up = timed(lambda: take(size.warm_up))
        losses, seconds = timed(lambda: take(size.steps))
    return Run(size.batch * size.steps / seconds, warm_up, np.array(first_losses + losses), weights() - before)


def compare(work: str, runs: list[dict[str, Run]], flops: float, device: torch.device) -> Iterator[Comparison]:
    """Yield a comparison with each baseline. Weight changes must agree only on a CPU, where dropout is the same."""
    warm_up = mean(sides["ours"].warm_up for sides in runs)
    for name in list(runs[0])[:-1]:
        both = [(sides["ours"], sides[name]) for sides in runs]
        apart = max(np.abs(ours.losses / theirs.losses - 1)[:COMPARED_STEPS].max() for ours, theirs in both)
        cosine = min(F.cosine_similarity(a.change.double(), b.change.double(), 0).item() for a, b in both)
        yield Comparison(
            work=f"{work}, after a warm-up of {warm_up:.0f} s",
            baseline=name,
            unit="images",
            ours=harmonic_mean(ours.rate for ours, _ in both),
            theirs=harmonic_mean(theirs.rate for _, theirs in both),
            agreement=f"first steps' losses within {apart:.2%}; cosine between the weights' changes {cosine:.4f}",
            agrees=bool(apart < 0.05 and cosine > 0.8 if device.type == "cpu" else apart < 0.25),
            flops=flops,
        )


def training_flops(network: nn.Module, size: int) -> float:
    """Return the operations per image of a step, counting the backward pass as two forward passes."""
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        network(torch.zeros(1, 3, size, size))
    return 3 * counter.get_total_flops()
