"""Define `FaceModel`, the interface of every model, and the helpers that training and inference share."""

import copy
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from faceaudit.data.images.framing import Size, size_text
from faceaudit.errors import UserError
from faceaudit.models.inference.arrays import Precision, noise_images, normalise, require_rows
from faceaudit.models.inference.compiled import CompiledNetwork
from faceaudit.models.spec import Preprocessing

Weights = dict[str, Tensor]


class Network(nn.Module):
    """A built-in architecture: normalised images (batch, 3, size, size) to rows of `out_features` values."""

    out_features: int

    def adapt(self, weights: Weights) -> Weights:
        """Return the authors' checkpoint of this architecture, converted to this module's names and shapes."""
        return weights


class FaceModel(nn.Module):
    """A network together with its preprocessing.

    It takes RGB crops in 0..255 units, shaped (batch, 3, height, width), of any type and not necessarily clipped,
    and returns one row per crop: an embedding, features or class scores. If the network returns several values,
    the first is taken.
    """

    network: Any
    mean: Tensor
    std: Tensor

    def __init__(self, network: nn.Module | CompiledNetwork, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.network = network
        self.preprocessing = preprocessing
        self.register_buffer("mean", torch.tensor(preprocessing.mean).view(1, 3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(preprocessing.std).view(1, 3, 1, 1), persistent=False)

    def normalise(self, pixels: Tensor) -> Tensor:
        """Return the network's input for RGB crops: in its channel order, less the mean, over the deviation."""
        return normalise(pixels, self.preprocessing, self.mean, self.std)

    def forward(self, pixels: Tensor) -> Tensor:
        return as_rows(self.network(self.normalise(pixels)), pixels.shape[0])

    @torch.no_grad()
    def count_features(self) -> int:
        """Return the length of a row. A network that is not built in is put in eval mode and run to find it."""
        if isinstance(self.network, Network):
            return self.network.out_features
        return self.eval()(probe_images(self.preprocessing.size).to(self.mean.device)).shape[1]


class Selected(nn.Module):
    """A network as a module, reduced to some columns of one output."""

    def __init__(self, network: Callable[[Tensor], object], name: str, columns: slice) -> None:
        super().__init__()
        self.network, self.name, self.columns = network, name, columns

    def forward(self, x: Tensor) -> Tensor:
        return as_rows(named_outputs(self.network(x))[self.name], len(x))[:, self.columns]


@torch.no_grad()
def module_shapes(network: nn.Module, size: Size) -> dict[str, tuple[int, ...]]:
    """Return the shape of each of a torch network's outputs for one image. The network is put in eval mode."""
    with trying_size(size):
        outputs = named_outputs(network.eval()(probe_images(size) / 255))
    return {name: tuple(output.shape[1:]) for name, output in outputs.items()}


def with_layers[Module: nn.Module](network: Module, replacements: Mapping[nn.Module, nn.Module]) -> Module:
    """Return a copy of `network` with some layers replaced. It shares the other layers' weights and buffers."""
    shared = {id(tensor): tensor for tensor in chain(network.parameters(), network.buffers())}
    return copy.deepcopy(network, shared | {id(old): new.train(old.training) for old, new in replacements.items()})


def run_with_hook(model: nn.Module, inputs: Tensor, kinds: Collection[type], hook: Callable[..., None]) -> Tensor:
    """Return the model's output, calling `hook(layer, inputs, output)` after each layer of exactly these `kinds`."""
    with ExitStack() as hooks:
        for layer in model.modules():
            if type(layer) in kinds:
                hooks.enter_context(layer.register_forward_hook(hook))
        return model(inputs)


def named_outputs(output: object, name: str = "") -> dict[str, Tensor]:
    """Return the tensors in what a network returned, by their keys, fields or positions. Inner ones have dots."""
    if isinstance(output, Tensor):
        return {name or "0": output}
    if isinstance(output, tuple | list):
        output = dict(zip(getattr(output, "_fields", range(len(output))), output, strict=True))
    found: dict[str, Tensor] = {}
    for key, part in output.items() if isinstance(output, Mapping) else ():
        found |= named_outputs(part, f"{name}.{key}" if name else str(key))
    if not found and not name:
        raise UserError(
            f"the model returned a {type(output).__name__}; it must return a tensor with a row for each face"
        )
    return found


def as_rows(output: object, count: int) -> Tensor:
    """Return a network's output for `count` faces, or the first of its outputs, shaped (count, values)."""
    first = next(iter(named_outputs(output).values()))
    require_rows(first, count)
    return first.flatten(1) if first.ndim > 1 else first[:, None]


@contextmanager
def trying_size(size: Size) -> Iterator[None]:
    """Raise a UserError that names the size if a network's first pass fails."""
    try:
        yield
    except (torch.OutOfMemoryError, UserError):
        raise
    except (RuntimeError, AssertionError, ValueError) as error:
        raise UserError(
            f"the model fails on images of {size_text(size)} px; check the size that it takes ({error})"
        ) from error


def probe_images(size: Size, count: int = 2) -> Tensor:
    """Return `noise_images` as a tensor. The global generator is not used."""
    return torch.from_numpy(noise_images(size, count))


def autocast(device: torch.device, precision: Precision) -> torch.autocast:
    """Return a context in which convolutions and matrix products run in `precision`."""
    return torch.autocast(device.type, getattr(torch, precision), enabled=precision != "float32")


@contextmanager
def without_tf32() -> Iterator[None]:
    """Switch off TF32, so that a GPU computes float32 at full precision."""
    # The older switches, such as `allow_tf32`, raise an error once a user's code has set one of these.
    backends: Any = torch.backends
    with ExitStack() as restoring:
        for kind in (backends.cudnn.conv, backends.cuda.matmul):
            restoring.callback(setattr, kind, "fp32_precision", kind.fp32_precision)
            kind.fp32_precision = "ieee"
        yield
