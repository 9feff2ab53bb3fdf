"""Studies that an earlier release made carry on. Each release's code is taken from this repository's history."""

import io
import os
import shutil
import subprocess
import tarfile

import pandas as pd
import psutil
import pytest
import yaml

from faceaudit import storage
from tests import checkpoints, miniatures
from tests.workflow.running import BIN, CHECKOUT, both_tasks, jobs, kill_all, run, table, weights
from tests.workflow.slurm import wait_for

RELEASES = {"0.1.0": "f95fbfe", "0.2.0": "cd1a163"}
# With an option, the status does not depend on whether models this small beat chance.
RUN = ("faceaudit", "run", ".", "--cores", "2")
TRAININGS = {"train_verifier", "train_classifiers"}


def release(version, folder):
    """Unpack a release, and return the environment in which `faceaudit` runs it."""
    archive = subprocess.run(["git", "archive", RELEASES[version]], cwd=CHECKOUT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout's history lacks {RELEASES[version]}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return {"PYTHONPATH": str(folder / "src")}


def study(folder):
    """Write a study in which a classifier starts from a checkpoint, and is audited on photos that it also trains on."""
    values = both_tasks()
    values["datasets"]["mine"] = {"path": "mine/faces.csv", "aligned": True}
    miniatures.write_table(folder / "mine").rename(folder / "mine/faces.csv")
    checkpoints.write_elasticface(folder / "start.pth", size=32)
    task = values["classification"]
    task["datasets"]["mine"] = ["gender"]
    task["training"] |= {"dataset": "mine", "split": {"unit": "image", "fractions": [0.5, 0.25, 0.25]}}
    network = {"model": "iresnet50:start.pth", "size": 32, "options": checkpoints.IRESNET_OPTIONS}
    task["training"]["architectures"]["small"]["network"] = network | {"color": "rgb", "mean": 128, "std": 128}
    (folder / "study.yaml").write_text(yaml.safe_dump(values))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """Return a function that gives a copy of a study finished by a release."""
    made = {}

    def copy(version, target):
        if version not in made:
            made[version] = tmp_path_factory.mktemp("study")
            study(made[version])
            run(made[version], *RUN, env=release(version, tmp_path_factory.mktemp("release")))
        return shutil.copytree(made[version], target / "copy")

    return copy


@pytest.mark.parametrize("version", RELEASES if os.environ.get("FACEAUDIT_TEST_SLOW") else ["0.2.0"])
def test_a_finished_study_keeps_its_models_and_redoes_its_audits(finished, tmp_path, version):
    folder = finished(version, tmp_path)
    results = folder / "results"
    before, accuracy = weights(results, times=True), table(results, "metrics").query("metric == 'accuracy'")
    planned = jobs(run(folder, *RUN, "-n"))
    assert not TRAININGS & set(planned)
    assert {"crops", "embed", "predict", "measure_verification"} <= set(planned)

    assert "Nothing was touched" in run(folder, *RUN, "--touch")
    said = run(folder, *RUN)
    assert "--forcerun faces train_verifier train_classifiers" in said and "replaces" not in said
    assert len(before) == 3 and weights(results, times=True) == before
    now = (
        table(results, "metrics").query("metric == 'accuracy'").merge(accuracy, on=["model", "dataset", "by", "group"])
    )
    assert len(now) == len(accuracy) and list(now["value_x"]) == pytest.approx(list(now["value_y"]), nan_ok=True)
    assert storage.read_provenance(next(results.glob("work/crops/drawn/*.parquet")))["code"] == "1"
    assert "Nothing to be done" in run(folder, *RUN, "-n")
    assert set(jobs(run(folder, *RUN, "-n", "--config", "seed=1"))) >= TRAININGS


@pytest.mark.slow
def test_photos_that_are_audited_and_trained_on_are_cut_again_without_training(tmp_path, real_data):
    study(tmp_path)
    values = yaml.safe_load((tmp_path / "study.yaml").read_text())
    del values["verification"], values["classification"]["datasets"]["drawn"]
    faces = pd.read_csv(real_data / "london/faces.csv").query("view == 'neutral_front'").groupby("gender").head(12)
    faces.assign(path=f"{real_data}/london/" + faces["path"]).to_csv(tmp_path / "london.csv", index=False)
    values |= {"detector": str(real_data / "models/yunet_n_dynamic.onnx"), "datasets": {"mine": {"path": "london.csv"}}}
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(values))
    run(tmp_path, *RUN, env=release("0.2.0", tmp_path / "release"))
    before, said = weights(tmp_path / "results"), run(tmp_path, *RUN)
    assert "small is kept as it was trained" in said and "replaces" not in said and "those of mine were cut" in said
    assert weights(tmp_path / "results") == before
    assert storage.read(next(tmp_path.glob("results/work/crops/mine/*.parquet")))["photo"].notna().all()
    assert "Nothing to be done" in run(tmp_path, *RUN, "-n")


def test_what_changed_along_with_the_upgrade_is_still_trained_again(finished, tmp_path):
    folder = finished("0.2.0", tmp_path)
    with (folder / "start.pth").open("ab") as checkpoint:
        checkpoint.write(b"\0")
    assert TRAININGS & set(jobs(run(folder, *RUN, "-n"))) == {"train_classifiers"}
    values = yaml.safe_load((folder / "study.yaml").read_text())
    values["verification"]["training"]["loss"] = {"margin": 0.1}
    (folder / "study.yaml").write_text(yaml.safe_dump(values))
    assert set(jobs(run(folder, *RUN, "-n"))) >= TRAININGS


@pytest.mark.slow
def test_audits_are_redone_from_the_crops_where_the_photos_are_gone(finished, tmp_path):
    folder = finished("0.2.0", tmp_path)
    shutil.rmtree(folder / "mine")
    before = weights(folder / "results")
    assert "those of mine, others" in run(folder, *RUN)
    assert weights(folder / "results") == before
    assert "mine" in set(table(folder / "results", "metrics").query("task == 'classification'")["dataset"])


def test_records_that_cannot_be_upgraded_stop_the_run(finished, tmp_path):
    folder = finished("0.2.0", tmp_path)
    for record in (folder / ".snakemake/metadata").iterdir():
        record.write_text(record.read_text().replace('"record_format_version": 6', '"record_format_version": 7'))
    before = weights(folder / "results")
    assert "cannot upgrade" in run(folder, *RUN, ok=False)
    assert weights(folder / "results") == before and (folder / "results/report.html").exists()


@pytest.mark.slow
def test_a_training_that_was_killed_goes_on_where_it_was(tmp_path):
    values = both_tasks()
    del values["classification"]
    values["verification"]["training"]["schedule"]["epochs"] = 30
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(values))
    env = os.environ | release("0.2.0", tmp_path / "release") | {"FACEAUDIT_CHECKPOINT_SECONDS": "0.1"}
    process = psutil.Popen([BIN / RUN[0], *RUN[1:]], cwd=tmp_path, env=env, stdout=subprocess.DEVNULL)
    wait_for(lambda: any(tmp_path.glob("results/work/state/*/*/verifier.pt")), 120)
    kill_all(process)
    assert not weights(tmp_path / "results")
    run(tmp_path, *RUN)
    assert "resuming from step" in (tmp_path / "results/logs/train_verifier/baseline.log").read_text()
    assert list(table(tmp_path / "results", "curves")["epoch"]) == list(range(1, 31))
