"""Time forward passes of iresnet34 and of an ONNX model against eager PyTorch, ONNX Runtime and OpenCV."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.harness import Comparison, timed
from benchmarks.sface import name_of, sface_file
from faceaudit.models.base import FaceModel, autocast, probe_images, without_tf32
from faceaudit.models.catalogue import resolve
from faceaudit.models.inference.allocator import keeping_freed_memory
from faceaudit.models.inference.arrays import Precision, Runner
from faceaudit.models.inference.runtime import half_precision, prepare
from faceaudit.models.load import load_model
from faceaudit.telemetry import switch_off_telemetry

BUDGET = {"float32": 3e-5, "float16": 1e-2, "bfloat16": 8e-2}
IRESNET34_FLOPS = 8.92e9
SFACE_FLOPS = 1.15e9


@torch.no_grad()
def random_iresnet34(device: torch.device) -> FaceModel:
    torch.manual_seed(0)
    model = load_model(resolve("iresnet34")).to(device)
    for norm in model.modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.train().momentum = 1.0
    # Gives the norms real statistics; without them, a random network's activations explode.
    model(probe_images(112, 8).to(device))
    return model.eval()


def eager(model: FaceModel, device: torch.device, precision: Precision) -> dict[str, Runner]:
    """Return plain PyTorch at a few batch sizes, by name. In 16 bits it is channels-last, under autocast."""
    torch.backends.cudnn.benchmark = True
    layout = torch.contiguous_format if precision == "float32" else torch.channels_last
    model = copy.deepcopy(model).to(memory_format=layout)

    def run(batch: int, pixels: Tensor) -> Tensor:
        with autocast(device, precision):
            return torch.cat([model(part.contiguous(memory_format=layout)) for part in pixels.split(batch)]).float()

    name = "eager float32" if precision == "float32" else f"eager {precision} autocast"
    return {f"{name}, batch {size}": partial(run, size) for size in ((480,) if device.type == "cuda" else (4, 15))}


@torch.no_grad()
def iresnet34(device: torch.device) -> Iterator[Comparison]:
    model, on_gpu = random_iresnet34(device), device.type == "cuda"
    pixels = probe_images(112, 7680 if on_gpu else 128).to(device)
    sample = pixels if on_gpu else pixels[:60]
    baselines = {precision: fastest(eager(model, device, precision), sample) for precision in precisions(device)}
    yield from compare("iresnet34", model, pixels, baselines, IRESNET34_FLOPS)


def precisions(device: torch.device) -> list[Precision]:
    """Return float32, and the device's 16-bit type if it has one."""
    return ["float32", *filter(None, [half_precision(device)])]


def onnx_loops(path: Path) -> dict[str, Runner]:
    """Return the usual ways to run an ONNX file whose batch is fixed at 1, by name."""
    switch_off_telemetry()
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    cv2.setNumThreads(torch.get_num_threads())
    session, network = onnxruntime.InferenceSession(path, options), cv2.dnn.readNetFromONNX(str(path))

    def with_opencv(image: np.ndarray) -> np.ndarray:
        network.setInput(image)
        return network.forward().copy()

    def loop(one: Callable[[np.ndarray], np.ndarray]) -> Runner:
        return lambda images: torch.from_numpy(np.concatenate([one(image[None]) for image in images.cpu().numpy()]))

    return {
        "OpenCV loop on the CPU": loop(with_opencv),
        "ONNX Runtime loop on the CPU": loop(lambda image: session.run(None, {"data": image})[0]),
    }


def sface(device: torch.device) -> Iterator[Comparison]:
    """Yield the comparisons for SFace. The baselines run on the CPU, whatever the device."""
    pixels = probe_images(112, 7680 if device.type == "cuda" else 256)
    with sface_file() as path:
        baselines = {"float32": fastest(onnx_loops(path), pixels[:96])}
        model = load_model(resolve("sface", weights=str(path)))
        yield from compare(name_of(path), model, pixels.to(device), baselines, SFACE_FLOPS)


def fastest(runners: dict[str, Runner], pixels: Tensor) -> tuple[str, Tensor, float]:
    """Return the name, the rows and the rate of the fastest runner."""
    return max(((name, *rate(run, pixels)) for name, run in runners.items()), key=lambda result: result[2])


def compare(
    name: str, model: FaceModel, pixels: Tensor, baselines: dict[str, tuple[str, Tensor, float]], flops: float
) -> Iterator[Comparison]:
    """Yield each precision against the float32 baseline, and against one of its own precision if there is one."""
    expected = baselines["float32"][1]
    for precision in precisions(pixels.device):
        passes = 80_000 if precision == "float32" else 600_000  # Embedding RFW, and explaining it.
        with keeping_freed_memory(pixels.device):
            rows, our_rate = rate(prepare(model, pixels.device, precision, passes=passes), pixels)
        error = ((rows[: len(expected)] - expected).norm(dim=1) / expected.norm(dim=1)).max().item()
        agreement, agrees = f"embeddings within {error:.0e} of their length", error <= BUDGET[precision]
        for kind, (baseline, _, their_rate) in baselines.items():
            if kind in ("float32", precision):
                work = f"Forward pass of {name}, {precision}"
                yield Comparison(work, baseline, "images", our_rate, their_rate, agreement, agrees, flops)


@without_tf32()
def rate(network: Callable[[Tensor], Tensor], pixels: Tensor) -> tuple[Tensor, float]:
    """Return the rows, and the images per second in the second of two runs. No baseline may round to TF32."""
    network(pixels).cpu()
    rows, seconds = timed(lambda: network(pixels).cpu())
    return rows, len(pixels) / seconds
