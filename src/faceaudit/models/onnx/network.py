"""Run an ONNX file as a network, and choose its engine. torch is imported only for a device of its own."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import onnx

from faceaudit.data.images.framing import Size, sides, size_text
from faceaudit.errors import UserError
from faceaudit.models.inference.arrays import (
    Array,
    Device,
    Host,
    Precision,
    Runner,
    agree,
    as_type,
    cpu_threads,
    fetch,
    in_batches_of,
    library,
    memory_errors,
    noise_images,
    put,
)
from faceaudit.models.inference.compiled import CompiledNetwork
from faceaudit.models.onnx import graph as onnx_graph
from faceaudit.models.onnx.engines import OnnxRuntime, OpenVino

logger = logging.getLogger(__name__)

Engine = Callable[..., Runner]

# For SFace, OpenVINO's start costs what it saves in so many passes. The number of threads and timings have no say,
# since a resumed job must take the same engine.
_PASSES_FOR_OPENVINO = 64


class OnnxNetwork(CompiledNetwork):
    """An ONNX graph as a network: normalised images to `columns` of its first output. It has no gradients."""

    def __init__(self, path: Path, graph: onnx.ModelProto, size: Size, columns: slice = slice(None)) -> None:
        self.path, self.graph, self.size, self.columns = path, graph, size, columns
        self.output_count = len(graph.graph.output)
        self.takes_bytes = onnx_graph.takes_bytes(graph)
        if (native := onnx_graph.input_size(graph) or size) != size:
            wanted = size_text(native)
            raise UserError(f"{path} takes images of {wanted} px, not {size_text(size)}; set the size to {wanted}")
        self._channels_last = onnx_graph.is_channels_last(graph)
        self._chosen: dict[tuple[Device, int, bool], tuple[Engine, bool, Runner]] = {}

    @classmethod
    def read(cls, path: Path, size: Size) -> Self:
        """Return the network in a file."""
        return cls(path, onnx_graph.read_onnx(path), size)

    def __deepcopy__(self, memo: dict[int, Any]) -> "OnnxNetwork":
        return self  # It never changes, and engines cannot be copied.

    def __call__(self, x: Array) -> Array:
        from faceaudit.models.base import without_tf32

        if x.requires_grad and library(x).is_grad_enabled():
            raise UserError(f"{self.path} is an ONNX file, which gives no gradients; use the model's torch form")
        with without_tf32():
            return self.engine(x.device, "float32")(x.detach())

    def engine(self, device: Device, precision: Precision, passes: int = 0) -> Runner:
        short = device.type == "cpu" and 0 < passes < _PASSES_FOR_OPENVINO
        key = device, cpu_threads(device), short
        if key not in self._chosen:
            self._chosen[key] = self._choose(device, [] if short else _candidates(device))
        engine, free, run = self._chosen[key]
        if precision == "float32" or (engine is OnnxRuntime and device.type == "cpu"):
            return run
        if engine not in (OpenVino, OnnxRuntime):
            from faceaudit.models.base import autocast

            return autocast(library(device).device(device), precision)(run)
        try:
            return self._start(engine, free, device, precision)
        except RuntimeError as error:
            logger.info("%s does not start in %s, so it runs in float32: %s", self.path, precision, error)
            return run

    def output_shapes(self) -> dict[str, tuple[int, ...]]:
        probe = self._laid_out(noise_images(self.size, onnx_graph.fixed_batch(self.graph) or 1))
        with self._first_pass():
            outputs = OnnxRuntime(self.graph, probe.shape[1:], Host(1), "float32").all_outputs(probe)
        if self.columns != slice(None):
            outputs = {name: value.reshape(len(probe), -1)[:, self.columns] for name, value in outputs.items()}
        # A model for single images may have dropped the batch axis.
        return {name: value.shape[value.shape[:1] == (len(probe),) :] for name, value in outputs.items()}

    def keep(self, name: str, columns: slice) -> "OnnxNetwork":
        return OnnxNetwork(self.path, onnx_graph.with_output(self.graph, name), self.size, columns)

    def _laid_out(self, images: Array) -> Array:
        return library(images).moveaxis(images, 1, 3) if self._channels_last else images

    @contextmanager
    def _first_pass(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            raise UserError(
                f"{self.path} does not run at {size_text(self.size)} px; check the size, or export it again ({error})"
            ) from error

    def _choose(self, device: Device, candidates: list[tuple[Engine, bool]]) -> tuple[Engine, bool, Runner]:
        """Return the first engine that gives correct rows, whether it frees the batch size, and its float32 runner.

        The reference is ONNX Runtime on the file as it is declared. Neither a freed batch nor another engine can be
        trusted unchecked: on several threads, OpenVINO 2026.5 silently miscomputes block-quantised weights.
        """
        probe = noise_images(self.size, (onnx_graph.fixed_batch(self.graph) or 1) + 2)
        probe[:-1] = probe[:-1] / 127.5 - 1  # Models take -1..1 or 0..255; the probe has both.
        cpu = device if device.type == "cpu" else Host(cpu_threads(device))
        with self._first_pass():
            reference = self._start(OnnxRuntime, False, cpu)
            expected = fetch(reference(put(probe, cpu)))
        for engine, free in candidates:
            try:
                run = self._start(engine, free, device)
                if agree(fetch(run(put(probe, device))), expected, 1e-4):
                    return engine, free, run
            except memory_errors(device):
                raise
            except (RuntimeError, UserError) as error:
                logger.debug("%s: %s", self.path, error)
            batch = "freed" if free else "fixed"
            logger.info("%s does not run faithfully on %s with its batch %s", self.path, engine.__name__, batch)
        return OnnxRuntime, False, reference if device is cpu else self._start(OnnxRuntime, False, device)

    def _start(self, engine: Engine, free: bool, device: Device, precision: Precision = "float32") -> Runner:
        """Start an engine, and return a runner for any number of images, (batch, 3, height, width)."""
        graph = (
            onnx_graph.with_output(self.graph, self.graph.graph.output[0].name) if self.output_count > 1 else self.graph
        )
        graph = onnx_graph.with_free_batch(graph) if free else graph
        shape = (*sides(self.size), 3) if self._channels_last else (3, *sides(self.size))
        run, arrays, batch = engine(graph, shape, device, precision), library(device), onnx_graph.fixed_batch(graph)
        # A batch for each thread is faster than all threads on each batch.
        each = ThreadPoolExecutor(cpu_threads(device)).map if engine is OnnxRuntime and device.type == "cpu" else map

        def rows(x: Array) -> Array:
            x = as_type(self._laid_out(x), arrays.uint8 if self.takes_bytes else arrays.float32)
            first, *others = [x] if free else in_batches_of(batch or 1, x)
            # The first call into a library is made by one thread alone.
            return arrays.concat([run(first), *each(run, others)])[: len(x), self.columns]

        return rows


def _candidates(device: Device) -> list[tuple[Engine, bool]]:
    """Return the engines to try, fastest first, each with whether to free the graph's batch size."""
    if device.type == "cpu":
        return [(OpenVino, True), (OpenVino, False)]
    from faceaudit.models.onnx.interpreter import Torch

    return [(Torch, True), (OnnxRuntime, True), (Torch, False)]
