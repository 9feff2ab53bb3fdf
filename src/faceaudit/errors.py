"""Define the failures that users see without a traceback."""

import re
from typing import NamedTuple

EXPLAINED = 3
"""The exit status of a job that has told the user what went wrong."""

KILLED = "a job crashed or was killed, perhaps for lack of memory. Finished work is kept."
_FULL_DISK = "the disk is full. Free some space and run again: finished work is kept."
_NO_MEMORY = "there is not enough memory. Free some, or use fewer faces or pairs, and run again: finished work is kept."
_NO_GPU_MEMORY = (
    "the GPU is out of memory. Use a larger or emptier one. To train, you can also use more GPUs (the total batch "
    "stays), 16 bits as the schedule's precision, or a smaller batch_size, which changes the recipe."
)
# Libraries report these under many classes, and Snakemake only as text.
_SHORTAGES = {
    "OutOfMemoryError|CUDA (error: )?out of memory|CU(BLAS|DNN)_STATUS_ALLOC_FAILED|GPU is out of mem": _NO_GPU_MEMORY,
    "No space left on device|Disk quota exceeded|File too large|disk is full": _FULL_DISK,
    "not enough memory|MemoryError|(Cannot|can't) allocate memory|Failed to allocate|bad_alloc": _NO_MEMORY,
    "crashed or was killed|BrokenProcessPool|Signals.SIGKILL|exit status 137": KILLED,
}


class UserError(ValueError):
    """A mistake that the user can mend. The message names the file, the row or key, and the cure."""


class Fault(NamedTuple):
    """What is broken in a model's set-up, and how to mend it, each in whole sentences."""

    problem: str
    cure: str


def shortage(failure: BaseException | str) -> str | None:
    """Return one line for a failure that comes from a lack of disk, memory or GPU memory, and None for any other."""
    text = failure if isinstance(failure, str) else f"{type(failure).__name__}: {failure}"
    return next((line for pattern, line in _SHORTAGES.items() if re.search(pattern, text)), None)
