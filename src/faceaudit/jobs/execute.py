"""Running one job: its log, its lock, and what the user hears if it fails."""

import errno
import importlib
import json
import logging
import os
import shutil
import subprocess
import sys
from pathlib import Path

from filelock import FileLock

from faceaudit.data.sources import local
from faceaudit.errors import EXPLAINED, UserError
from faceaudit.jobs.job import Job

logger = logging.getLogger("faceaudit")


def execute(order: str, files: str, log: str, *, forked: bool = False) -> int:
    """Run one job, and return its exit status."""
    job = Job(**json.loads(local(order)), **json.loads(files))
    # Snakemake talks on stderr. With the jobs on stdout, the command line can show one without the other.
    sys.stderr = sys.stdout
    terminal, file = logging.StreamHandler(), logging.FileHandler(log)
    terminal.setLevel(logging.INFO if "SLURM_JOB_ID" in os.environ else logging.WARNING)
    file.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    logger.handlers, logger.propagate = [terminal, file], False
    logger.setLevel(logging.INFO)
    logger.info("%s runs in process %d%s", job.name, os.getpid(), ", forked from a server" * forked)
    try:
        return _run(job) if "LOCAL_RANK" in os.environ else _supervise(job, [order, files, log])
    except UserError as error:
        logger.error("Error: %s", error)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            logger.error(
                "Error: the disk is full at %s. Free some space and run again: finished work is kept.", Path.cwd()
            )
        else:
            logger.error("Error: %s", error)
    except Exception:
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
