"""The literal `snakemake --profile slurm`, on a real Slurm without file locks, with the training job interrupted."""

import os
import re
import subprocess
from contextlib import ExitStack, contextmanager

import pandas as pd
import psutil
import pytest
import yaml

from faceaudit.stopping import STOPPED
from tests.workflow import slurm
from tests.workflow.running import BIN, checkout, jobs, require, small_study, snakemake, table

EPOCHS = 40
NO_LOCKS = """
import errno, fcntl

def flock(*_):
    raise OSError(errno.ENOSYS, "Function not implemented")

fcntl.flock = flock
"""


@pytest.fixture(scope="module")
def cluster():
    require(
        slurm.can_start(), "needs root, and the Debian packages slurmctld, slurmd, slurm-client, munge and iproute2"
    )
    with slurm.cluster() as cluster:
        yield cluster


class Study:
    """The small study in a checkout of its own, where no Python process can lock a file."""

    def __init__(self, folder, cluster, **training):
        self.folder, self.cluster, self.results = checkout(folder, small_study(EPOCHS)), cluster, folder / "results"
        self.log, self.progress = folder / "driver.log", self.results / "logs/train_verifier/baseline.log"
        profile = yaml.safe_load((folder / "slurm/config.yaml").read_text())
        profile["set-resources"]["train_verifier"] |= training
        profile["slurm-init-seconds-before-status-checks"] = 3
        (folder / "slurm/config.yaml").write_text(yaml.safe_dump(profile))
        (folder / "site").mkdir()
        (folder / "site/sitecustomize.py").write_text(NO_LOCKS)

    @contextmanager
    def running(self, patience=90):
        path = os.pathsep.join(filter(None, [str(self.folder / "site"), os.environ.get("PYTHONPATH")]))
        env = {"FACEAUDIT_CHECKPOINT_SECONDS": "0.2", "FACEAUDIT_SLURM_PATIENCE": str(patience), "PYTHONPATH": path}
        command = [*self.cluster.enter, BIN / "snakemake", "--profile", "slurm"]
        with self.log.open("a") as log, ExitStack() as stack:
            self.driver = subprocess.Popen(command, cwd=self.folder, env=os.environ | env, stdout=log, stderr=log)
            stack.callback(self.driver.kill)
            yield

    def wait_for(self, condition):
        slurm.wait_for(lambda: self.driver.poll() is not None or condition(), 400)
        assert self.driver.poll() is None, self.said()[-5000:]

    def ends(self, status=0):
        assert self.driver.wait(900) == status, self.said()[-5000:]

    def said(self):
        return self.log.read_text()

    def jobs(self):
        return [job for job in self.cluster.jobs() if job["WorkDir"] == str(self.folder)]

    def trainings(self):
        return sorted((job for job in self.jobs() if rule(job) == "train_verifier"), key=lambda job: int(job["JobId"]))

    def hold_training(self, but=None):
        """Suspend the training once it has saved some progress, so that it cannot end early, and return its process."""

        def saving():
            text = self.progress.read_text() if self.progress.exists() else ""
            found = re.findall(r"runs in process (\d+)(?:(?!runs in).)*saved step", text, re.DOTALL)
            return found and (not but or int(found[-1]) != but.pid) and int(found[-1])

        self.wait_for(saving)
        (process := psutil.Process(saving())).suspend()
        return process


@pytest.fixture(scope="module")
def interrupted(tmp_path_factory, cluster):
    """A run whose training is preempted, outlives a restart of the controller, and is then cancelled."""
    study = Study(tmp_path_factory.mktemp("cluster"), cluster)
    with study.running():
        first = study.hold_training()
        number = study.trainings()[0]["JobId"]
        cluster.preempt()
        study.wait_for(lambda: "in the queue again" in study.said())
        # Slurm holds a requeued job for two minutes.
        study.wait_for(lambda: cluster.ask("squeue", "--noheader", "--format=%T", f"--job={number}") == "PENDING\n")
        cluster.ask("scontrol", "update", f"JobId={number}", "StartTime=now")
        study.hold_training(but=first)
        cluster.stop_controller()
        cluster.start_controller()
        cluster.ask("scancel", number)
        study.ends()
    return study


@pytest.fixture(scope="module")
def finished(interrupted):
    return interrupted.results, interrupted.jobs()


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    """The tables of the same study, run on this machine."""
    folder = checkout(tmp_path_factory.mktemp("local"), small_study(EPOCHS))
    names = ("metrics", "curves")
    snakemake(folder, *(f"results/tables/{name}.parquet" for name in names))
    return {name: table(folder / "results", name) for name in names}


def assert_same_tables(study, undisturbed):
    for name, expected in undisturbed.items():
        pd.testing.assert_frame_equal(table(study.results, name), expected, check_exact=True)


def rule(job):
    return re.fullmatch(r"rule_(\w+?)(_wildcards.*)?", job["Comment"])[1]


def test_only_training_and_inference_ask_for_a_gpu(finished):
    results, jobs = finished
    assert {(rule(job), job["Partition"], job.get("TresPerJob", "").rpartition("gpu")[2]) for job in jobs} == {
        ("crops", "cpu", ""),
        ("train_verifier", "gpu", ":1"),
        ("embed", "gpu", ":1"),
        ("score", "cpu", ""),
        ("measure_verification", "cpu", ""),
    }
    assert (results / "figures/errors_drawn_texture.pdf").exists()
    assert (results / "report.html").exists()


def test_only_the_login_nodes_jobs_use_its_servers(finished):
    logs = finished[0] / "logs"
    forked = {log.relative_to(logs).parts[0] for log in logs.rglob("*.log") if "forked" in log.read_text()}
    assert {"faces", "figure"} <= forked
    assert not forked & set(map(rule, finished[1]))


def test_interrupted_training_goes_on_by_itself_with_the_same_memory(interrupted):
    assert [(job["JobState"], job["Restarts"], job["MinMemoryNode"]) for job in interrupted.trainings()] == [
        ("CANCELLED", "1", "62.50G"),
        ("COMPLETED", "0", "62.50G"),
    ]
    log = interrupted.progress.read_text()
    step, steps = map(int, re.search(r"resuming from step (\d+) of (\d+)", log).groups())
    assert 0 < step < steps
    assert "cannot be locked" in log


def test_interruptions_change_no_table(interrupted, undisturbed):
    assert_same_tables(interrupted, undisturbed)


def test_the_check_names_the_request_that_slurm_refuses_and_tries_the_networks_on_a_node(tmp_path, cluster):
    study, profile = Study(tmp_path, cluster, gpu=0, gres="gpu:standin:2"), tmp_path / "slurm/config.yaml"
    profile.write_text(profile.read_text().replace("slurm_partition: cpu", "slurm_partition: mistyped"))
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(small_study(EPOCHS) | {"threads": 3}))
    command = [*cluster.enter, BIN / "faceaudit", "check", "config.yaml", "--profile", "slurm"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 1, done.stdout + done.stderr
    assert re.search("FAIL crops: .*mistyped.*invalid partition", done.stdout), done.stdout + done.stderr
    passed = re.findall("^ok +(.*?):", done.stdout, re.MULTILINE)
    assert {"data set 'drawn'", "train_verifier", "embed", "network 'baseline'", "time", "disk"} <= set(passed)
    [job] = study.jobs()
    assert (job["Partition"], job["Task"]) == ("gpu", "3")
    assert job["TresPerNode"].endswith("gpu:standin:2")
    assert not study.results.exists()


@pytest.mark.slow
def test_a_time_out_a_kill_and_a_long_outage_end_in_the_same_tables(tmp_path, cluster, undisturbed):
    study = Study(tmp_path, cluster)
    with study.running():
        first = study.hold_training()
        cluster.ask("scontrol", "update", f"JobId={study.trainings()[0]['JobId']}", "TimeLimit=1", "EndTime=now+1")
        (second := study.hold_training(but=first)).kill()
        third = study.hold_training(but=second)
        cluster.stop_controller()
        third.resume()
        study.wait_for(lambda: "controller does not answer" in study.said())
        with pytest.raises(subprocess.TimeoutExpired):  # Snakemake's plugin looks in the meantime, and forgets its job.
            study.driver.wait(60)
        cluster.start_controller()
        study.ends(143)
    assert re.search(f"answers again.*lost track.*{STOPPED}", study.said(), re.DOTALL)

    # The training ended unseen. It is kept, and still reruns when its settings change.
    (tmp_path / "other.yaml").write_text(yaml.safe_dump(small_study(EPOCHS + 1)))
    assert "train_verifier" in jobs(snakemake(tmp_path, "--configfile", "other.yaml", "--dry-run"))

    with study.running():
        study.ends()
    assert [(job["JobState"], job["MinMemoryNode"]) for job in study.trainings()] == [
        ("TIMEOUT", "62.50G"),
        ("FAILED", "62.50G"),
        ("COMPLETED", "125G"),
    ]
    assert_same_tables(study, undisturbed)


@pytest.mark.slow
def test_two_gpus_as_gres_train_in_two_processes(tmp_path, cluster):
    study = Study(tmp_path, cluster, gpu=0, gres="gpu:standin:2")
    with study.running():
        study.ends()
    [job] = study.trainings()
    assert job["TresPerNode"].endswith("gpu:standin:2")
    assert study.progress.read_text().count("runs in process") == 3  # the job, and torchrun's two
