"""Run one job: keep its log and its lock, and tell the user if it fails."""

import json
import logging
import os
import shutil
import subprocess
import sys
from pathlib import Path

from faceaudit.data.fetch.sources import restore_cache_folder
from faceaudit.errors import EXPLAINED, UserError, shortage
from faceaudit.locks import turn
from faceaudit.plan.inputs import failure_note
from faceaudit.steps.data import Download
from faceaudit.steps.job import Job
from faceaudit.steps.networks import Training
from faceaudit.steps.registry import STEPS

logger = logging.getLogger("faceaudit")


def execute(step: str, files: str, log: str, *, forked: bool = False) -> int:
    """Run one job, given its step and its files as JSON, and return its exit status."""
    values = json.loads(restore_cache_folder(step)) | json.loads(files)
    for side in ("inputs", "outputs"):
        values[side] = {name: list(map(Path, paths)) for name, paths in values[side].items()}
    values.pop("server")
    job = Job(**values | {"folder": Path(values["folder"])})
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
        if "LOCAL_RANK" not in os.environ:
            return _supervise(job, [step, files, log])
        STEPS[job.name](**job.settings).run(job)
        return 0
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
    job.folder.mkdir(parents=True, exist_ok=True)
    # A job can outlive a killed Snakemake. Its successor waits here rather than write the same files beside it.
    with turn(job.folder.with_suffix(".lock")):
        step = STEPS[job.name](**job.settings)
        if type(step) is Download:
            _download(step, job)
        elif not isinstance(step, Training):
            step.run(job)
        elif step.needs_training(job):
            torchrun = ["-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={job.gpus}"]
            if job.gpus <= 1:
                step.run(job)
            elif status := subprocess.call([sys.executable, *torchrun, "-m", "faceaudit.jobs", *arguments]):
                return status
        shutil.rmtree(job.folder, ignore_errors=True)
    return 0


def _download(step: Download, job: Job) -> None:
    """Run a download, and leave a note of its failure, so that the next plan can do without it."""
    note = failure_note(job.output("stamp"))
    try:
        step.run(job)
    except UserError as error:
        note.write_text(f"{error}\n")
        raise
    note.unlink(missing_ok=True)
