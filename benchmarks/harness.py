"""What every benchmark shares. A benchmark is a function that takes a device and yields `Comparison`s."""

import resource
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import torch


@dataclass
class Comparison:
    """One piece of work, done by faceaudit and by a baseline in the same run.

    Attributes:
        ours, theirs: Units of work per second.
        agreement: What was compared, and how far the two results lie apart.
        agrees: Whether that is within the budget.
        flops: Floating-point operations that faceaudit spends per unit, where a network dominates.
    """

    work: str
    baseline: str
    unit: str
    ours: float
    theirs: float
    agreement: str
    agrees: bool
    flops: float | None = None


def timed[Result](work: Callable[[], Result]) -> tuple[Result, float]:
    """Return what `work` returns, and the seconds it took. `work` must end with its result on the host."""
    start = time.perf_counter()
    result = work()
    return result, time.perf_counter() - start


def peak_memory(device: "torch.device") -> float:
    """Return the most gigabytes held so far: on a GPU its own, else by this process or one of its children."""
    if device.type == "cuda":
        import torch

        return torch.cuda.max_memory_allocated(device) / 1e9
    return max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)) / 1e6
