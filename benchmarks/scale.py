"""Very large audits: how long they take, and how much they hold. Each row runs in a process of its own.

- `crops`: `faceaudit verify` on generated 112 px crops. The model is a linear map to 512 outputs, so that everything
  but the network shows.
- `embeddings`: `faceaudit verify --embeddings` on a million faces.
- `search`: a gallery of 100,000, beside the exact search of faiss (`pip install faiss-cpu`) on the same cores.
- `groups`: a million scores in ever more groups.

Memory is the peak of all of a run's processes together: without, and then with, the pages of files that they have
mapped, which the system can take back. Pages that processes share count once for each.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from PIL import Image
from threadpoolctl import threadpool_limits

from benchmarks.harness import timed
from faceaudit.data.formats.limits import MAX_GROUPS
from faceaudit.data.synthetic import draw_portrait
from faceaudit.metrics import audit_verification
from faceaudit.metrics.frames import MOST_GROUPS
from faceaudit.metrics.further.search import Gallery

IMAGES_PER_PERSON, PAIRS_PER_FACE, WIDTH = 4, 25, 512
# It reads off the textures that carry the identities. A poor model would be diagnosed, and that would be timed too.
MODEL = """import numpy as np, torch
from torch import nn
from faceaudit.data.synthetic import _textures, draw_portrait
@torch.no_grad()
def build():
    torch.manual_seed(0)
    waves = torch.tensor(_textures(112)).reshape(-1, 1, 112, 112).repeat(1, 3, 1, 1).flatten(1)
    usual = np.mean([draw_portrait(person, 0) for person in range(100)], axis=0).transpose(2, 0, 1) / 255
    read = nn.Linear(*waves.T.shape)
    read.weight[:] = waves - waves.mean(1, keepdim=True)
    read.bias[:] = -read.weight @ torch.tensor(usual).float().flatten()
    return nn.Sequential(nn.Flatten(), read, nn.Linear(len(waves), 512, bias=False))
"""


def write_crops(folder: Path, faces: int, pairs: int) -> None:
    rows, random = np.arange(faces), np.random.default_rng(0)
    person = rows // IMAGES_PER_PERSON
    paths = pd.Series([f"{row // 1000}/{row}.jpg" for row in rows])
    for row, path in enumerate(paths):
        (folder / path).parent.mkdir(exist_ok=True)
        Image.fromarray(draw_portrait(person[row], row)).save(folder / path)
    pd.DataFrame({"path": paths, "identity": person, "group": person % 4}).to_csv(folder / "faces.csv", index=False)
    first = np.arange(pairs) % faces
    step = 4 * IMAGES_PER_PERSON * (np.arange(pairs) // faces * 40 + random.integers(1, 40, pairs))
    second = np.where(step < 4 * IMAGES_PER_PERSON * 40, person[first] * 4 + (first + 1) % 4, (first + step) % faces)
    sides = {"path_a": pd.Categorical.from_codes(first, paths), "path_b": pd.Categorical.from_codes(second, paths)}
    pd.DataFrame({**sides, "genuine": person[first] == person[second]}).to_parquet(folder / "pairs.parquet")
    (folder / "linear.py").write_text(MODEL)


def embeddings_of(person: np.ndarray, seed: int = 0) -> np.ndarray:
    """Return an embedding for each face, given the numbers of their people. A few genuine pairs in a hundred fail."""
    random = np.random.default_rng(seed)
    vectors = random.standard_normal((len(person), WIDTH), np.float32)
    vectors *= random.lognormal(0.1, 0.3, (len(person), 1)).astype(np.float32)
    vectors += random.standard_normal((person.max() + 1, WIDTH), np.float32)[person]
    return vectors


def watched(folder: Path, command: str) -> str:
    """Return the cells for the time and the memory of a `faceaudit` command."""
    line = [Path(sys.executable).with_name("faceaudit"), *command.split(), "--by", "group", "--out", "out"]
    start, peak, process = time.perf_counter(), np.zeros(2), psutil.Popen(line, cwd=folder, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            held = [each.memory_info() for each in (process, *process.children(recursive=True))]
            peak = np.maximum(peak, np.sum([(info.rss - info.shared, info.rss) for info in held], axis=0) / 1e9)
        time.sleep(0.1)
    if process.returncode:
        sys.exit(process.returncode)
    return f"{time.perf_counter() - start:.0f} s | {peak[0]:.1f} GB; {peak[1]:.1f} GB"


def crops(folder: Path, faces: int) -> str:
    write_crops(folder, faces, faces * PAIRS_PER_FACE)
    model = "--model linear:build --color rgb --mean 0 --std 255 --size 112"
    cells = watched(folder, f"verify faces.csv --pairs pairs.parquet --aligned {model}")
    return f"`verify` on {faces:,} crops and {faces * PAIRS_PER_FACE:,} pairs | {cells} |"


def embeddings(folder: Path, faces: int) -> str:
    person = np.random.default_rng(0).permutation(faces) // IMAGES_PER_PERSON
    pd.DataFrame({"identity": person, "group": person % 4}).to_csv(folder / "faces.csv", index=False)
    np.save(folder / "saved.npy", embeddings_of(person))
    cells = watched(folder, "verify faces.csv --embeddings saved.npy")
    return f"`verify --embeddings` on {faces:,} faces, {WIDTH} wide | {cells} |"


def search(folder: Path, size: int) -> str:
    """Half of the probes are of enrolled people. faiss finds the best two, the fewest that hold somebody else."""
    enrolled, people = np.arange(size), np.arange(size) + size // 2
    photos, probes = np.split(embeddings_of(np.concatenate([enrolled, people])), 2)
    threads = len(os.sched_getaffinity(0))
    with threadpool_limits(1):  # as in a job
        (own, other, who), seconds = timed(lambda: Gallery(photos, enrolled, threads).search(probes, people))
    cells = f"{size:,} probes against a gallery of {size:,} | {seconds:.0f} s | |"
    if not find_spec("faiss"):
        return f"{cells} faiss is not installed"
    import faiss

    def exact() -> tuple[np.ndarray, np.ndarray]:
        faiss.normalize_L2(photos)
        faiss.normalize_L2(probes)
        return faiss.knn(probes, photos, 2, faiss.METRIC_INNER_PRODUCT)

    (scores, found), their_seconds = timed(exact)
    mate = found == people[:, None]
    stranger = np.arange(size), mate[:, 0].astype(int)
    apart = max(np.abs(scores[stranger] - other).max(), np.abs(scores - own[:, None])[mate].max())
    return (
        f"{cells} {their_seconds / seconds:.2f}x faiss {faiss.__version__} ({their_seconds:.0f} s); scores within "
        f"{apart:.0g}, and {np.count_nonzero(found[stranger] != who)} such near ties went to another person"
    )


def scores_in(groups: int, count: int = 1_000_000, people: int = 100_000) -> pd.DataFrame:
    """Return pairs of which a tenth are genuine, and a fifth cross groups. The first group has more false matches."""
    random, size = np.random.default_rng(0), people // groups
    group, genuine = random.integers(0, groups, count), random.random(count) < 0.1
    first = random.integers(0, size, count)
    second = np.where(genuine, first, (first + random.integers(1, size, count)) % size)
    score = random.normal(np.where(genuine, 0.5, 0.05 + 0.1 * (group == 0)), 0.12)
    other = np.where(~genuine & (random.random(count) < 2 / 9), random.integers(0, groups, count), group)
    names = pd.array([f"g{number}" for number in range(groups)])
    people = {"identity_a": group * size + first, "identity_b": other * size + second}
    return pd.DataFrame(
        {"score": score, "genuine": genuine, "group_a": names[group], "group_b": names[other], **people}
    )


def groups(folder: Path, count: int) -> str:
    """The commands take fewer groups than Python does."""
    pairs = scores_in(count)
    Path("/proc/self/clear_refs").write_text("5")
    tables, seconds = timed(lambda: audit_verification({"model": pairs}, ["group"]))
    peak = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1e6
    exceeding = tables["metrics"].query("verdict == 'exceeds' and metric == 'fmr'")["group"]
    row = f"A million scores in {count:,} groups, from Python | {seconds:.0f} s | {peak:.2f} GB | "
    row += f"the FMR exceeds for {', '.join(exceeding) or 'none'}"
    if count > MAX_GROUPS:
        return row
    pairs.to_parquet(folder / "scores.parquet")
    return f"{row} |\n| The same through `scores` | {watched(folder, 'scores scores.parquet')} |"


ROWS: dict[Callable[[Path, int], str], tuple[int, ...]] = {
    crops: (40_000, 400_000),
    embeddings: (100_000, 1_000_000),
    search: (100_000,),
    groups: (100, 400, MOST_GROUPS),
}


def main() -> None:
    rows = {row.__name__: row for row in ROWS}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(rows)}; by default all")
    parser.add_argument("--size", type=int, action="append", help="a number of faces or groups to take instead")
    options = parser.parse_args()
    if unknown := set(options.names) - set(rows):
        parser.error(f"there is no row '{unknown.pop()}'")
    print("| work | time | memory | result |\n|---|---|---|---|")
    for row in map(rows.__getitem__, options.names or rows):
        for size in options.size or ROWS[row]:
            with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1, get_context("spawn")) as process:
                print(f"| {process.submit(row, Path(scratch), size).result()} |", flush=True)


if __name__ == "__main__":
    main()
