"""What every rule runs: `python -m faceaudit.jobs ORDER FILES LOG`, the first two in JSON."""

import gc
import os
import signal
import sys

from faceaudit.jobs import warm

signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches Snakemake too, which ends its jobs.
arguments, under_torchrun = sys.argv[1:], "LOCAL_RANK" in os.environ
status = None if under_torchrun else warm.delegate(arguments)
if status is None:
    # A short job would spend much of its time collecting garbage while torch loads, and taking torch apart at the end.
    gc.set_threshold(100_000)
    os.environ.update(warm.ONE_NUMPY_THREAD)
    from faceaudit.jobs.execute import execute

    status = execute(*arguments)
(sys.exit if under_torchrun else os._exit)(status)
