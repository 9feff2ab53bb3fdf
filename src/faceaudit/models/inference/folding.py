"""Fold batch norms into the layers before them, in any network."""

from collections import Counter
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval, fuse_linear_bn_eval

from faceaudit.models.base import FaceModel, run_with_hook, with_layers
from faceaudit.models.inference.arrays import agree

_NORM_AFTER: dict[type[nn.Module], type[nn.Module]] = {nn.Conv2d: nn.BatchNorm2d, nn.Linear: nn.BatchNorm1d}


@torch.no_grad()
def fold_batch_norm(model: FaceModel, probe: Tensor) -> FaceModel:
    """Return a copy of `model`, which is in eval mode, without the batch norms that directly follow a layer.

    The pairs are found by running `probe` through the model. If folding them changes its output, as it does when
    a layer feeds something else as well, `model` itself is returned. The other weights are shared.
    """
    if not any(type(module) in _NORM_AFTER.values() for module in model.modules()):
        return model
    expected, pairs = _trace(model, probe)
    replacements: dict[nn.Module, nn.Module] = {}
    for layer, norm in pairs:
        if isinstance(layer, nn.Conv2d):
            replacements |= {layer: fuse_conv_bn_eval(layer, norm), norm: nn.Identity()}
        elif norm.affine:
            replacements |= {layer: fuse_linear_bn_eval(layer, norm), norm: nn.Identity()}
    folded = with_layers(model, replacements)
    return folded if agree(folded(probe), expected) else model


def _trace(model: nn.Module, probe: Tensor) -> tuple[Tensor, list[tuple[Any, Any]]]:
    """Return the output, and each layer with the norm that takes its output, where both run once."""
    calls: Counter[nn.Module] = Counter()
    pairs: list[tuple[nn.Module, nn.Module]] = []
    previous: tuple[nn.Module, Tensor] | None = None

    def record(module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        nonlocal previous
        calls[module] += 1
        if previous and inputs and inputs[0] is previous[1] and type(module) is _NORM_AFTER.get(type(previous[0])):
            flat = output.ndim == 2 or isinstance(module, nn.BatchNorm2d)
            if flat and module.running_mean is not None:
                pairs.append((previous[0], module))
        previous = module, output

    output = run_with_hook(model, probe, {*_NORM_AFTER, *_NORM_AFTER.values()}, record)
    return output, [(layer, norm) for layer, norm in pairs if calls[layer] == calls[norm] == 1]
