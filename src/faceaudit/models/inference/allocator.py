"""Make glibc reuse freed memory, which avoids page faults in CPU training and inference."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

from faceaudit.models.inference.arrays import Device

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4
_NEVER = -1
_KEEPING = {_MMAP_MAX: 0, _TRIM_THRESHOLD: _NEVER}
# glibc adapts its thresholds until one is set. These are the values at which it would have settled.
_USUAL = {_MMAP_MAX: 65536, _MMAP_THRESHOLD: 32 << 20, _TRIM_THRESHOLD: 64 << 20}


@contextmanager
def keeping_freed_memory(device: Device) -> Iterator[None]:
    """Make malloc reuse large blocks, as torch itself does on a GPU, and release them on exit.

    glibc returns every large tensor to the kernel, which must clear its pages for the next. That can be a third of a
    training step.
    """
    if device.type != "cpu" or platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    for setting in _KEEPING.items():
        libc.mallopt(*setting)
    try:
        yield
    finally:
        for setting in _USUAL.items():
            libc.mallopt(*setting)
        libc.malloc_trim(0)
