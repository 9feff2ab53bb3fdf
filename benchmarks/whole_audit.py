"""Time a whole audit of `$FACEAUDIT_LFW` with SFace, from photos to error rates, against a plain OpenCV script.

Both are timed as commands. The script reads only the photos that pairs.txt names, and gives no intervals and no report.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import torch

from benchmarks import plain_audit
from benchmarks.harness import Comparison, timed


def run(device: torch.device) -> Iterator[Comparison]:
    if not (os.environ.get("FACEAUDIT_LFW") and os.environ.get("FACEAUDIT_TEST_DATA")):
        return
    lfw, models = Path(os.environ["FACEAUDIT_LFW"]), Path(os.environ["FACEAUDIT_TEST_DATA"], "models")
    model, detector = models / "sface.onnx", models / "yunet_n_dynamic.onnx"
    photos = sum(bool(path.read_bytes()) for path in lfw.rglob("*.jpg"))  # so that neither side pays for a cold disk
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", "from faceaudit.cli import main; main()", "verify", f"lfw:{lfw}"]
        command += ["--model", model, "--color", "rgb", "--mean", "0", "--std", "1", "--detector", detector]
        command += ["--by", "gender", "--fmr", str(plain_audit.FMR), "--device", str(device), "--out", folder]
        _, seconds = timed(lambda: subprocess.run(command, check=True, capture_output=True))
        rows = pd.read_csv(Path(folder, "tables/metrics.csv"))
    table = rows[(rows["by"] == "all") == (rows["group"] == "all")].set_index(["metric", "group"]).sort_index()
    script = [sys.executable, plain_audit.__file__, lfw, detector, model]
    printed, their_seconds = timed(lambda: subprocess.check_output(script))
    theirs = json.loads(printed)
    ours = {name: table.loc[[tuple(name.split())]].iloc[0] for name in theirs}
    yield Comparison(
        work=f"A whole audit of {photos:,} photos of LFW with SFace, {seconds:.0f} s",
        baseline=f"a plain OpenCV script, {their_seconds:.0f} s",
        unit="photos",
        ours=photos / seconds,
        theirs=photos / their_seconds,
        agreement="; ".join(f"{name} {ours[name].value:.3%} and {value:.3%}" for name, value in theirs.items()),
        # The script scores all impostor pairs, and faceaudit a million of them.
        agrees=all(ours[name].low <= value <= ours[name].high for name, value in theirs.items()),
    )
