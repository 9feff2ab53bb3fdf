"""A run that is told to stop, or that lacks disk or memory, ends with one line."""

import errno
import os
import re
import signal
import subprocess
from contextlib import contextmanager, suppress

import numpy as np
import psutil
import pytest
import torch
import yaml

from faceaudit.errors import shortage
from faceaudit.stopping import STOPPED
from tests.workflow.running import BIN, CHECKOUT, is_alive, require, run, small_study
from tests.workflow.slurm import wait_for

QUIET = ("faceaudit", "run", "study.yaml")
# Without a profile Snakemake holds its own lock, which a stopped run must release.
SNAKEMAKE = ("snakemake", "--snakefile", CHECKOUT / "Snakefile", "--configfile", "study.yaml", "--cores", "1")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("endless")
    (folder / "study.yaml").write_text(yaml.safe_dump(small_study(epochs=100_000)))
    return folder


@contextmanager
def training(folder, program, *arguments):
    """Start a run as a terminal does, and yield it, all its processes and its training job once that runs."""
    log = folder / "results/logs/train_verifier/baseline.log"
    log.unlink(missing_ok=True)
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    command = psutil.Popen([BIN / program, *arguments], cwd=folder, start_new_session=True, **streams)
    try:
        job = wait_for(lambda: log.exists() and re.search(r"process (\d+)", log.read_text()), 120)[1]
        yield command, [command, *command.children(recursive=True)], psutil.Process(int(job))
    finally:
        with suppress(ProcessLookupError):
            os.killpg(command.pid, signal.SIGKILL)


@pytest.mark.parametrize("send", [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)], ids=["Ctrl-C", "SIGTERM"])
@pytest.mark.parametrize("line", [SNAKEMAKE, QUIET, (*QUIET, "--cores", "1")], ids=["snakemake", "run", "options"])
def test_a_signal_ends_every_process_with_one_line(folder, line, send):
    with training(folder, *line) as (command, family, _):
        send[0](command.pid, send[1])
        said = command.communicate(timeout=60)[0]
        wait_for(lambda: not any(map(is_alive, family)), 10)
    assert command.returncode != 0
    assert said == f"{STOPPED}\n" if line == QUIET else said.endswith(f"\n{STOPPED}\n"), said
    assert "Traceback" not in said and "Error" not in said


def test_a_job_that_the_kernel_kills_for_its_memory_gets_one_line(folder):
    with training(folder, *QUIET) as (command, _, job):
        job.kill()
        said = command.communicate(timeout=60)[0]
    assert command.returncode == 1
    assert said.count("\n") == 1 and "lack of memory" in said


@pytest.mark.parametrize("allocate", [lambda: np.empty(2**58, np.uint8), lambda: torch.empty(2**58, dtype=torch.uint8)])
def test_each_librarys_lack_of_memory_is_recognised(allocate):
    with pytest.raises((MemoryError, RuntimeError)) as caught:
        allocate()
    assert "not enough memory" in shortage(caught.value)
    assert shortage(OSError(errno.ENOENT, os.strerror(errno.ENOENT))) is None


@pytest.mark.parametrize("size", ["24k", "600k"], ids=["for Snakemake", "for a job"])
def test_a_full_disk_gets_one_line(tmp_path, size):
    mounted = subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "none", tmp_path], capture_output=True)
    require(mounted.returncode == 0, "needs the right to mount a small file system")
    try:
        (tmp_path / "study.yaml").write_text(yaml.safe_dump(small_study(epochs=1)))
        said = run(tmp_path, *QUIET, ok=False)
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)
    assert said.count("\n") == 1 and "the disk is full" in said, said
