"""A job that a server forks lives and dies like one that runs by itself."""

import os
import stat
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import yaml

from faceaudit.jobs import warm
from tests.workflow.running import BIN, small_study
from tests.workflow.slurm import wait_for

WAITING_MODEL = """
import os, pathlib, time

def build():
    print("the model speaks", flush=True)
    pathlib.Path("starting").write_text(f"{os.getpid()} {os.environ['%s']}")
    os.rename("starting", "started")
    time.sleep(120)
"""


@pytest.fixture
def waiting(tmp_path):
    """A run whose model never finishes loading: the command, the job's own process, and the servers' folder."""
    study = small_study(epochs=1)
    model = {"model": "waiting:build", "color": "rgb", "mean": 0, "std": 1}
    study["verification"] = {"datasets": {"drawn": ["texture"]}, "models": {"waiting": model}}
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(study))
    (tmp_path / "waiting.py").write_text(WAITING_MODEL % warm.FOLDER)
    command = psutil.Popen(
        [BIN / "faceaudit", "run", "study.yaml"],
        cwd=tmp_path,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        stderr=subprocess.PIPE,
        text=True,
    )
    wait_for(lambda: command.poll() is not None or (tmp_path / "started").exists(), 120)
    process, folder = (tmp_path / "started").read_text().split(maxsplit=1)
    family = command.children(recursive=True)
    yield command, psutil.Process(int(process)), Path(folder)
    with suppress(psutil.NoSuchProcess):
        command.kill()
    wait_for(lambda: not any(map(is_alive, family)), 30)


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_killed_job_is_reported_and_the_servers_leave_nothing(waiting):
    command, job, folder = waiting
    assert "faceaudit.jobs.server" in job.cmdline()
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    job.kill()
    said = command.communicate()[1]
    assert command.returncode == 1
    assert "the model speaks" in said
    assert "job embed crashed or was killed" in said
    assert not folder.exists()


def test_a_job_ends_with_the_process_that_snakemake_started(waiting):
    command, job, _ = waiting
    for process in command.children(recursive=True):
        if is_alive(process) and '"name": "embed"' in " ".join(process.cmdline()):
            process.kill()
    wait_for(lambda: not is_alive(job), 30)
    assert command.wait(60) == 1
