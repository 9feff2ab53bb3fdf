"""`faceaudit verify` at one and at ten times the usual size: does its time grow linearly, and how much does it hold?

The faces are generated 112 px crops, and the model is a linear map to 512 outputs, so that everything but the
network shows. Memory is the peak of the largest job, without the pages of the memory-mapped crop store.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from PIL import Image

from faceaudit.data.synthetic import draw_portrait

SIZES = ((40_000, 1_000_000), (400_000, 10_000_000))
IMAGES_PER_PERSON = 4
MODEL = """from torch import nn
def build():
    return nn.Sequential(nn.AvgPool2d(7), nn.Flatten(), nn.Linear(768, 512))
"""


def write_inputs(folder: Path, faces: int, pairs: int) -> None:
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


def audit(folder: Path) -> tuple[float, float]:
    """Return the seconds that the audit takes, and the most gigabytes that one of its processes holds."""
    command = "verify faces.csv --pairs pairs.parquet --aligned --model linear:build --color rgb --mean 0 --std 255"
    command += " --size 112"
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(
        [
            Path(sys.executable).with_name("faceaudit"),
            *command.split(),
            "--audit-anyway",
            "--by",
            "group",
            "--out",
            "out",
        ],
        cwd=folder,
        stdout=subprocess.DEVNULL,
    )
    while process.poll() is None:
        try:
            peak = max(
                [peak, *(info.rss - info.shared for info in map(psutil.Process.memory_info, process.children(True)))]
            )
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.1)
    if process.returncode:
        sys.exit(process.returncode)
    return time.perf_counter() - start, peak / 1e9


if __name__ == "__main__":
    print("| faces | pairs | time | memory |\n|---|---|---|---|")
    for faces, pairs in SIZES:
        with tempfile.TemporaryDirectory() as scratch:
            write_inputs(Path(scratch), faces, pairs)
            seconds, gigabytes = audit(Path(scratch))
        print(f"| {faces:,} | {pairs:,} | {seconds:.0f} s | {gigabytes:.1f} GB |", flush=True)
