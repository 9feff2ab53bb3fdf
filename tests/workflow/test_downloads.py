"""A download that fails holds back nothing else. Its mirror is an empty folder, so no address is asked."""

import pytest

from faceaudit.config import parse_study
from faceaudit.driver.guards import after_failed_downloads
from faceaudit.plan.plan import Plan
from tests.workflow.running import both_tasks, checkout, jobs, snakemake, table


def with_celeba(**entry):
    study = both_tasks() | {"mirrors": {"celeba": "mirror"}}
    del study["verification"]
    study["datasets"]["celeba"] = {"reader": "celeba", "source": "celeba", "aligned": True} | entry
    study["classification"]["datasets"]["celeba"] = ["gender"]
    return study


def test_the_command_that_a_failed_download_names_gives_the_other_results(tmp_path):
    folder, env = checkout(tmp_path, with_celeba()), {"FACEAUDIT_CACHE": str(tmp_path / "cache")}
    (folder / "mirror").mkdir()
    said = snakemake(folder, "results/work/downloads/celeba.json", ok=False, env=env)
    assert "Could not download data set 'celeba'" in said
    assert "with --config missing=skip" in said

    command = "results/tables/metrics.parquet", "--config", "missing=skip"
    said = snakemake(folder, *command, env=env)
    assert "This run leaves out data set 'celeba'" in said
    assert "delete results/work/downloads/celeba.failed" in said
    assert set(table(folder / "results", "metrics")["dataset"]) == {"drawn"}

    (folder / "results/work/downloads/celeba.failed").unlink()
    planned = jobs(snakemake(folder, "--dry-run", *command, env=env))
    assert (planned["download"], planned["predict"], planned.get("train_classifiers")) == (1, 1, None)


@pytest.mark.parametrize("optional", [False, True])
def test_only_an_optional_input_is_left_out_unasked(tmp_path, monkeypatch, optional):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FACEAUDIT_CACHE", str(tmp_path / "cache"))
    study = parse_study(with_celeba(optional=optional), "study")
    first = Plan(study)
    (note := tmp_path / "results/work/downloads/celeba.failed").parent.mkdir(parents=True)
    note.touch()
    [advice] = after_failed_downloads(first)
    assert advice.endswith("same command again." if optional else "missing=skip.")
    assert ("celeba" in Plan(study).datasets) != optional
