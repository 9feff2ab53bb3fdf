"""Time forward passes of iresnet34 and of an ONNX model against eager PyTorch, ONNX Runtime and OpenCV."""

from collections.abc import Callable, Iterator
from operator import itemgetter
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.harness import Comparison, timed
from benchmarks.sface import name_of, sface_file
from faceaudit.models.base import FaceModel, probe_images, without_tf32
from faceaudit.models.catalogue import resolve
from faceaudit.models.inference.allocator import keeping_freed_memory
from faceaudit.models.inference.runtime import half_precision, prepare
from faceaudit.models.load import load_model
from faceaudit.telemetry import switch_off_telemetry

BUDGET = {"float32": 3e-5, "float16": 1e-2, "bfloat16": 8e-2}
IRESNET34_FLOPS = 8.92e9
SFACE_FLOPS = 1.15e9


def run(device: str) -> Iterator[Comparison]:
    yield from iresnet34(torch.device(device))
    with sface_file() as path:
        yield from sface(path, torch.device(device))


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


@torch.no_grad()
def iresnet34(device: torch.device) -> Iterator[Comparison]:
    model, on_gpu = random_iresnet34(device), device.type == "cuda"
    pixels = probe_images(112, 4096 if on_gpu else 64).to(device)
    sample = pixels if on_gpu else pixels[:16]
    baselines = [
        rate(lambda x, batch=batch: torch.cat([model(part) for part in x.split(batch)]), sample)
        for batch in ((128, 512) if on_gpu else (2, 4, 16))
    ]
    yield from compare("iresnet34", model, pixels, "eager float32", max(baselines, key=itemgetter(1)), IRESNET34_FLOPS)


def onnx_loops(path: Path) -> dict[str, Callable[[np.ndarray], np.ndarray]]:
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

    def loop(one: Callable[[np.ndarray], np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
        return lambda images: np.concatenate([one(image[None]) for image in images])

    return {
        "OpenCV loop on the CPU": loop(with_opencv),
        "ONNX Runtime loop on the CPU": loop(lambda image: session.run(None, {"data": image})[0]),
    }


def sface(path: Path, device: torch.device) -> Iterator[Comparison]:
    """Yield the comparisons for SFace. The baselines run on the CPU, whatever the device."""
    pixels = probe_images(112, 4096 if device.type == "cuda" else 128)
    baselines = {
        name: rate(lambda x, loop=loop: torch.from_numpy(loop(x.numpy())), pixels[:48])
        for name, loop in onnx_loops(path).items()
    }
    best = max(baselines, key=lambda name: baselines[name][1])
    model = load_model(resolve("sface", weights=str(path)))
    yield from compare(name_of(path), model, pixels.to(device), best, baselines[best], SFACE_FLOPS)


def compare(
    name: str, model: FaceModel, pixels: Tensor, baseline: str, theirs: tuple[Tensor, float], flops: float
) -> Iterator[Comparison]:
    expected, their_rate = theirs
    for precision in filter(None, ("float32", half_precision(pixels.device))):
        passes = 80_000 if precision == "float32" else 600_000  # Embedding RFW, and explaining it.
        with keeping_freed_memory(pixels.device):
            rows, our_rate = rate(prepare(model, pixels.device, precision, passes=passes), pixels)
        error = ((rows[: len(expected)] - expected).norm(dim=1) / expected.norm(dim=1)).max().item()
        agreement = f"embeddings within {error:.0e} of their length"
        work = f"Forward pass of {name}, {precision}"
        yield Comparison(work, baseline, "images", our_rate, their_rate, agreement, error <= BUDGET[precision], flops)


@without_tf32()
def rate(network: Callable[[Tensor], Tensor], pixels: Tensor) -> tuple[Tensor, float]:
    """Return the rows, and the images per second in the second of two runs. No baseline may round to TF32."""
    network(pixels).cpu()
    rows, seconds = timed(lambda: network(pixels).cpu())
    return rows, len(pixels) / seconds
