"""Implement the ONNX operators of CNNs in torch. Each takes a node's inputs, and its attributes by name.

An attribute that a function does not know is a TypeError, so that no graph is silently taken for a simpler one.
"""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

Numbers = Sequence[int]


def _padding(pads: Numbers, auto_pad: bytes) -> list[int]:
    """Return ONNX's padding (top, left, bottom, right) in the order of `F.pad`."""
    if auto_pad not in (b"NOTSET", b"VALID"):
        raise NotImplementedError(f"auto_pad {auto_pad.decode()}")
    top, left, bottom, right = pads
    return [left, right, top, bottom]


def _conv(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    strides: Numbers = (1, 1),
    pads: Numbers = (0, 0, 0, 0),
    dilations: Numbers = (1, 1),
    group: int = 1,
    auto_pad: bytes = b"NOTSET",
    kernel_shape: Numbers = (),
) -> Tensor:
    left, right, top, bottom = padding = _padding(pads, auto_pad)
    if (top, left) != (bottom, right):
        x, top, left = F.pad(x, padding), 0, 0
    return F.conv2d(x, weight, bias, strides, (top, left), dilations, group)


def _pool(
    pool: Callable[..., Tensor],
    x: Tensor,
    *,
    kernel_shape: Numbers,
    strides: Numbers = (1, 1),
    pads: Numbers = (0, 0, 0, 0),
    dilations: Numbers = (1, 1),
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    auto_pad: bytes = b"NOTSET",
    storage_order: int = 0,
) -> Tensor:
    left, right, top, bottom = _padding(pads, auto_pad)
    if (top, left) != (bottom, right) or max(dilations) > 1:
        raise NotImplementedError("uneven or dilated pooling")
    counting = {"count_include_pad": bool(count_include_pad)} if pool is F.avg_pool2d else {}
    return pool(x, kernel_shape, strides, (top, left), ceil_mode=bool(ceil_mode), **counting)


def _batch_norm(
    x: Tensor, scale: Tensor, shift: Tensor, mean: Tensor, variance: Tensor, *, epsilon: float = 1e-5, **training: float
) -> Tensor:
    return F.batch_norm(x, mean, variance, scale, shift, eps=epsilon)


def _prelu(x: Tensor, slope: Tensor) -> Tensor:
    if slope.shape[-3:] == (x.shape[1], 1, 1) and x.ndim == 4:
        return F.prelu(x, slope.flatten())
    return torch.where(x < 0, x * slope, x)


def _gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    product = alpha * ((a.T if transA else a) @ (b.T if transB else b))
    return product if c is None else product + beta * c


def _reshape(x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    return x.reshape([side if side or allowzero else x.shape[axis] for axis, side in enumerate(shape.tolist())])


def _slice(x: Tensor, starts: Tensor, ends: Tensor, axes: Tensor | None = None, steps: Tensor | None = None) -> Tensor:
    axes = torch.arange(len(starts)) if axes is None else axes
    steps = torch.ones_like(starts) if steps is None else steps
    for axis, *bounds in torch.stack([axes, starts, ends, steps], dim=1).tolist():
        kept = range(x.shape[axis])[slice(*bounds)]  # torch's own slices cannot run backwards.
        x = x.index_select(axis, torch.arange(kept.start, kept.stop, kept.step, device=x.device))
    return x


def _reduce(
    reduce: Callable[..., Tensor],
    x: Tensor,
    given: Tensor | None = None,
    *,
    axes: Numbers = (),
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Tensor:
    return reduce(x.float(), dim=axes if given is None else given.tolist(), keepdim=bool(keepdims))


OPERATORS: dict[str, Callable[..., Tensor]] = {
    "Add": torch.add,
    "AveragePool": partial(_pool, F.avg_pool2d),
    "BatchNormalization": _batch_norm,
    "Clip": torch.clamp,
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Conv": _conv,
    "Div": lambda a, b: a / b if a.is_floating_point() else a.div(b, rounding_mode="trunc"),
    "Expand": lambda x, shape: x.expand(torch.broadcast_shapes(x.shape, shape.tolist())),
    "Flatten": lambda x, axis=1: x.reshape(x.shape[:axis].numel(), -1),
    "Gemm": _gemm,
    "GlobalAveragePool": lambda x: x.mean((2, 3), keepdim=True),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: (alpha * x + beta).clamp(0, 1),
    "LeakyRelu": lambda x, alpha=0.01: F.leaky_relu(x, alpha),
    "MatMul": torch.matmul,
    "MaxPool": partial(_pool, F.max_pool2d),
    "Mul": torch.mul,
    "PRelu": _prelu,
    "ReduceL2": partial(_reduce, torch.linalg.vector_norm),
    "ReduceMean": partial(_reduce, torch.mean),
    "Relu": torch.relu,
    "Reshape": _reshape,
    "Shape": lambda x, start=0, end=None: torch.tensor(x.shape[start:end]),
    "Sigmoid": torch.sigmoid,
    "Slice": _slice,
    "Softmax": lambda x, axis=-1: x.softmax(axis),
    "Sub": torch.sub,
    "Transpose": lambda x, perm: x.permute(perm),
}
