"""Run `python -m faceaudit.jobs STEP FILES LOG`, as every rule does. The first two are JSON."""

import gc
import os
import signal
import sys

from faceaudit.jobs import warm

signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches Snakemake too, which ends its jobs.
if (status := warm.delegate(sys.argv[1:])) is None:
    # A short job would spend much of its time collecting garbage while torch loads, and taking torch apart at the end.
    gc.set_threshold(100_000)
    os.environ.update(warm.ONE_NUMPY_THREAD)
    from faceaudit.jobs.execute import execute

    status = execute(*sys.argv[1:])
(sys.exit if "LOCAL_RANK" in os.environ else os._exit)(status)
