"""Share rows among forked processes, since threads would spend their time waiting for the interpreter's lock."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

_ROWS_PER_BLOCK = 64
_work: Callable[[range], Any]


def in_blocks[Result](
    work: Callable[[range], Result], count: int, workers: int
) -> Generator[tuple[range, Result], None, None]:
    """Yield each block of `range(count)` with its `work`, in order. Only the results need to be picklable."""
    step = max(1, min(_ROWS_PER_BLOCK, count // (4 * workers)))
    blocks = [range(count)[start : start + step] for start in range(0, count, step)]
    workers = min(workers, len(blocks))
    if workers <= 1 or multiprocessing.current_process().daemon:  # A daemon may have no children.
        yield from zip(blocks, map(work, blocks), strict=True)
        return
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start_worker, (work,))
    try:
        yield from zip(blocks, pool.map(_run, blocks), strict=True)
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(work: Callable[[range], Any]) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _run(block: range) -> Any:
    return _work(block)


def _exit_with_parent() -> None:
    """Exit when the parent does, since a worker would otherwise outlive a killed job and hold its lock."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
