"""Running one job: its log, its lock, and what the user hears if it fails."""

import importlib
import json
import logging
import os
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from faceaudit.data.fetch.sources import local
from faceaudit.errors import EXPLAINED, UserError, shortage
from faceaudit.jobs.job import Job

logger = logging.getLogger("faceaudit")


def execute(order: str, files: str, log: str, *, forked: bool = False) -> int:
    """Run one job, and return its exit status."""
    job = Job(**json.loads(local(order)), **json.loads(files))
    # Snakemake talks on stderr. With the jobs on stdout, the command line can show one without the other.
    sys.stderr = sys.stdout
    logging.raiseExceptions = False  # On a full disk, each line of the log would print a traceback.
    terminal = logging.StreamHandler()
    terminal.setLevel(logging.INFO if "SLURM_JOB_ID" in os.environ else logging.WARNING)
    logger.handlers, logger.propagate = [terminal], False
    logger.setLevel(logging.INFO)
    try:
        file = logging.FileHandler(log)
        file.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
        logger.addHandler(file)
        logger.info("%s runs in process %d%s", job.name, os.getpid(), ", forked from a server" * forked)
        return _run(job) if "LOCAL_RANK" in os.environ else _supervise(job, [order, files, log])
    except Exception as error:
        if line := shortage(error):  # Several jobs may meet it, so it goes where the command line can say it once.
            logger.info("%r", error)
            os.write(2, f"Error: {line}\n".encode())
        elif isinstance(error, UserError | OSError):
            logger.error("Error: %s", error)
        else:
            logger.exception("Job %s failed. This is a fault in faceaudit; please report it.", job.name)
    finally:
        sys.stdout.flush()
    return EXPLAINED


def _supervise(job: Job, arguments: list[str]) -> int:
    state = Path(job.context["state"])
    state.mkdir(parents=True, exist_ok=True)
    # A job can outlive a killed Snakemake. Its successor waits here rather than write the same files beside it.
    with FileLock(state.with_suffix(".lock")):
        if job.name.startswith("train_") and job.context["gpus"] > 1:
            torchrun = ["-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={job.context['gpus']}"]
            status = subprocess.call([sys.executable, *torchrun, "-m", "faceaudit.jobs", *arguments])
        else:
            status = _run(job)
        if status == 0:
            shutil.rmtree(state, ignore_errors=True)
    return status


def _run(job: Job) -> int:
    importlib.import_module(f"faceaudit.jobs.{job.name}").run(job)
    return 0
