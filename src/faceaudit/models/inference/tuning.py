"""Optimise a torch model for inference: folded batch norm, memory layout, Winograd and compilation."""

import logging
from typing import Any

import torch
from torch import Tensor, nn

from faceaudit.models.architectures.iresnet import IResNet
from faceaudit.models.base import FaceModel, Precision, Runner, agree, autocast, run_with_hook, trying_size
from faceaudit.models.inference.folding import fold_batch_norm
from faceaudit.models.inference.winograd import suits_winograd, with_winograd

logger = logging.getLogger(__name__)

_GPU_BATCH = 512
_PASSES_FOR_WINOGRAD = 64
# The work from which fused kernels win back the time that compiling takes: about 550,000 passes of iresnet34.
_FLOPS_TO_COMPILE = 5e15
_SMALLEST_COMPILED_BATCH = 16


def optimise(model: FaceModel, probe: Tensor, precision: Precision, passes: int) -> tuple[Runner, int]:
    """Return the fastest runner of a torch model that keeps its outputs on `probe`, and its batch size at 112 px."""
    device = probe.device
    expected, flops = _count_flops(model, probe)
    model = fold_batch_norm(model, probe)
    last, work = torch.channels_last, passes * flops

    on_cpu = (device.type, precision) == ("cpu", "float32")
    if on_cpu and passes >= _PASSES_FOR_WINOGRAD and any(map(suits_winograd, model.modules())):
        fast, batch_size = _chunk_early_layers(_convert_weights(with_winograd(model), last))
        if _reproduces(expected, fast, probe, tolerance=2e-5):
            return _runner(fast, device, precision, last), batch_size

    # A network that reshapes with `view` cannot take channels-last activations.
    has_convolutions = any(isinstance(module, nn.Conv2d) for module in model.modules())
    takes_last = has_convolutions and _reproduces(expected, _convert_weights(model, last), probe)
    layout = last if takes_last else torch.contiguous_format
    run = _runner(_convert_weights(model, layout, getattr(torch, precision)), device, precision, layout)
    if device.type == "cuda" and work > _FLOPS_TO_COMPILE:
        run = _compiled(run)
    return run, _GPU_BATCH if device.type == "cuda" else max(8, 2 * torch.get_num_threads())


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
