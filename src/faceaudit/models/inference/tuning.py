"""Optimise a torch model for inference: folded batch norm, memory layout, Winograd and compilation."""

import logging
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from faceaudit.files import atomic
from faceaudit.models.architectures.iresnet import IResNet
from faceaudit.models.base import FaceModel, autocast, run_with_hook, trying_size
from faceaudit.models.inference.arrays import Precision, Runner, agree, scaled_batch
from faceaudit.models.inference.folding import fold_batch_norm
from faceaudit.models.inference.winograd import suits_winograd, usually_faster, with_winograd

logger = logging.getLogger(__name__)

_GPU_BATCH = 512
_PASSES_FOR_WINOGRAD = 64
# The batches from which timing the forms is under a tenth of the job. On a CPU, Winograd's batches are far larger.
_BATCHES_TO_TIME = {"cpu": 600, "cuda": 100}
_CLEAR_GAIN = 1.05
# The work from which fused kernels win back the time that compiling takes: about 550,000 passes of iresnet34.
_FLOPS_TO_COMPILE = 5e15
_SMALLEST_COMPILED_BATCH = 16

_Form = Callable[[], tuple[Runner, int]]
"""Converts the weights in place, and returns their runner and its batch size at 112 px."""


def optimise(
    model: FaceModel, probe: Tensor, precision: Precision, passes: int, state: Path | None = None
) -> tuple[Runner, int]:
    """Return the fastest runner of a torch model that keeps its outputs on `probe`, and its batch size at 112 px.

    A long job times the forms in which the model can run, and keeps its choice in the folder `state`, since each form
    rounds differently. A short job takes the one that is usually fastest.
    """
    device = probe.device
    expected, flops = _count_flops(model, probe)
    batch_size = _GPU_BATCH if device.type == "cuda" else max(8, 2 * torch.get_num_threads())
    timed = passes >= _BATCHES_TO_TIME[device.type] * batch_size
    forms = _forms(fold_batch_norm(model, probe), probe, expected, precision, batch_size, passes, timed)
    name = next(iter(forms))
    record = state and state / f"form-{device.type}-{precision}.txt"
    if record and record.exists() and record.read_text() in forms:
        name = record.read_text()
    elif timed and len(forms) > 1:
        name = _fastest(forms, probe)
        if record:
            with atomic(record) as scratch:
                scratch.write_text(name)
    run, batch_size = forms[name]()
    return _compiled(run) if device.type == "cuda" and passes * flops > _FLOPS_TO_COMPILE else run, batch_size


def _forms(
    model: FaceModel, probe: Tensor, expected: Tensor, precision: Precision, batch_size: int, passes: int, timed: bool
) -> dict[str, _Form]:
    """Return the forms that give the expected rows, by name. The first is the one that is usually fastest."""
    device, last = probe.device, torch.channels_last

    def form(network: FaceModel, layout: torch.memory_format, size: int = batch_size) -> tuple[Runner, int]:
        return _runner(_convert_weights(network, layout, getattr(torch, precision)), device, precision, layout), size

    def add(name: str, build: _Form, *, first: bool) -> None:
        forms.insert(0 if first else len(forms), (name, build))

    forms: list[tuple[str, _Form]] = [("plain", partial(form, model, torch.contiguous_format))]
    # A network that reshapes with `view` cannot take channels-last activations.
    has_convolutions = any(isinstance(module, nn.Conv2d) for module in model.modules())
    if has_convolutions and _reproduces(expected, _convert_weights(model, last), probe):
        # On a GPU that layout is meant for the tensor cores, which float32 does not use.
        add("channels last", partial(form, model, last), first=(device.type, precision) != ("cuda", "float32"))
    usual = usually_faster(device) and passes >= _PASSES_FOR_WINOGRAD
    if precision == "float32" and (usual or timed) and any(map(suits_winograd, model.modules())):
        fast = with_winograd(model)
        fast, size = _chunk_early_layers(fast) if device.type == "cpu" else (fast, batch_size)
        if _reproduces(expected, fast, probe, tolerance=2e-5):
            add("Winograd", partial(form, fast, last, size), first=usual)
    return dict(forms)


def _fastest(forms: dict[str, _Form], probe: Tensor) -> str:
    """Return the name of the fastest form. The first stays unless another is clearly faster."""
    rates = {name: _images_a_second(*form(), probe) for name, form in forms.items()}
    logger.info("Images a second: %s", ", ".join(f"{name} {rate:,.0f}" for name, rate in rates.items()))
    rates[next(iter(rates))] *= _CLEAR_GAIN
    return max(rates, key=rates.__getitem__)


def _images_a_second(run: Runner, batch_size: int, probe: Tensor) -> float:
    """Return the rate in the fastest of three batches, or zero if they do not fit into memory."""
    pixels, seconds = probe[:1].repeat(scaled_batch(batch_size, probe.shape[2:]), 1, 1, 1), []
    try:
        for _ in range(3):
            start = time.perf_counter()
            run(pixels).cpu()
            seconds.append(time.perf_counter() - start)
    except torch.OutOfMemoryError:
        return 0
    return len(pixels) / min(seconds)


def _chunk_early_layers(model: FaceModel) -> tuple[FaceModel, int]:
    """Return `model`, changed so that an iresnet's early layers take smaller batches, and its batch size.

    Deep layers need many images to amortise reading their Winograd kernels, and the early ones need few.
    """
    threads = min(torch.get_num_threads(), 4)
    if not isinstance(net := model.network, IResNet):
        return model, 8 * threads
    net.layer1 = _Chunked(8 * threads, _Chunked(threads, net.conv1, net.bn1, net.prelu, net.layer1), net.layer2)
    for name in ("conv1", "bn1", "prelu", "layer2"):
        net.set_submodule(name, nn.Identity())
    return model, 32 * threads


class _Chunked(nn.Sequential):
    """Layers that take a few images at a time, so that their large activations stay in the cache."""

    def __init__(self, images: int, *layers: nn.Module) -> None:
        super().__init__(*layers)
        self.images = images

    def forward(self, input: Tensor) -> Tensor:
        return torch.cat(list(map(super().forward, input.split(self.images))))


def _count_flops(model: FaceModel, probe: Tensor) -> tuple[Tensor, float]:
    """Return the model's output and its operations per image, counting dense layers and convolutions."""
    flops = 0

    def count(layer: Any, inputs: Any, output: Tensor) -> None:
        nonlocal flops
        flops += 2 * output.numel() * layer.weight[0].numel()

    with trying_size(model.preprocessing.seen):
        return run_with_hook(model, probe, (nn.Conv2d, nn.Linear), count), flops / len(probe)


def _reproduces(expected: Tensor, model: nn.Module, probe: Tensor, tolerance: float = 1e-3) -> bool:
    """Return whether `model` runs on a channels-last `probe` and gives the expected rows."""
    try:
        return agree(model(probe.contiguous(memory_format=torch.channels_last)), expected, tolerance)
    except (RuntimeError, AttributeError):
        return False


def _convert_weights(model: FaceModel, layout: torch.memory_format, dtype: torch.dtype = torch.float32) -> FaceModel:
    """Convert the weights in place, so that autocast need not do so in every pass, and return `model`."""
    for module in model.modules():
        if type(module) in (nn.Conv2d, nn.Linear, nn.PReLU):
            module.to(dtype, memory_format=layout)  # type: ignore[call-overload]
    return model


def _runner(model: FaceModel, device: torch.device, precision: Precision, layout: torch.memory_format) -> Runner:
    def run(pixels: Tensor) -> Tensor:
        with autocast(device, precision):
            return model(pixels.contiguous(memory_format=layout)).float()

    return run


def _compiled(eager: Runner) -> Runner:
    """Return `eager` compiled once for all batch sizes. Without a working compiler, it runs uncompiled."""
    import torch._dynamo

    compiled: Runner = torch.compile(eager)

    def run(pixels: Tensor) -> Tensor:
        nonlocal compiled
        if len(pixels) < _SMALLEST_COMPILED_BATCH:
            return eager(pixels)
        pixels = pixels.to(torch.float32, memory_format=torch.channels_last, copy=True)  # One graph for all inputs.
        torch._dynamo.maybe_mark_dynamic(pixels, 0)
        try:
            return compiled(pixels)
        except torch._dynamo.exc.TorchDynamoException as error:
            logger.warning("torch.compile failed, so the model runs uncompiled: %s", str(error).splitlines()[0])
            compiled = eager
            return eager(pixels)

    return run
