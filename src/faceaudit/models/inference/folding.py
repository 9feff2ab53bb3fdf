"""Folding batch norm into the layer before it, in any network."""

import copy
from collections import Counter

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval, fuse_linear_bn_eval

from faceaudit.models.base import FaceModel, agree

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
    folded = copy.deepcopy(model, {id(weight): weight for weight in model.parameters()})
    for layer_name, norm_name in pairs:
        layer, norm = folded.get_submodule(layer_name), folded.get_submodule(norm_name)
        if isinstance(layer, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
            folded.set_submodule(layer_name, fuse_conv_bn_eval(layer, norm))
        elif isinstance(layer, nn.Linear) and isinstance(norm, nn.BatchNorm1d) and norm.affine:
            folded.set_submodule(layer_name, fuse_linear_bn_eval(layer, norm))
        else:
            continue
        folded.set_submodule(norm_name, nn.Identity())
    return folded if agree(folded(probe), expected) else model


def _trace(model: nn.Module, probe: Tensor) -> tuple[Tensor, list[tuple[str, str]]]:
    """Return the output, and the names of each layer and the norm that takes its output, where both run once."""
    names = {module: name for name, module in model.named_modules()}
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

    kinds = {*_NORM_AFTER, *_NORM_AFTER.values()}
    hooks = [module.register_forward_hook(record) for module in names if type(module) in kinds]
    output = model(probe)
    for hook in hooks:
        hook.remove()
    return output, [(names[layer], names[norm]) for layer, norm in pairs if calls[layer] == calls[norm] == 1]
