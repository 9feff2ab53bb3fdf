"""The parts of `faceaudit check`. tests/workflow/test_slurm.py runs the command."""

import shutil
import sys
from types import SimpleNamespace

import pytest
import torch

from faceaudit.config import parse_study
from faceaudit.plan.plan import Plan
from faceaudit.preflight import trials
from faceaudit.preflight.__main__ import try_all
from faceaudit.preflight.cluster import options
from faceaudit.preflight.estimate import Speed, estimate
from faceaudit.preflight.inputs import Size, check_inputs
from faceaudit.training.learner import Learner
from tests import miniatures
from tests.fake_cuda import fake_gpu
from tests.workflow.running import both_tasks


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FACEAUDIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(torch, "set_num_threads", lambda _: None)
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
    monkeypatch.setattr(trials, "_SECONDS", 0)


def plan_of(study):
    return Plan(parse_study(study, "study"))


def test_every_fault_of_the_inputs_is_found_at_once(tmp_path):
    for name in ("sound", "damaged"):
        miniatures.write_utkface(tmp_path / name)
    for image in (tmp_path / "damaged").rglob("*.jpg"):
        image.write_bytes(b"")
    datasets = {name: {"reader": "utkface", "path": name} for name in ("sound", "damaged", "absent")}
    datasets |= {"mistyped": datasets["sound"], "later": {"reader": "lfw", "source": "lfw"}}
    audited = dict.fromkeys(datasets, ("gender",)) | {"mistyped": ["gendre"]}
    models = {"net": {"model": "adaface_r50_casia", "weights": "absent.ckpt"}}
    study, sizes = {"output": "out", "datasets": datasets, "verification": {"datasets": audited, "models": models}}, {}
    found = {finding.what.split("'")[1]: finding for finding in check_inputs(plan_of(study), sizes)}
    failed = dict.fromkeys(("damaged", "absent", "mistyped", "net"), "FAIL")
    assert {name: finding.status for name, finding in found.items()} == {"sound": "ok", "later": "note"} | failed
    assert ("gendre" in found["mistyped"].text, "0 of 20" in found["damaged"].text) == (True, True)
    assert sizes == {"sound": Size(20, 0)}
    assert not (tmp_path / "out").exists()


def test_each_network_is_tried_once_on_the_gpu_at_its_share_of_the_batch(monkeypatch):
    study, batches, step = both_tasks() | {"device": "auto"}, [], Learner.step
    study["verification"]["training"] |= {"by": "texture", "leave_out": ["Fine"]}
    monkeypatch.setattr(Learner, "step", lambda *given: batches.append(given[1].inputs) or step(*given))
    with fake_gpu():
        results = list(try_all(plan_of(study), {"others": [144, 36]}, 2))
    assert [(finding.status, names) for finding, names, _ in results] == [
        ("ok", []),
        ("ok", ["verification/baseline", "verification/without_fine"]),
        ("ok", ["classification/small"]),
    ]
    assert {(len(batch), batch.device.type) for batch in batches} == {(8, "cuda"), (64, "cuda")}
    assert "in 2.0 GB" in results[1][0].text


def test_a_network_that_does_not_fit_or_load_fails_and_the_others_are_still_tried(tmp_path, monkeypatch):
    def step(learner, batch, *_):
        if len(batch.labels) == 16:
            raise torch.OutOfMemoryError

    monkeypatch.setattr(Learner, "step", step)
    (tmp_path / "cut.ckpt").write_bytes(b"PK")
    study = both_tasks()
    network = study["verification"]["training"]["network"]
    study["verification"]["models"] = {"cut": network | {"weights": "cut.ckpt", "color": "rgb", "mean": 0, "std": 1}}
    _, baseline, cut, small = (finding for finding, *_ in try_all(plan_of(study), {}, 1))
    assert (baseline.status, cut.status, small.status) == ("FAIL", "FAIL", "ok")
    assert ("more GPUs" in baseline.text, "cut.ckpt" in cut.text) == (True, True)


def test_hours_and_disk_follow_from_sizes_and_speeds(monkeypatch):
    study = both_tasks()
    study["verification"]["explain"] = True
    sizes = {"others": Size(3_600_000, 10), "drawn": Size(360_000, 10)}
    speed = Speed(inference=100, training=1000, views=5, width=500, weight_bytes=10**9, peak_bytes=None)
    speeds = dict.fromkeys(("verification/baseline", "classification/small"), speed)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=60e9))
    time, disk = estimate(plan_of(study), sizes, speeds)
    # 6 epochs of an hour, and two losses on 80%. Each face is embedded twice, masked 5 times and classified twice.
    assert time == ("ok", "time", "training 7.6 h in 2 jobs, the longest 6.0 h; inference 9.0 h")
    space = 3_960_000 * 3 * (32**2 + 64**2) + 3e9 + 360_000 * 4000
    assert (disk.status, disk.text.split()[0]) == ("FAIL", f"{space / 1e9:.2f}")
    time, _ = estimate(plan_of(study), sizes, {"verification/baseline": speed})
    assert (time.status, "comes on top" in time.text) == ("note", True)
    assert next(estimate(plan_of(study), {}, speeds)).text.startswith("unknown")


def test_a_request_is_spelled_as_the_profile_has_it():
    request = {"slurm_account": "mine", "gpu": 2, "gpu_model": "h100", "tmpdir": "/tmp", "slurm_extra": "--exclusive"}
    assert options(request) == ["--account=mine", "--gpus=h100:2", "--exclusive"]
    assert options({"gres": "gpu:h100:2", "gpu": 0, "mem_mb": 8000}) == ["--gres=gpu:h100:2", "--mem=8000"]
