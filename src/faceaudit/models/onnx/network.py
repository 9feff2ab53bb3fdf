"""Wrap an ONNX file as a torch module, and choose the engine that runs it."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor

from faceaudit.data.images.framing import Size, sides, size_text
from faceaudit.errors import UserError
from faceaudit.models.base import (
    CompiledNetwork,
    Precision,
    Runner,
    agree,
    as_type,
    autocast,
    in_batches_of,
    probe_images,
    without_tf32,
)
from faceaudit.models.onnx import graph as onnx_graph
from faceaudit.models.onnx.engines import OnnxRuntime, OpenVino
from faceaudit.models.onnx.interpreter import Torch

logger = logging.getLogger(__name__)

Engine = Callable[..., Runner]


class OnnxNetwork(CompiledNetwork):
    """An ONNX graph as a module: normalised images to `columns` of its first output. It has no gradients."""

    def __init__(self, path: Path, graph: onnx.ModelProto, size: Size, columns: slice = slice(None)) -> None:
        super().__init__()
        self.path, self.graph, self.size, self.columns = path, graph, size, columns
        self.output_count = len(graph.graph.output)
        self.input_type = torch.uint8 if onnx_graph.takes_bytes(graph) else torch.float32
        if (native := onnx_graph.input_size(graph) or size) != size:
            wanted = size_text(native)
            raise UserError(f"{path} takes images of {wanted} px, not {size_text(size)}; set the size to {wanted}")
        self._axes = (0, 2, 3, 1) if onnx_graph.is_channels_last(graph) else (0, 1, 2, 3)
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

    def output_shapes(self) -> dict[str, tuple[int, ...]]:
        probe = probe_images(self.size, onnx_graph.fixed_batch(self.graph) or 1).permute(self._axes)
        with self._first_pass():
            outputs = OnnxRuntime(self.graph, probe.shape[1:], probe.device, "float32").all_outputs(probe)
        if self.columns != slice(None):
            outputs = {name: value.reshape(len(probe), -1)[:, self.columns] for name, value in outputs.items()}
        # A model for single images may have dropped the batch axis.
        return {name: value.shape[value.shape[:1] == (len(probe),) :] for name, value in outputs.items()}

    def keep(self, name: str, columns: slice) -> "OnnxNetwork":
        return OnnxNetwork(self.path, onnx_graph.with_output(self.graph, name), self.size, columns)

    @contextmanager
    def _first_pass(self) -> Iterator[None]:
        try:
            yield
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            raise UserError(
                f"{self.path} does not run at {size_text(self.size)} px; check the size, or export it again ({error})"
            ) from error

    def _choose(self, device: torch.device) -> tuple[Engine, bool, Runner]:
        """Return the fastest engine that gives correct rows, whether it frees the batch size, and its float32 runner.

        The reference is ONNX Runtime on the file as it is declared. Neither a freed batch nor another engine can be
        trusted unchecked: on several threads, OpenVINO 2026.5 silently miscomputes block-quantised weights.
        """
        probe = probe_images(self.size, (onnx_graph.fixed_batch(self.graph) or 1) + 2)
        probe[:-1] = probe[:-1] / 127.5 - 1  # Models take -1..1 or 0..255; the probe has both.
        with self._first_pass():
            reference = self._start(OnnxRuntime, False, probe.device)
            expected = reference(probe)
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
        """Start an engine, and return a runner for any number of images, (batch, 3, height, width)."""
        graph = (
            onnx_graph.with_output(self.graph, self.graph.graph.output[0].name) if self.output_count > 1 else self.graph
        )
        graph = onnx_graph.with_free_batch(graph) if free else graph
        run = engine(graph, torch.empty(0, 3, *sides(self.size)).permute(self._axes).shape[1:], device, precision)

        def rows(x: Tensor) -> Tensor:
            x = as_type(x.detach().permute(self._axes), self.input_type)
            batches = [x] if free else in_batches_of(onnx_graph.fixed_batch(graph) or 1, x)
            return torch.cat([run(batch) for batch in batches])[: len(x), self.columns]

        return rows


def _candidates(device: torch.device) -> list[tuple[Engine, bool]]:
    """Return the engines to try, fastest first, each with whether to free the graph's batch size."""
    if device.type == "cpu":
        return [(OpenVino, True), (OpenVino, False), (OnnxRuntime, True)]
    return [(Torch, True), (OnnxRuntime, True), (Torch, False)]
