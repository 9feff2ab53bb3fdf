"""Run an ONNX graph on OpenVINO, which serves the CPU, or on ONNX Runtime, which serves a GPU too.

Each takes images in the graph's own layout, returns float32 rows, and raises RuntimeError if it cannot run the graph.
"""

import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from math import prod
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np
import onnx

from faceaudit.errors import UserError
from faceaudit.models.inference.arrays import Array, Device, cast, cpu_threads, fetch, library, put, require_rows
from faceaudit.models.onnx import graph as onnx_graph
from faceaudit.telemetry import switch_off_telemetry

# What an OpenVINO stream takes at once: enough to reuse the weights, little enough to stay in the cache.
_REQUEST_PIXELS = 4 * 112**2
_NO_GPU_BUILD = (
    "torch cannot run this ONNX model, so on a GPU it needs ONNX Runtime's GPU build, for the same CUDA version: run "
    "`pip uninstall onnxruntime` and then `pip install onnxruntime-gpu`, or set the device to cpu"
)


class OpenVino:
    """An engine with one OpenVINO stream for each thread, each working on a few images at a time.

    Only the caller's thread enters OpenVINO's bindings: two threads that make the first call at once can deadlock.
    """

    def __init__(self, graph: onnx.ModelProto, shape: Sequence[int], device: Device, precision: str) -> None:
        switch_off_telemetry()
        import openvino

        core, threads = openvino.Core(), cpu_threads(device)
        self.device, self.fixed = device, onnx_graph.fixed_batch(graph)
        model = core.read_model(graph.SerializeToString())
        model.reshape([self.fixed or -1, *shape])
        settings = {
            "INFERENCE_PRECISION_HINT": {"float32": "f32", "float16": "f16", "bfloat16": "bf16"}[precision],
            "INFERENCE_NUM_THREADS": threads,
            "NUM_STREAMS": threads,
            "ENABLE_CPU_PINNING": False,  # Pinned, jobs on one machine would all sit on its first cores.
            "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,  # Else activations that meet 8-bit weights are rounded to 8 bits.
        }
        compiled = core.compile_model(model, "CPU", settings)
        self.requests = [compiled.create_infer_request() for _ in range(2 * threads)]  # One runs, and one waits.
        self.batch = max(1, 3 * _REQUEST_PIXELS // prod(shape))

    def __call__(self, x: Array) -> Array:
        images = np.ascontiguousarray(fetch(x))
        # At least two go together, so that a short probe shows whether the graph mixes the images of a batch.
        step = self.fixed or min(self.batch, max(2, -(-len(images) // len(self.requests))))
        running: deque[tuple[Any, int]] = deque()
        rows = []

        def finish_oldest() -> None:
            request, count = running.popleft()
            request.wait()
            rows.append(output_rows(request.get_output_tensor(0).data.copy(), count))

        for start, request in zip(range(0, len(images), step), cycle(self.requests)):
            if len(running) == len(self.requests):
                finish_oldest()
            batch = images[start : start + step]
            request.start_async([batch], share_inputs=True)
            running.append((request, len(batch)))
        while running:
            finish_oldest()
        return put(np.concatenate(rows), self.device)


class OnnxRuntime:
    """An ONNX Runtime session that reads its input where it lies. A call takes one thread; several may run at once."""

    def __init__(self, graph: onnx.ModelProto, shape: Sequence[int], device: Device, precision: str) -> None:
        switch_off_telemetry()
        import onnxruntime

        self.device, self.index = device, getattr(device, "index", None) or 0
        provider, settings = "CPUExecutionProvider", {}
        if device.type == "cuda":
            provider = "CUDAExecutionProvider"
            settings = {"device_id": self.index, "use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"}
        if provider not in onnxruntime.get_available_providers():
            raise UserError(_NO_GPU_BUILD)
        input_type = graph.graph.input[0].type.tensor_type.elem_type
        self.input_type = onnx.helper.tensor_dtype_to_np_dtype(input_type)
        if precision != "float32" and input_type == onnx.TensorProto.FLOAT:
            from onnxruntime.transformers.float16 import convert_float_to_float16

            graph = convert_float_to_float16(graph, keep_io_types=True, max_finite_val=65504.0)

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        with _as_runtime_error():
            self.session = onnxruntime.InferenceSession(
                graph.SerializeToString(), options, providers=[(provider, settings)], enable_fallback=False
            )
        if self.session.get_providers()[0] != provider:
            raise UserError(_NO_GPU_BUILD)
        self.input, self.output = graph.graph.input[0].name, graph.graph.output[0].name

    def __call__(self, x: Array) -> Array:
        x = cast(x, getattr(library(x), self.input_type.name))
        if isinstance(x, np.ndarray):
            address = x.ctypes.data
        else:
            address = (x := x.contiguous()).data_ptr()
            if x.is_cuda:
                library(x).cuda.current_stream(x.device).synchronize()  # The session has a stream of its own.
        binding = self.session.io_binding()
        with _as_runtime_error():
            binding.bind_input(self.input, self.device.type, self.index, self.input_type.type, tuple(x.shape), address)
            binding.bind_output(self.output, "cpu")
            self.session.run_with_iobinding(binding)
        return put(output_rows(binding.copy_outputs_to_cpu()[0], len(x)), self.device)

    def all_outputs(self, x: np.ndarray) -> dict[str, np.ndarray]:
        """Return those of the graph's outputs that are tensors, as they come, for images on the CPU."""
        with _as_runtime_error():
            values = self.session.run(None, {self.input: cast(x, self.input_type)})
        named = zip(self.session.get_outputs(), values, strict=True)
        return {output.name: value for output, value in named if isinstance(value, np.ndarray)}


def fold_constants(graph: onnx.ModelProto) -> onnx.ModelProto:
    """Return the graph that ONNX Runtime leaves after folding constants and batch norms."""
    switch_off_telemetry()
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.add_session_config_entry("session.disable_quant_qdq", "1")  # Quantised weights are constants too.
    with NamedTemporaryFile(suffix=".onnx") as file, _as_runtime_error():
        options.optimized_model_filepath = file.name
        onnxruntime.InferenceSession(graph.SerializeToString(), options, ["CPUExecutionProvider"])
        return onnx.load(file.name)


def output_rows(output: Array, count: int) -> Array:
    """Return the output as float32 (count, values), even if a model for single images has dropped the batch axis."""
    if count != 1:
        require_rows(output, count)
    return cast(output.reshape(count, -1), library(output).float32)


@contextmanager
def _as_runtime_error() -> Iterator[None]:
    """Raise ONNX Runtime's errors, which share no base class, as RuntimeError or, by their text, MemoryError."""
    try:
        yield
    except Exception as error:
        if re.search("Failed to allocate memory|out of memory|ALLOC_FAILED", str(error)):
            raise MemoryError(str(error)) from error
        raise RuntimeError(str(error).splitlines()[0]) from error
