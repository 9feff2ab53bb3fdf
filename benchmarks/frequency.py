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


def run(device: str) -> Iterator[Comparison]:
    on = torch.device(device)
    model, halved = networks.random_iresnet34(on), half_precision(on) is not None

    def eager(batch: int) -> Embed:
        return lambda x: torch.cat([model(part) for part in torch.from_numpy(x).to(on).split(batch)]).cpu().numpy()

    baselines = {
        f"per-pair eager float32, batch {batch}": eager(batch) for batch in ((30,) if on.type == "cuda" else (4, 30))
    }
    # 16 bits are used only from 512 images on.
    for name, reuse, images in (("RFW", 1.18, (44, 1024, 40_607)), ("BFW", 92, (93, 1024, 20_000))):
        count = images[2 if on.type == "cuda" else halved]
        work = f"Frequency explanation, iresnet34, {name}'s reuse ({reuse}x)"
        yield compare(work, model, *drawn(count, reuse), baselines, networks.IRESNET34_FLOPS, on)[0]

    with sface_file() as path:
        detector = path.with_name("yunet_n_dynamic.onnx")
        lfw = os.environ.get("FACEAUDIT_LFW") if detector.exists() else None
        sface = load_model(resolve("sface", weights=str(path)))
        loops = networks.onnx_loops(path)
        work = f"Frequency explanation, {name_of(path)}, "
        data = drawn(8192 if on.type == "cuda" else 1024 if halved else 240, 1)
        yield compare(work + "no reuse", sface, *data, loops, networks.SFACE_FLOPS, on, sample=32)[0]
        if lfw:
            data = lfw_pairs(Path(lfw), detector)
            found, means = compare(work + "60 pairs of LFW", sface, *data, loops, networks.SFACE_FLOPS, on, sample=60)
            apart = np.abs(means - KNOWN_ON_LFW).max()
            found.agreement += f"; {apart:.4f} from the known means"
            found.agrees &= bool(apart <= 0.005)
            yield found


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
    baselines: dict[str, Embed],
    flops: float,
    device: torch.device,
    sample: int = 6,
) -> tuple[Comparison, np.ndarray]:
    """Return the comparison with the fastest of the baselines, and our mean importances."""
    ours, seconds = timed(lambda: explain_pairs(model, crops, pairs, Bands(), device=device))
    some = pairs[: sample if ours.precision == "float32" else 64]
    for embed in baselines.values():
        importances(embed, crops, pairs[:1])
    best = min(baselines, key=lambda name: timed(lambda: importances(baselines[name], crops, pairs[:1]))[1])
    plain, their_seconds = timed(lambda: importances(baselines[best], crops, some))
    errors = ours.values[: len(some)] - plain
    per_pair, of_means = np.abs(errors).max(), np.abs(errors.mean(axis=0)).max()
    passes = len(np.unique(pairs)) * PASSES_PER_IMAGE
    return Comparison(
        work=f"{work}, {ours.precision}, {passes / seconds:,.0f} passes/s",
        baseline=f"{best}, on {len(some)} of {len(pairs):,} pairs",
        unit="pairs",
        ours=len(pairs) / seconds,
        theirs=len(some) / their_seconds,
        agreement=f"within {per_pair:.0e} per pair, {of_means:.0e} per mean",
        agrees=bool(of_means <= 0.002 and (ours.precision != "float32" or per_pair <= 1e-4)),
        flops=flops * passes / len(pairs),
    ), ours.values.mean(axis=0)
