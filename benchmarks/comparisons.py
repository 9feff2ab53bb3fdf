"""How often is an equal model called worse, and a worse one found?

Run `python -m benchmarks.comparisons`. The gate fails on exactly these verdicts.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import ndtri

from benchmarks.calibration import DESIGNS, Design, simulate
from benchmarks.populations import THRESHOLD, two_models
from faceaudit.metrics import Statistics, audit_verification

FMR = 0.01
POINTS = {"fitted": {"fmr": FMR}, "given": {"threshold": THRESHOLD}}


def is_worse(design: Design, fnmr: float, factor: float, likeness: float, point: str, seed: int) -> bool:
    """Return whether some rate is called worse, where the first group's FNMR has risen by a factor."""
    groups = len(design.people)
    old, new = two_models(seed, [FMR] * groups, [fnmr] * groups, likeness, design.people, design.images, design.pairing)
    new["score"] += np.where(new["genuine"] & (new["group"] == "g0"), ndtri(fnmr) - ndtri(factor * fnmr), 0)
    tables = audit_verification({"old": old, "new": new}, ["group"], Statistics(**POINTS[point], tar_at=(), seed=seed))
    return bool((tables["comparison"]["verdict"] == "worse").any())


def called_worse(runs: int, design: Design, fnmr: float, factor: float, likeness: float, point: str) -> float:
    """Return the share of runs in which `is_worse`."""
    return float(np.mean(simulate(partial(is_worse, design, fnmr, factor, likeness, point), runs, 5)))


def main() -> None:
    """Print every figure."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400, help="simulations; a quarter as many for the worse models")
    runs = parser.parse_args().runs
    cases = {
        "equal, unrelated scores": (runs, 0.1, 1, 0.0, "given"),
        "equal, related scores": (runs, 0.1, 1, 0.9, "fitted"),
        "equal, few errors": (runs, 0.005, 1, 0.9, "fitted"),
        "one group's FNMR from 10% to 20%": (runs // 4, 0.1, 2, 0.9, "fitted"),
        "one group's FNMR from 0.5% to 5%": (runs // 4, 0.005, 10, 0.9, "fitted"),
    }
    designs = list(DESIGNS.items())[:4]
    found = {
        name: {case: called_worse(count, design, *rest) for case, (count, *rest) in cases.items()}
        for name, design in designs
    }
    print(f"Some rate is called worse\n{pd.DataFrame(found).map('{:.1%}'.format).to_string()}")


if __name__ == "__main__":
    main()
