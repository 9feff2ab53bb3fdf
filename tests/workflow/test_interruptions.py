"""Runs that are killed, or that meet another run. `FACEAUDIT_TEST_KILLS=20` makes the long version of the test."""

import fcntl
import os
import random
import subprocess
import time

import psutil
import pytest
import yaml

from faceaudit.driver.folder import MARKER
from faceaudit.jobs import warm
from tests.workflow.running import BIN, kill_all, run, small_study, table

KILLS = int(os.environ.get("FACEAUDIT_TEST_KILLS", "1"))


def start(folder):
    study = small_study(epochs=10)
    study["verification"]["explain"] = True
    (folder / "study.yaml").write_text(yaml.safe_dump(study))
    env = os.environ | {"FACEAUDIT_CHECKPOINT_SECONDS": "0.2"}
    return psutil.Popen([BIN / "faceaudit", "run", "study.yaml"], cwd=folder, env=env, stdout=subprocess.DEVNULL)


def tables(folder):
    return {file.name: file.read_bytes() for file in (folder / "results/tables").glob("[!.]*")}


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder, began = tmp_path_factory.mktemp("unbroken"), time.monotonic()
    assert start(folder).wait() == 0
    return folder, time.monotonic() - began


@pytest.mark.parametrize("number", range(KILLS))
def test_a_killed_run_finishes_with_the_same_tables(unbroken, tmp_path, number):
    reference, seconds = unbroken
    process = start(tmp_path)
    time.sleep(seconds * 0.9 * (number + random.Random(number).uniform(0.3, 1)) / KILLS * (0.6 if KILLS == 1 else 1))
    kill_all(process)
    print(
        "killed" if process.wait() else "already over",
        "after",
        len(list(tmp_path.rglob("logs/**/*.log"))),
        "jobs had started",
    )
    # The jobs that are left find no server, which must make no difference either.
    run(tmp_path, "faceaudit", "run", "study.yaml", env={warm.FOLDER: str(tmp_path / "nowhere")})
    for log in ("report.log", "train_verifier/baseline.log"):
        assert "forked" in (reference / "results/logs" / log).read_text()
    assert "forked" not in (tmp_path / "results/logs/report.log").read_text()
    found, expected = tables(tmp_path), tables(reference)
    assert len(expected) > 20
    assert [name for name in expected if found[name] != expected[name] and name.endswith(".csv")] == []
    assert (tmp_path / "results/report.html").exists()


def test_a_second_run_does_not_write_beside_the_first(unbroken):
    folder, _ = unbroken
    with (folder / "results" / MARKER).open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert "another run is writing" in run(
            folder, "faceaudit", "run", "study.yaml", "--forcerun", "report", ok=False
        )


def test_a_finished_run_leaves_no_timer_to_wait_for(unbroken):
    code = """
import threading
from faceaudit.cli import main

try:
    main(["run", "study.yaml", "--forcerun", "report"])
finally:
    timers = [thread for thread in threading.enumerate() if isinstance(thread, threading.Timer)]
    print("pending:", sum(not timer.finished.is_set() for timer in timers))
"""
    said = run(unbroken[0], "python", "-c", code)
    assert "Finished jobid" in said
    assert "pending: 0" in said


def test_two_gpus_train_through_torchrun(unbroken, tmp_path):
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(small_study(epochs=2)))
    targets = ("results/tables/curves.csv", "--set-resources", "train_verifier:gpu=2")
    run(tmp_path, "faceaudit", "run", "study.yaml", *targets, env={"GLOO_SOCKET_IFNAME": "lo"})
    two, one = table(tmp_path / "results", "curves"), table(unbroken[0] / "results", "curves").head(2)
    assert list(two["step"]) == list(one["step"])
    # Batch norm sees half a batch in each process, so the losses are near but not equal.
    assert list(two["loss"]) != list(one["loss"])
    assert list(two["loss"]) == pytest.approx(list(one["loss"]), rel=0.2)
