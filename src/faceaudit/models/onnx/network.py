"""An ONNX file as a torch module."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from faceaudit.errors import UserError
from faceaudit.models.base import CompiledNetwork, Runner, agree, probe_images
from faceaudit.models.onnx import graph as onnx_graph
from faceaudit.models.onnx.engines import OnnxRuntime, OpenVino, Torch

logger = logging.getLogger(__name__)


class OnnxNetwork(CompiledNetwork):
    """An ONNX file as a module: normalised images, (batch, 3, size, size), to its first output. It has no gradients."""

    def __init__(self, path: Path, size: int) -> None:
        super().__init__()
        self.path = path
        self.size = size
        self.graph = onnx_graph.read_onnx(path)
        if (native := onnx_graph.input_size(self.graph)) not in (None, size):
            raise UserError(f"{path} takes images of {native} px, not {size}; set the size to {native}")
        self._engines: dict[tuple[torch.device, str, int], Runner] = {}

    def __deepcopy__(self, memo: dict[int, Any]) -> "OnnxNetwork":
        return self  # It never changes, and engines cannot be copied.

    def forward(self, x: Tensor) -> Tensor:
        if x.requires_grad and torch.is_grad_enabled():
            raise UserError(f"{self.path} is an ONNX file, which gives no gradients; use the model's torch form")
        return self.engine(x.device, "float32")(x)

    def engine(self, device: torch.device, precision: str) -> Runner:
        key = device, precision, torch.get_num_threads()
        if key not in self._engines:
            run = self._start(device, precision)
            if onnx_graph.is_channels_last(self.graph):
                self._engines[key] = lambda x: run(x.detach().permute(0, 2, 3, 1))
            else:
                self._engines[key] = lambda x: run(x.detach())
        return self._engines[key]

    def output_shapes(self) -> dict[str, tuple[int, ...] | None]:
        return onnx_graph.output_shapes(self.path)

    def _start(self, device: torch.device, precision: str) -> Runner:
        """Take the fastest way to run the file that gives what ONNX Runtime gives on the file as it is declared.

        Neither a freed batch nor another engine can be taken on trust: on several threads, OpenVINO 2026.5 silently
        miscomputes a network with block-quantised weights.
        """
        batch = onnx_graph.fixed_batch(self.graph) or 1
        probe = probe_images(self.size, batch + 2)
        probe = probe.permute(0, 2, 3, 1) if onnx_graph.is_channels_last(self.graph) else probe
        probe[:-1] = probe[:-1] / 127.5 - 1  # Models take -1..1 or 0..255; the probe has both.

        def begin(engine: Callable[..., Runner], free: bool, precision: str, device: torch.device = device) -> Runner:
            if device.type == "cpu" and engine is OnnxRuntime:
                precision = "float32"
            graph = onnx_graph.with_free_batch(self.graph) if free else self.graph
            run = engine(graph, probe.shape[1:], device, precision)
            return run if free else _in_batches_of(batch, run)

        try:
            declared = begin(OnnxRuntime, False, "float32", probe.device)
            expected = declared(probe)
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            raise UserError(f"{self.path} does not run at {self.size} px; export it again ({error})") from error
        for engine, free in _ways(device):
            try:
                if agree((run := begin(engine, free, "float32"))(probe.to(device)).cpu(), expected, 1e-4):
                    return run if precision == "float32" else begin(engine, free, precision)
            except torch.OutOfMemoryError:
                raise
            except (RuntimeError, UserError) as error:
                logger.debug("%s: %s", self.path, error)
            logger.info(
                "%s does not run faithfully on %s with its batch %s",
                self.path,
                engine.__name__,
                "freed" if free else "fixed",
            )
        return declared if device.type == "cpu" else begin(OnnxRuntime, False, precision)


def _ways(device: torch.device) -> list[tuple[Callable[..., Runner], bool]]:
    """The engines to try, fastest first, each with whether to free the graph's batch size."""
    if device.type == "cpu":
        return [(OpenVino, True), (OpenVino, False), (OnnxRuntime, True)]
    return [(Torch, True), (OnnxRuntime, True), (Torch, False)]


def _in_batches_of(size: int, run: Runner) -> Runner:
    def loop(x: Tensor) -> Tensor:
        padded = torch.cat([x, x[-1:].expand(-len(x) % size, -1, -1, -1)])
        return torch.cat([run(batch) for batch in padded.split(size)])[: len(x)]

    return loop
