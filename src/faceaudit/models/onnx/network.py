"""Wrap an ONNX file as a torch module, and choose the engine that runs it."""

import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from faceaudit.errors import UserError
from faceaudit.models.base import CompiledNetwork, Precision, Runner, agree, autocast, probe_images, without_tf32
from faceaudit.models.onnx import graph as onnx_graph
from faceaudit.models.onnx.engines import OnnxRuntime, OpenVino, Torch

logger = logging.getLogger(__name__)

Engine = Callable[..., Runner]


class OnnxNetwork(CompiledNetwork):
    """An ONNX file as a module: normalised images, (batch, 3, size, size), to its first output. It has no gradients."""

    def __init__(self, path: Path, size: int) -> None:
        super().__init__()
        self.path = path
        self.size = size
        self.graph = onnx_graph.read_onnx(path)
        if (native := onnx_graph.input_size(self.graph)) not in (None, size):
            raise UserError(f"{path} takes images of {native} px, not {size}; set the size to {native}")
        self._chosen: dict[tuple[torch.device, int], tuple[Engine, bool, Runner]] = {}

    def __deepcopy__(self, memo: dict[int, Any]) -> "OnnxNetwork":
        return self  # It never changes, and engines cannot be copied.

    @without_tf32()
    def forward(self, x: Tensor) -> Tensor:
        if x.requires_grad and torch.is_grad_enabled():
            raise UserError(f"{self.path} is an ONNX file, which gives no gradients; use the model's torch form")
        return self.engine(x.device, "float32")(x)

    def engine(self, device: torch.device, precision: Precision) -> Runner:
        key = device, torch.get_num_threads()
        if key not in self._chosen:
            self._chosen[key] = self._choose(device)
        engine, free, run = self._chosen[key]
        if engine is Torch:
            return autocast(device, precision)(run)
        if precision == "float32" or (engine is OnnxRuntime and device.type == "cpu"):
            return run
        try:
            return self._start(engine, free, device, precision)
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            logger.info("%s does not start in %s, so it runs in float32: %s", self.path, precision, error)
            return run

    def output_shapes(self) -> dict[str, tuple[int, ...] | None]:
        return onnx_graph.output_shapes(self.path)

    def _choose(self, device: torch.device) -> tuple[Engine, bool, Runner]:
        """Return the fastest engine that gives correct rows, whether it frees the batch size, and its float32 runner.

        The reference is ONNX Runtime on the file as it is declared. Neither a freed batch nor another engine can be
        trusted unchecked: on several threads, OpenVINO 2026.5 silently miscomputes block-quantised weights.
        """
        probe = probe_images(self.size, (onnx_graph.fixed_batch(self.graph) or 1) + 2)
        probe[:-1] = probe[:-1] / 127.5 - 1  # Models take -1..1 or 0..255; the probe has both.
        try:
            reference = self._start(OnnxRuntime, False, probe.device)
            expected = reference(probe)
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            raise UserError(f"{self.path} does not run at {self.size} px; export it again ({error})") from error
        for engine, free in _candidates(device):
            try:
                run = self._start(engine, free, device)
                if agree(run(probe.to(device)).cpu(), expected, 1e-4):
                    return engine, free, run
            except torch.OutOfMemoryError:
                raise
            except (RuntimeError, UserError) as error:
                logger.debug("%s: %s", self.path, error)
            batch = "freed" if free else "fixed"
            logger.info("%s does not run faithfully on %s with its batch %s", self.path, engine.__name__, batch)
        return OnnxRuntime, False, reference if device.type == "cpu" else self._start(OnnxRuntime, False, device)

    def _start(self, engine: Engine, free: bool, device: torch.device, precision: Precision = "float32") -> Runner:
        """Start an engine, and return a runner for any number of images, (batch, 3, size, size)."""
        graph = onnx_graph.with_free_batch(self.graph) if free else self.graph
        axes = (0, 2, 3, 1) if onnx_graph.is_channels_last(graph) else (0, 1, 2, 3)
        run = engine(graph, torch.empty(0, 3, self.size, self.size).permute(axes).shape[1:], device, precision)
        if not free:
            run = partial(_in_batches_of, onnx_graph.fixed_batch(graph) or 1, run)
        return lambda x: run(x.detach().permute(axes))


def _candidates(device: torch.device) -> list[tuple[Engine, bool]]:
    """Return the engines to try, fastest first, each with whether to free the graph's batch size."""
    if device.type == "cpu":
        return [(OpenVino, True), (OpenVino, False), (OnnxRuntime, True)]
    return [(Torch, True), (OnnxRuntime, True), (Torch, False)]


def _in_batches_of(size: int, run: Runner, x: Tensor) -> Tensor:
    padded = torch.cat([x, x[-1:].expand(-len(x) % size, -1, -1, -1)])
    return torch.cat([run(batch) for batch in padded.split(size)])[: len(x)]
