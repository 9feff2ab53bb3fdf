"""Take a few steps of each of a study's networks on noise, and time them."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from faceaudit.data.images.framing import sides
from faceaudit.explain.masks import band_masks
from faceaudit.models.base import probe_images, without_tf32
from faceaudit.models.classifier import Classifier
from faceaudit.models.ensemble import Ensemble
from faceaudit.models.entry import class_positions, own_classes
from faceaudit.models.given import load_given
from faceaudit.models.inference.arrays import Runner
from faceaudit.models.inference.runtime import prepare
from faceaudit.models.load import build_classifier, load_model
from faceaudit.plan.models import Network
from faceaudit.plan.plan import Plan
from faceaudit.preflight.estimate import Speed
from faceaudit.preflight.inputs import Size
from faceaudit.training.batches import RESIDENT_SHARE, Examples
from faceaudit.training.learner import Learner, is_static
from faceaudit.training.losses import ClassifierLoss, Criterion, MarginLoss, random_centres
from faceaudit.training.settings import Schedule

_SECONDS = 0.3
_LONG_ENOUGH = 5  # seconds of a first pass on a CPU, beside which its set-up is nothing


def try_network(plan: Plan, task: str, network: Network, device: torch.device, size: Size, gpus: int) -> Speed:
    """Return a network's speeds, or raise what its job would. It trains at its batch size, without compiling.

    Args:
        size: Of its training set.
        gpus: How many share a verifier's batch.
    """
    sys.path.insert(0, str(Path(network.entry.folder).resolve()))
    if device.type == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats(device)
    side, classes, frozen = sides(network.spec.preprocessing.size), plan.target(task).get("classes"), False
    model: Any
    if network.runs and classes:
        row = plan.classifier_training.architectures[network.name]
        frozen = row.frozen
        model = build_classifier(network.spec, classes, frozen=frozen)
        run = Ensemble([model], device).runner()
    elif classes:
        class_positions(own_classes(network.entry, network.spec), classes, network.name)
        ensemble = Ensemble.given(network.spec, classes, device)
        model, run = ensemble.members[0], ensemble.runner()
    else:
        model = load_model(network.spec) if network.runs or task == "age" else load_given(network.spec)
        run = prepare(model, device)

    (inference, width), training = _infer(run, side, device), None

    loss: Criterion
    if isinstance(model, Classifier):
        loss = ClassifierLoss(model.head, list(row.losses.values())[-1], 0)
        trained = model.neck if frozen else nn.Sequential(model.encoder, model.neck)
        example = np.zeros(model.encoder.count_features(), np.float32) if frozen else np.zeros((*side, 3), "u1")
        training = _train(trained, loss, row.schedule, example, size, device, frozen or is_static(network.spec))
    elif network.runs:
        recipe = plan.verifier_training
        loss = MarginLoss(random_centres(max(size.people, 2), width, 0), recipe.loss)
        share = recipe.schedule.model_copy(update={"batch_size": max(2, recipe.schedule.batch_size // gpus)})
        example = np.zeros((*side, 3), np.uint8)
        training = gpus * _train(model, loss, share, example, size, device, is_static(network.spec))
    weights = model.parameters() if isinstance(model, nn.Module) else ()
    return Speed(
        inference=inference,
        training=training,
        views=1 + len(band_masks(side, plan.study.bands)),
        width=width,
        weight_bytes=sum(weight.nbytes for weight in weights if weight.requires_grad),
        peak_bytes=torch.cuda.max_memory_allocated(device) if device.type == "cuda" else None,
    )


@torch.no_grad()
def _infer(run: Runner, side: tuple[int, int], device: torch.device) -> tuple[float, int]:
    """Return the images a second in float32, and the length of an output."""
    pixels = probe_images(side, 128 if device.type == "cuda" else 8).to(device)
    return _rate(lambda: run(pixels).cpu(), len(pixels), device), run(pixels[:1]).shape[-1]


@without_tf32()
def _train(
    network: nn.Module,
    loss: Criterion,
    schedule: Schedule,
    example: np.ndarray,
    size: Size,
    device: torch.device,
    static: bool,
) -> float:
    """Return the examples a second of a training step, beside the room that the training set would take on a GPU."""
    held = size.faces * example.nbytes
    fits = device.type == "cuda" and held < RESIDENT_SHARE * torch.cuda.mem_get_info(device)[0]
    _room = torch.empty(held if fits else 0, dtype=torch.uint8, device=device)
    rows = np.arange(schedule.batch_size)
    store = np.random.default_rng(0).integers(0, 256, (len(rows), *example.shape)).astype(example.dtype)
    examples = Examples(store, rows, rows % 2, rows < 0, device)
    learner = Learner(network, loss, examples, schedule.model_copy(update={"compile": False}), static=static)
    batch = next(examples.epoch(0, 0, len(rows)))

    def step() -> float:
        learner.step(batch, 0.0, 0)
        return learner.loss_sum.item()

    return _rate(step, len(rows), device)


def _rate(work: Callable[[], object], images: int, device: torch.device) -> float:
    """Return the images a second of `work`, which waits for the device. A first call warms it up."""
    start = time.perf_counter()
    work()
    if device.type == "cpu" and (seconds := time.perf_counter() - start) > _LONG_ENOUGH:
        return images / seconds
    start, calls = time.perf_counter(), 0
    while (seconds := time.perf_counter() - start) < _SECONDS or not calls:
        work()
        calls += 1
    return calls * images / seconds
