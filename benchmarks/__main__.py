"""Run each stage beside its baseline, check that the results agree, and print a table of the ratios."""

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

ON_ANY_DEVICE = ("networks", "frequency", "training")
ON_THE_CPU = ("alignment", "resampling")


def matmul_peak(device: torch.device) -> float:
    """Operations per second in a large matrix product, at the best precision that we use.

    It is also tried as a 1x1 convolution, which on a CPU goes through another library that may be twice as fast.
    """
    side = 8192 if device.type == "cuda" else 1536
    matrix = torch.randn(side, side, device=device, dtype=getattr(torch, half_precision(device) or "float32"))
    image = matrix.view(1, side // 32, 32, side).permute(0, 3, 1, 2)
    products = (lambda: matrix @ matrix, lambda: torch.conv2d(image, matrix[:, :, None, None]))

    def seconds(product: Callable[[], torch.Tensor]) -> float:
        return timed(lambda: [product() for _ in range(4)][-1].flatten()[0].item())[1]

    return 8 * side**3 / min(map(seconds, products * 4))


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(ON_ANY_DEVICE + ON_THE_CPU)}; by default all")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--tests", action="store_true", help="first run the tests that need a GPU")
    options = parser.parse_args()
    try:
        device, failed = choose_device(options.device), False
    except UserError as error:
        parser.error(str(error))
    if options.tests:
        files = [file for file in Path("tests").rglob("test_*.py") if "mark.gpu" in file.read_text()]
        pytest = [sys.executable, "-m", "pytest", "-q", "-m", "gpu", "--continue-on-collection-errors"]
        failed = subprocess.call([*pytest, *files]) != 0

    peak = matmul_peak(device)
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else f"{os.cpu_count()} CPU cores"
    precision = half_precision(device) or "float32"
    print(f"{hardware}, torch {torch.__version__}, {precision} matmul peak {peak / 1e9:,.0f} GFLOP/s\n")
    print("| work | baseline | ours, per s | baseline, per s | ratio | of peak | peak memory | agreement |")
    print("|---" * 8 + "|")
    for name in options.names or ON_ANY_DEVICE + ON_THE_CPU * (device.type == "cpu"):
        peak_memory(device)
        for row in importlib.import_module(f"benchmarks.{name}").run(device.type):
            share = f"{row.ours * row.flops / peak:.0%}" if row.flops else ""
            rates = f"{row.ours:,.4g} {row.unit} | {row.theirs:,.4g} | {row.ours / row.theirs:,.2f}x"
            agreement = row.agreement if row.agrees else f"DISAGREE: {row.agreement}"
            print(
                f"| {row.work} | {row.baseline} | {rates} | {share} | {peak_memory(device):.1f} GB | {agreement} |",
                flush=True,
            )
            failed |= not row.agrees
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
