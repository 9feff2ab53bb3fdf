"""The frequency explanation, beside the plain per-pair implementation, which is timed on a sample of the pairs.

Our time includes preparing the model and any check of 16 bits. With `$FACEAUDIT_LFW`, a folder that the `lfw` reader
opens, SFace explains pairs 271 to 330 of LFW, whose mean importances are known.
"""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from benchmarks import networks
from benchmarks.harness import Comparison, timed
from benchmarks.plain_frequency import Embed, importances
from benchmarks.sface import name_of, sface_file
from faceaudit.data.images.crops import write_crops
from faceaudit.data.readers import read_dataset
from faceaudit.data.synthetic import draw_portrait
from faceaudit.explain.bands import Bands
from faceaudit.explain.frequency import explain_pairs
from faceaudit.models.base import FaceModel, without_tf32
from faceaudit.models.catalogue import resolve
from faceaudit.models.inference.runtime import half_precision
from faceaudit.models.load import load_model

PASSES_PER_IMAGE = 15
KNOWN_ON_LFW = (0.147, 0.226, 0.187, 0.140, 0.098, 0.058, 0.040, 0.024, 0.020, 0.018, 0.013, 0.011, 0.010, 0.010)


def rfw(device: torch.device) -> Iterator[Comparison]:
    return iresnet34("RFW", 1.18, (142, 1024, 40_607), device)


def bfw(device: torch.device) -> Iterator[Comparison]:
    return iresnet34("BFW", 92, (142, 1024, 20_000), device)


def iresnet34(name: str, reuse: float, images: tuple[int, int, int], device: torch.device) -> Iterator[Comparison]:
    """Yield the comparisons on so many `images`: on a CPU, on one with 16 bits, which short jobs forgo, or on a GPU."""
    model, count = (
        networks.random_iresnet34(device),
        images[2 if device.type == "cuda" else bool(half_precision(device))],
    )
    baselines = [networks.eager(model, device, precision) for precision in networks.precisions(device)]
    work = f"Frequency explanation, iresnet34, {name}'s reuse ({reuse}x)"
    sample = 256 if device.type == "cuda" else 64 if len(baselines) > 1 else 8
    yield from compare(work, model, *drawn(count, reuse), baselines, networks.IRESNET34_FLOPS, device, sample)[0]


def sface(device: torch.device) -> Iterator[Comparison]:
    data = drawn(40_000 if device.type == "cuda" else 1024 if half_precision(device) else 240, 1)
    with sface_file() as path:
        yield from with_sface(path, "no reuse", *data, device)[0]


def lfw(device: torch.device) -> Iterator[Comparison]:
    with sface_file() as path:
        detector, folder = path.with_name("yunet_n_dynamic.onnx"), os.environ.get("FACEAUDIT_LFW")
        if folder and detector.exists():
            [found], means = with_sface(path, "60 pairs of LFW", *lfw_pairs(Path(folder), detector), device)
            apart = np.abs(means - KNOWN_ON_LFW).max()
            found.agreement += f"; {apart:.4f} from the known means"
            found.agrees &= bool(apart <= 0.005)
            yield found


def with_sface(
    path: Path, what: str, crops: np.ndarray, pairs: np.ndarray, device: torch.device
) -> tuple[list[Comparison], np.ndarray]:
    model, work = load_model(resolve("sface", weights=str(path))), f"Frequency explanation, {name_of(path)}, {what}"
    return compare(work, model, crops, pairs, [networks.onnx_loops(path)], networks.SFACE_FLOPS, device, sample=60)


def drawn(images: int, reuse: float) -> tuple[np.ndarray, np.ndarray]:
    """Crops, and distinct pairs that use each `reuse` times on average."""
    random = np.random.default_rng(0)
    people = np.stack([draw_portrait(person, 0, group=person) for person in range(min(images, 512))])
    crops = people[np.arange(images) % len(people)]
    crops += random.integers(0, 8, crops.shape, dtype=np.uint8)
    first = np.concatenate(
        [np.arange(0, images - 1, 2), np.arange(1, images, 2), *[np.arange(images)] * int(reuse // 2)]
    )
    steps = 1 + np.arange(len(first)) // images
    return crops, np.stack([first, (first + steps) % images], axis=1)[: round(images * reuse / 2)]


def lfw_pairs(folder: Path, detector: Path) -> tuple[np.ndarray, np.ndarray]:
    dataset = read_dataset("lfw", folder)
    rows, pairs = np.unique(dataset.pairs[["a", "b"]].to_numpy()[270:330], return_inverse=True)
    with tempfile.TemporaryDirectory() as scratch:
        store, faces = Path(scratch, "crops.npy"), dataset.faces.iloc[rows].reset_index(drop=True)
        settings = {"crop": "arcface", "size": 112, "resize": "bilinear", "aligned": False}
        write_crops(faces, dataset.root, store, **settings, detector=lambda: detector, threads=1)
        return np.load(store), pairs


@torch.no_grad()
@without_tf32()
def compare(
    work: str,
    model: FaceModel,
    crops: np.ndarray,
    pairs: np.ndarray,
    baselines: list[dict[str, Embed]],
    flops: float,
    device: torch.device,
    sample: int,
) -> tuple[list[Comparison], np.ndarray]:
    """Return a comparison with the fastest of each set of baselines, and our means. The first set is exact."""
    ours, seconds = timed(lambda: explain_pairs(model, crops, pairs, Bands(), device=device))
    some, passes = pairs[:sample], len(np.unique(pairs)) * PASSES_PER_IMAGE
    plain = [fastest(ways, crops, some, device) for ways in baselines]
    exact = plain[0][1]
    errors = ours.values[: len(some)] - exact
    per_pair, of_means = np.abs(errors).max(), np.abs(errors.mean(axis=0)).max()
    return [
        Comparison(
            work=f"{work}, {ours.precision}, {passes / seconds:,.0f} passes/s",
            baseline=f"per-pair {name}, on {len(some)} of {len(pairs):,} pairs",
            unit="pairs",
            ours=len(pairs) / seconds,
            theirs=len(some) / their_seconds,
            agreement=f"within {per_pair:.0e} per pair, {of_means:.0e} per mean"
            + f"; the baseline's means within {np.abs((values - exact).mean(axis=0)).max():.0e}"
            * (values is not exact),
            agrees=bool(of_means <= 0.002 and (ours.precision != "float32" or per_pair <= 1e-4)),
            flops=flops * passes / len(pairs),
        )
        for name, values, their_seconds in plain
    ], ours.values.mean(axis=0)


def fastest(
    ways: dict[str, Embed], crops: np.ndarray, pairs: np.ndarray, device: torch.device
) -> tuple[str, np.ndarray, float]:
    """Return the name of the fastest way, its importances, and the seconds that they take after a warm-up."""
    at_once = 16 if device.type == "cuda" else 2

    def run(name: str, count: int) -> tuple[np.ndarray, float]:
        return timed(lambda: importances(ways[name], crops, pairs[:count], device, at_once))

    best = min(ways, key=lambda name: min(run(name, at_once)[1] for _ in range(2)))
    return best, *run(best, len(pairs))
