"""The literal `snakemake --profile slurm`, on a real Slurm, with the training job cancelled midway."""

import os
import re
import subprocess

import pytest

from tests.workflow import slurm
from tests.workflow.running import BIN, checkout, require, small_study, table

EPOCHS = 40


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    require(
        slurm.can_start(), "needs root, and the Debian packages slurmctld, slurmd, slurm-client, munge and iproute2"
    )
    folder = checkout(tmp_path_factory.mktemp("cluster"), small_study(EPOCHS))
    with (folder / "slurm/config.yaml").open("a") as profile:
        profile.write("slurm-init-seconds-before-status-checks: 3\n")
    with slurm.cluster() as cluster, (folder / "driver.log").open("w") as log:
        driver = subprocess.Popen(
            [*cluster.enter, BIN / "snakemake", "--profile", "slurm"],
            cwd=folder,
            env=os.environ | {"FACEAUDIT_CHECKPOINT_SECONDS": "0.2"},
            stdout=log,
            stderr=log,
        )
        try:
            progress = folder / "results/logs/train_verifier/baseline.log"
            slurm.wait_for(lambda: driver.poll() or (progress.exists() and "saved step" in progress.read_text()), 300)
            running = [job["JobId"] for job in cluster.jobs() if "train_verifier" in job["Comment"]]
            cluster.ask("scancel", *running)
            assert driver.wait(600) == 0, (folder / "driver.log").read_text()[-5000:]
        finally:
            driver.kill()
        return folder / "results", cluster.jobs()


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


def test_cancelled_training_is_resubmitted_with_more_memory_and_resumes(finished):
    results, jobs = finished
    attempts = sorted((job for job in jobs if rule(job) == "train_verifier"), key=lambda job: int(job["JobId"]))
    assert [(job["JobState"], job["MinMemoryNode"]) for job in attempts] == [
        ("CANCELLED", "62.50G"),
        ("COMPLETED", "125G"),
    ]
    step, steps = map(
        int,
        re.search(
            r"resuming from step (\d+) of (\d+)", (results / "logs/train_verifier/baseline.log").read_text()
        ).groups(),
    )
    assert 0 < step < steps
    assert list(table(results, "curves")["epoch"]) == list(range(1, EPOCHS + 1))
