"""Run each stage beside its baseline, check that the results agree, and print a table of the ratios.

Each row runs in a process of its own, so that neither its memory nor its failure touches the others.
"""

import argparse
import importlib
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import torch

from benchmarks.harness import peak_memory, timed
from faceaudit.errors import UserError
from faceaudit.models.inference.runtime import choose_device, half_precision

ON_ANY_DEVICE = (
    "networks.iresnet34",
    "networks.sface",
    "frequency.rfw",
    "frequency.bfw",
    "frequency.sface",
    "frequency.lfw",
    "training.iresnet34",
    "training.levi_hassner",
    "training.vit_face",
    "frozen_training.instructblip",
)
ON_THE_CPU = ("alignment.run", "resampling.run", "whole_audit.run")


def matmul_peak(device: torch.device) -> float:
    """Return the operations per second in a large matrix product, at the best precision that we use.

    It is also tried as a 1x1 convolution, which on a CPU goes through another library that may be twice as fast.
    """
    side = 8192 if device.type == "cuda" else 1536
    matrix = torch.randn(side, side, device=device, dtype=getattr(torch, half_precision(device) or "float32"))
    image = matrix.view(1, side // 32, 32, side).permute(0, 3, 1, 2)
    products = (lambda: matrix @ matrix, lambda: torch.conv2d(image, matrix[:, :, None, None]))

    def seconds(product: Callable[[], torch.Tensor]) -> float:
        return timed(lambda: [product() for _ in range(4)][-1].flatten()[0].item())[1]

    return 8 * side**3 / min(map(seconds, products * 4))


def print_row(name: str, device: torch.device, peak: float) -> bool:
    """Print a benchmark's comparisons, and return whether all their results agree."""
    module, function = name.split(".")
    agrees = True
    for row in getattr(importlib.import_module(f"benchmarks.{module}"), function)(device):
        share = f"{row.ours * row.flops / peak:.0%}" if row.flops else ""
        rates = f"{row.ours:,.5g} {row.unit} | {row.theirs:,.5g} | {row.ours / row.theirs:,.2f}x"
        agreement = row.agreement if row.agrees else f"DISAGREE: {row.agreement}"
        print(f"| {row.work} | {row.baseline} | {rates} | {share} | {peak_memory(device):.1f} GB | {agreement} |")
        agrees &= row.agrees
    return agrees


def main() -> int:
    known = ON_ANY_DEVICE + ON_THE_CPU
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"beginnings of {', '.join(known)}; by default all")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--tests", action="store_true", help="first run the tests that need a GPU")
    parser.add_argument("--peak", type=float, help=argparse.SUPPRESS)  # given to the process of a row
    options = parser.parse_args()
    try:
        device, failed = choose_device(options.device), False
    except UserError as error:
        parser.error(str(error))
    if options.peak:
        return int(not print_row(options.names[0], device, options.peak))
    usual = ON_ANY_DEVICE + ON_THE_CPU * (device.type == "cpu")
    names = [name for name in known if name.startswith(tuple(options.names))] if options.names else usual
    if not names:
        parser.error(f"no benchmark begins with {' or '.join(options.names)}")
    if options.tests:
        files = [file for file in Path("tests").rglob("test_*.py") if "mark.gpu" in file.read_text()]
        pytest = [sys.executable, "-m", "pytest", "-q", "-m", "gpu", "--continue-on-collection-errors"]
        failed = subprocess.call([*pytest, *files]) != 0

    peak = matmul_peak(device)
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else f"{os.cpu_count()} CPU cores"
    precision = half_precision(device) or "float32"
    print(f"{hardware}, torch {torch.__version__}, {precision} matmul peak {peak / 1e9:,.0f} GFLOP/s\n")
    print("| work | baseline | ours, per s | baseline, per s | ratio | of peak | peak memory | agreement |")
    print("|---" * 8 + "|", flush=True)
    for name in names:
        row = [sys.executable, "-um", "benchmarks", name, "--device", str(device), "--peak", str(peak)]
        if status := subprocess.call(row):
            print(f"| {name} | FAILED with status {status}{', as when memory runs out' * (status == -9)} |", flush=True)
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
