"""What a job does when its machine is not as it should be."""

import errno
import fcntl
import json
import logging
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from faceaudit.errors import EXPLAINED, shortage
from faceaudit.jobs import execute
from faceaudit.locks import turn
from faceaudit.steps.base import Step
from tests.workflow.slurm import wait_for


@pytest.fixture
def job(tmp_path, monkeypatch):
    """Run a function as the job of some step, and return the exit status and the log."""
    monkeypatch.setattr(sys, "stderr", sys.stderr)
    for name in ("handlers", "propagate", "level"):
        monkeypatch.setattr(execute.logger, name, getattr(execute.logger, name))

    def run(work, name="score"):
        monkeypatch.setitem(execute.STEPS, name, type("Made", (Step,), {"run": lambda *_: work()}))
        step = {"name": name, "code": "1", "settings": {}}
        files = {"inputs": {}, "outputs": {}, "folder": str(tmp_path / "state"), "server": None}
        return execute.execute(json.dumps(step), json.dumps(files), tmp_path / "log"), (tmp_path / "log").read_text()

    return run


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_job_runs_on_a_file_system_without_locks_whatever_its_predecessor_left(job, tmp_path, monkeypatch, number):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "flock", refuse)
    (tmp_path / "state.lock").write_text("4711\nanother-node\n")
    status, log = job((tmp_path / "done").touch)
    assert (status, (tmp_path / "done").exists()) == (0, True)
    assert "cannot be locked" in log


def test_a_wait_for_a_lock_is_announced(tmp_path, caplog):
    def second():
        with turn(tmp_path / "lock"):
            return "its turn"

    with caplog.at_level(logging.WARNING), ThreadPoolExecutor() as pool:
        with turn(tmp_path / "lock"):
            waiting = pool.submit(second)
            wait_for(lambda: "Waiting for another process" in caplog.text)
            assert not waiting.done()
        assert waiting.result() == "its turn"


@pytest.mark.parametrize(
    "error", [torch.OutOfMemoryError("Tried to allocate 2.00 GiB"), RuntimeError("CUDA error: out of memory")]
)
def test_a_gpu_out_of_memory_ends_in_its_cures(job, capfd, error):
    def work():
        raise error

    status, log = job(work)
    said = capfd.readouterr().err
    assert (status, "fault in faceaudit" in log) == (EXPLAINED, False)
    assert all(cure in said for cure in ("more GPUs", "16 bits", "batch_size"))
    assert f"Error: {shortage(said)}\n" == said  # The command line picks the line out of all that Snakemake said.
