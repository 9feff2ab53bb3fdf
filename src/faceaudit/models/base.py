"""Define `FaceModel`, the interface of every model, and the helpers that training and inference share."""

import copy
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import Any, Literal, TypeVar

import torch
from torch import Tensor, nn

from faceaudit.data.images.framing import Size, sides, size_text
from faceaudit.errors import UserError
from faceaudit.models.spec import Preprocessing

Weights = dict[str, Tensor]
Precision = Literal["float32", "float16", "bfloat16"]
Runner = Callable[[Tensor], Tensor]
Module = TypeVar("Module", bound=nn.Module)


class Network(nn.Module):
    """A built-in architecture: normalised images (batch, 3, size, size) to rows of `out_features` values."""

    out_features: int

    def adapt(self, weights: Weights) -> Weights:
        """Return the authors' checkpoint of this architecture, converted to this module's names and shapes."""
        return weights


class CompiledNetwork(nn.Module):
    """A network that runs on an engine other than torch's modules. It has no gradients."""

    output_count: int

    def engine(self, device: torch.device, precision: Precision) -> Runner:
        """Return the network compiled for a device: any number of normalised images to float32 rows."""
        raise NotImplementedError

    def output_shapes(self) -> dict[str, tuple[int, ...]]:
        """Return the shape of each output for one image."""
        raise NotImplementedError

    def keep(self, name: str, columns: slice) -> "CompiledNetwork":
        """Return the network with only some columns of one output."""
        raise NotImplementedError


class FaceModel(nn.Module):
    """A network together with its preprocessing.

    It takes RGB crops in 0..255 units, shaped (batch, 3, height, width), of any type and not necessarily clipped,
    and returns one row per crop: an embedding, features or class scores. If the network returns several values,
    the first is taken.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, network: nn.Module, preprocessing: Preprocessing) -> None:
        super().__init__()
        self.network = network
        self.preprocessing = preprocessing
        self.register_buffer("mean", torch.tensor(preprocessing.mean).view(1, 3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(preprocessing.std).view(1, 3, 1, 1), persistent=False)

    def normalise(self, pixels: Tensor) -> Tensor:
        """Return the network's input for RGB crops: in its channel order, less the mean, over the deviation."""
        if self.preprocessing.centre:
            for axis, side in enumerate(sides(self.preprocessing.centre), 2):
                pixels = pixels.narrow(axis, (pixels.shape[axis] - side) // 2, side)
        if self.preprocessing.color == "bgr":
            pixels = pixels.flip(1)
        pixels, mean, std = pixels.to(self.mean.dtype), self.mean, self.std
        if pixels.is_cpu and pixels.stride(1) == 1:  # Over three channels at a time, nothing would be vectorised.
            mean, std = (value[0, :, 0].T.repeat(1, 1, pixels.shape[3], 1).permute(0, 3, 1, 2) for value in (mean, std))
        return (pixels - mean) / std

    def forward(self, pixels: Tensor) -> Tensor:
        return as_rows(self.network(self.normalise(pixels)), pixels.shape[0])

    @torch.no_grad()
    def count_features(self) -> int:
        """Return the length of a row. A network that is not built in is put in eval mode and run to find it."""
        if isinstance(self.network, Network):
            return self.network.out_features
        return self.eval()(probe_images(self.preprocessing.size).to(self.mean.device)).shape[1]


def with_layers(network: Module, replacements: Mapping[nn.Module, nn.Module]) -> Module:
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
    if first.ndim == 0 or first.shape[0] != count:
        raise UserError(
            f"the model returned shape {tuple(first.shape)} for {count} faces; it must return a row for each"
        )
    return first.flatten(1) if first.ndim > 1 else first[:, None]


def as_type(images: Tensor, dtype: torch.dtype) -> Tensor:
    """Return images in a network's input type. For bytes they are rounded and clipped, where a cast would wrap."""
    return (images.round().clamp(0, 255) if dtype == torch.uint8 else images).to(dtype)


def in_batches_of(size: int, images: Tensor) -> tuple[Tensor, ...]:
    """Return batches of exactly this size. The last is filled up with copies of the last image."""
    return torch.cat([images, images[-1:].expand(-len(images) % size, -1, -1, -1)]).split(size)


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


def as_batch(crops: Tensor) -> Tensor:
    """Return a channels-last view of stored crops, (batch, size, size, 3), shaped (batch, 3, size, size)."""
    return crops.permute(0, 3, 1, 2)


def probe_images(size: Size, count: int = 2) -> Tensor:
    """Return fixed noise in 0..255, (count, 3, height, width), as test input. The global generator is not used."""
    return 255 * torch.rand(count, 3, *sides(size), generator=torch.Generator().manual_seed(0))


def agree(rows: Tensor, expected: Tensor, tolerance: float = 2e-5) -> bool:
    """Return whether each row lies within `tolerance` of the expected one, relative to that one's length."""
    return rows.shape == expected.shape and bool(
        ((rows - expected).norm(dim=1) <= tolerance * expected.norm(dim=1)).all()
    )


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
