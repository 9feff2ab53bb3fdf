"""A job that a server forks lives and dies like one that runs by itself."""

import json
import re
import stat
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from faceaudit.locks import turn
from tests.workflow.running import is_alive
from tests.workflow.slurm import wait_for

RUN = """
import os, subprocess, sys
from faceaudit.jobs import warm

warm.start_servers(["tables", "figures", "training"])
print(os.environ[warm.FOLDER], flush=True)
sys.exit(subprocess.call([sys.executable, "-m", "faceaudit.jobs", *sys.argv[1:]]) != 0)
"""


@pytest.fixture
def waiting(tmp_path, request):
    """A run whose job waits for its lock: the run, the job's own process, and the servers' folder."""
    step = json.dumps({"name": "groups", "code": "", "settings": {}})
    files = json.dumps({"inputs": {}, "outputs": {}, "folder": "state", "server": getattr(request, "param", "tables")})
    log = tmp_path / "log"
    with turn(tmp_path / "state.lock"):
        command = psutil.Popen(
            [sys.executable, "-c", RUN, step, files, log],
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        process = wait_for(lambda: log.exists() and re.search(r"process (\d+), forked", log.read_text()), 60)[1]
        family = command.children(recursive=True)
        yield command, psutil.Process(int(process)), Path(command.stdout.readline().strip())
        with suppress(psutil.NoSuchProcess):
            command.kill()
        wait_for(lambda: not any(map(is_alive, family)), 30)


def test_a_killed_job_is_reported_and_the_servers_leave_nothing(waiting):
    command, job, folder = waiting
    assert "faceaudit.jobs.server" in job.cmdline()
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    job.kill()
    said = command.communicate()[0]
    assert command.returncode == 1
    assert "job groups crashed or was killed" in said
    assert not folder.exists()


@pytest.mark.parametrize("waiting", ["tables", "figures", "training"], indirect=True)
def test_a_server_has_one_thread_and_only_one_holds_torch(waiting, request):
    _, job, _ = waiting
    server = job.parent()
    threads, holds_torch = server.num_threads(), any("libtorch" in mapped.path for mapped in server.memory_maps())
    job.kill()
    assert threads == 1
    assert holds_torch == (request.node.callspec.params["waiting"] == "training")


def test_a_job_ends_with_the_process_that_snakemake_started(waiting):
    command, job, _ = waiting
    for process in command.children():
        if is_alive(process) and '"name": "groups"' in " ".join(process.cmdline()):
            process.kill()
    wait_for(lambda: not is_alive(job), 30)
    assert command.wait(60) == 1
