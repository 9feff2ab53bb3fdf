"""Choose one of a network's outputs, or a slice of one. Imports torch only for a network of torch."""

from __future__ import annotations

import logging
import re
from collections.abc import Container, Mapping
from math import prod
from typing import TYPE_CHECKING

from faceaudit.data.images.framing import Size
from faceaudit.errors import UserError
from faceaudit.models.inference.compiled import CompiledNetwork
from faceaudit.models.spec import ModelSpec

if TYPE_CHECKING:
    from torch import nn

logger = logging.getLogger(__name__)

type AnyNetwork = nn.Module | CompiledNetwork
Shapes = Mapping[str, tuple[int, ...]]


def output_shapes(network: AnyNetwork, size: Size) -> Shapes:
    """Return the shape of each of a network's outputs for one image. The network is put in eval mode."""
    if isinstance(network, CompiledNetwork):
        return network.output_shapes()
    from faceaudit.models.base import module_shapes

    return module_shapes(network, size)


def as_specified(network: AnyNetwork, spec: ModelSpec) -> AnyNetwork:
    """Return the network with the output that `spec` names, unless it cannot take the scaling of `spec`."""
    scaling = spec.preprocessing
    if getattr(network, "takes_bytes", False) and (scaling.mean, scaling.std) != ((0,) * 3, (1,) * 3):
        raise UserError(f"{spec.weights} takes uint8 pixels and scales them itself; use --mean 0 --std 1")
    return network if spec.output is None else select(network, scaling.seen, spec.output)


def select(network: AnyNetwork, size: Size, output: str) -> AnyNetwork:
    """Return the network with only the output that `NAME`, `N` or either with `:START:STOP` stands for."""
    shapes = output_shapes(network, size)
    which, columns = output, slice(None)
    if output not in shapes and (match := re.fullmatch(r"(.+):(-?\d+)?:(-?\d+)?", output)):
        which, columns = match[1], slice(*(int(bound) if bound else None for bound in match.group(2, 3)))
    names = {str(number): name for number, name in enumerate(shapes)} | {name: name for name in shapes}
    if which not in names or not range(prod(shapes[names[which]]))[columns]:
        hint = " In a .yaml file, put a slice in quotes." * (output.isdigit() and int(output) >= 60**2)
        raise UserError(f"The model has no output '{output}'. {listed(shapes)}{hint}")
    return _keep(network, names[which], columns)


def select_fitting(network: AnyNetwork, size: Size, widths: Container[int]) -> AnyNetwork:
    """Return the network with only its output that is a vector of one of these widths. A lone output is kept."""
    if isinstance(network, CompiledNetwork) and network.output_count == 1:
        return network
    shapes = output_shapes(network, size)
    if len(shapes) == 1:
        return network
    fitting = [name for name, shape in shapes.items() if is_vector(shape) and prod(shape) in widths]
    if fitting[:1] == list(shapes)[:1] and prod(shapes[fitting[0]]) > 1:  # A single value after it is a norm or an age.
        fitting = [name for name in fitting if prod(shapes[name]) > 1]
    if len(fitting) != 1:
        raise UserError(f"{'Several' if fitting else 'None'} of the model's outputs could be meant. {listed(shapes)}")
    logger.warning("Of the model's %d outputs, only '%s' has a fitting shape, so it is used", len(shapes), fitting[0])
    return _keep(network, fitting[0], slice(None))


def is_vector(shape: tuple[int, ...]) -> bool:
    """Return whether at most one axis of a shape is longer than 1."""
    return prod(shape) == max(shape, default=1)


def listed(shapes: Shapes) -> str:
    """Return sentences that list a network's outputs, and say how to choose one."""
    outputs = ", ".join(
        f"{number}{f' or {name}' * (name != str(number))} ({'x'.join(map(str, shape)) or 1})"
        for number, (name, shape) in enumerate(shapes.items())
    )
    return f"Its outputs are {outputs}. Choose with --output NAME or N, or N:START:STOP for a slice."


def _keep(network: AnyNetwork, name: str, columns: slice) -> AnyNetwork:
    if isinstance(network, CompiledNetwork):
        return network.keep(name, columns)
    from faceaudit.models.base import Selected

    return Selected(network, name, columns)
