"""End every process of a run on Ctrl-C or SIGTERM."""

import atexit
import logging
import os
import signal
import threading
from contextlib import suppress
from functools import partial
from types import FrameType
from typing import NoReturn

STOPPED = "Stopped. Finished work is kept: run the same command to go on."
_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_TICK = 0.25  # seconds


def stop_on_signals() -> None:
    """Make Ctrl-C and SIGTERM kill this process's descendants, print one line and raise SystemExit.

    Snakemake answers SystemExit by cancelling its cluster jobs and releasing its lock.
    """
    for number in _SIGNALS:
        signal.signal(number, _stop)


def _stop(received: int, frame: FrameType | None) -> NoReturn:
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    logging.disable()  # Snakemake would report each killed job as an error.
    _kill_descendants()
    with suppress(OSError):
        os.write(2, f"{STOPPED}\n".encode())
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # A second Ctrl-C does not wait for a cluster to answer.
    signal.signal(signal.SIGALRM, partial(_leave_daemons, received))
    signal.setitimer(signal.ITIMER_REAL, _TICK, _TICK)
    atexit.register(signal.setitimer, signal.ITIMER_REAL, 0)
    raise SystemExit(128 + received)


def _leave_daemons(received: int, alarm: int, frame: FrameType | None) -> None:
    """End a wait for a daemon thread. Once its jobs are cancelled, Snakemake waits for one that sleeps for minutes."""
    if frame and isinstance(thread := frame.f_locals.get("self"), threading.Thread) and thread.daemon:
        raise SystemExit(128 + received)


def _kill_descendants() -> None:
    """Suspend them all first, so that none starts another or leaves an orphan."""
    import psutil

    suspended: set[psutil.Process] = set()
    while running := set(psutil.Process().children(recursive=True)) - suspended:
        for process in running:
            with suppress(psutil.Error):
                process.suspend()
        suspended |= running
    for process in suspended:
        with suppress(psutil.Error):
            process.kill()
