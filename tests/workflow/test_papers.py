"""config.yaml itself: its plan at full scale, and its run on miniatures of the data sets and weights."""

import re

import pandas as pd
import pytest
import yaml

from faceaudit.papers import published
from tests import checkpoints, miniatures
from tests.workflow.browser import faults
from tests.workflow.running import CHECKOUT, checkout, jobs, snakemake, table

TEST_SETS = {"cfd", "celebset", "farface", "lfw", "fairface", "utkface", "celeba"}


def full_study():
    return yaml.safe_load((CHECKOUT / "config.yaml").read_text())


def write_inputs(folder):
    data, weights = folder / "data", folder / "weights"
    writers = {"bupt": miniatures.write_bupt_rec, "rfw": miniatures.write_rfw, "bfw": miniatures.write_bfw}
    for name in ("adience", "cfd", "lfw", "fairface", "utkface", "celeba"):
        writers[name] = getattr(miniatures, f"write_{name}")
    for name, write in writers.items():
        write(data / name)
    for seed, name in enumerate(("celebset", "farface")):
        miniatures.write_table(data / name, seed=seed).rename(data / name / "faces.csv")
    weights.mkdir()
    checkpoints.write_adaface(weights / "adaface_ir50_casia.ckpt", size=32)
    checkpoints.write_elasticface(weights / "elasticface_cos_r50_casia.pth", size=32)
    checkpoints.write_vit_face(weights / "vit_face_p12s8.pth", size=32)
    checkpoints.write_fairface_resnet(weights / "fairface_resnet34.pt")
    checkpoints.write_tiny_instructblip(weights / "instructblip-vicuna-7b")


def reduced_study():
    """Only sizes and counts change. The drawn faces are finished crops, in which a detector has nothing to find."""
    study = full_study() | {"device": "cpu", "threads": 1, "caveat": "Miniatures", "statistics": {"resamples": 100}}
    study["mirrors"] = {"yunet": "weights"}  # Poor results ask for the detector, and this keeps that off the network.
    for name, entry in study["datasets"].items():
        if name not in ("rfw", "celeba"):
            entry["aligned"] = True
    verification, classification = study["verification"], study["classification"]
    verification["training"]["schedule"] |= {"epochs": 1, "batch_size": 16}
    for model in (verification["training"]["network"], *verification["models"].values()):
        model |= {"size": 32, "options": checkpoints.IRESNET_OPTIONS}
    small = {
        "lbfc": (64, {"width": 6}),
        "vit_face": (32, checkpoints.VIT_FACE_OPTIONS),
        "instructblip": (32, {}),
        "fairface_resnet34": (32, checkpoints.FAIRFACE_OPTIONS),
    }
    classification["training"]["twin"] = False
    for row in classification["training"]["architectures"].values():
        size, options = small[row["network"]["model"]]
        row["network"] |= {"size": size, "options": row["network"].get("options", {}) | options}
        row["schedule"] |= {"epochs": 1, "batch_size": 16}
        row["seeds"] = [0]
    return study


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = checkout(tmp_path_factory.mktemp("papers"))
    write_inputs(folder)
    (folder / "reduced.yaml").write_text(yaml.safe_dump(reduced_study(), sort_keys=False))
    return folder


@pytest.fixture(scope="module")
def results(clone):
    snakemake(clone, "--configfile", "reduced.yaml")
    return clone / "results"


def test_the_full_study_plans_46_pairs_on_seven_data_sets(clone):
    output = snakemake(clone, "-n")
    planned = {
        (model, loss, dataset)
        for model, losses, datasets in re.findall(r"Evaluating (\S+) \((.*)\) on (.*)", output)
        for loss in losses.split(", ")
        for dataset in datasets.split(", ")
        if not model.startswith("fairface") and dataset != "adience"
    }
    assert len({(model, loss) for model, loss, _ in planned}) == 46
    assert {dataset for _, _, dataset in planned} == TEST_SETS
    assert len(planned) == 322
    assert jobs(output)["train_verifier"] == 5


def test_the_full_study_has_the_papers_schedules():
    for name, row in full_study()["classification"]["training"]["architectures"].items():
        if name != "fairface":
            schedule = {"optimizer": "sgd"} | row["schedule"]
            assert (
                schedule["learning_rate"],
                schedule["optimizer"],
                schedule["epochs"],
            ) == published.DISPARITY_TABLE_4[name]


def test_missing_inputs_are_all_listed_before_any_job(tmp_path):
    output = snakemake(checkout(tmp_path), ok=False, env={"FACEAUDIT_CACHE": str(tmp_path / "cache")})
    message = output.partition("Error: ")[2]
    assert set(re.findall(r"Put it at (\S+)\.$", message, re.MULTILINE)) == {
        *("data/bupt", "data/rfw", "data/bfw", "data/adience", "data/cfd"),
        *("weights/adaface_ir50_casia.ckpt", "weights/vit_face_p12s8.pth", "weights/fairface_resnet34.pt"),
    }
    assert "chicagofaces.org" in message
    assert not (tmp_path / "results").exists()


def test_one_figure_asks_only_for_its_own_inputs(tmp_path):
    output = snakemake(checkout(tmp_path), "results/figures/frequency_figure_2.pdf", ok=False)
    assert "data/bupt" in output.partition("Error: ")[2]
    assert "adience" not in output and "adaface" not in output
    assert jobs(output)["train_verifier"] == 1
    planned = jobs(snakemake(tmp_path, "-n", "results/figures/frequency_figure_5.pdf"))
    assert "train_verifier" not in planned and planned["explain_verifier"] == 1


@pytest.mark.slow
def test_one_setting_runs_whatever_is_available(tmp_path):
    miniatures.write_rfw_bin(checkout(tmp_path) / "data/rfw")
    (tmp_path / "weights").mkdir()
    checkpoints.write_adaface(tmp_path / "weights/adaface_ir50_casia.ckpt", size=32)
    study = reduced_study() | {"detector": "Snakefile"}  # Else the poor result of random weights would fetch one.
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(study, sort_keys=False))
    snakemake(tmp_path, "--config", "missing=skip", env={"FACEAUDIT_CACHE": str(tmp_path / "cache")})
    models = table(tmp_path / "results", "frequency_table_1").groupby("Source")["Model"].agg(set)
    assert (models["this run"], models["published"]) == ({"adaface"}, set(published.FREQUENCY_TABLE_1))
    assert table(tmp_path / "results", "disparity_table_14")["Male, published"].count() == 40
    assert "Put it at the path that the study gives." in (tmp_path / "results/report.html").read_text()
    assert not (tmp_path / "cache").exists()


def test_every_figure_and_table_of_both_papers_is_made(results):
    figures = [f"frequency_figure_{n}" for n in range(1, 6)] + [f"disparity_figure_{n}" for n in range(1, 13)]
    figures += ["nominal_rfw_ethnicity", "spread_rfw_ethnicity", "difference_rfw_ethnicity", "ranking_bfw_ethnicity"]
    tables = ["frequency_table_1", *(f"disparity_table_{n}" for n in range(1, 15))]
    files = [f"figures/{name}.{suffix}" for name in figures for suffix in ("pdf", "png")]
    files += [f"tables/{name}.{suffix}" for name in tables for suffix in ("csv", "parquet", "tex")]
    assert [file for file in files if not (results / file).exists()] == []
    assert len(list(results.glob("model_cards/*.html"))) == 5 + 46 + 6
    assert all("Miniatures" in (results / f"tables/{name}.tex").read_text() for name in tables)


def test_table_1_stands_beside_the_published_one(results):
    rows = table(results, "frequency_table_1").set_index(["Source", "Model"]).sort_index(level=0, sort_remaining=False)
    assert list(rows.loc["this run"].index) == list(published.FREQUENCY_TABLE_1)
    assert tuple(rows.loc["published", "without_african"]) == (80.25, 92.33, 94.88, 93.15, 90.15, 5.79, 3.86)
    assert set(rows.index.get_level_values("Source")) == {"this run", "95% low", "95% high", "published"}
    assert "another network" in (results / "tables/frequency_table_1.tex").read_text()
    ours = rows.loc["this run"]
    pd.testing.assert_series_equal(ours.iloc[:, :4].mean(axis=1), ours["Mean"], check_names=False)
    pd.testing.assert_series_equal(ours.iloc[:, :4].std(axis=1, ddof=0), ours["STD"], check_names=False)


def test_the_shift_tables_hold_all_288_published_rows(results):
    shifts = pd.concat(table(results, f"disparity_table_{number}") for number in range(5, 15))
    assert len(shifts) == 288
    assert shifts.drop(columns=["Male ±", "Female ±"]).notna().all(axis=None)  # One face alone has no margin.
    assert shifts["Male ±"].max() > 0
    assert (shifts["Male, published"] > shifts["Female, published"]).sum() == 153
    assert (shifts["Male, aligned"] >= 0).all()


def test_classifiers_are_tested_only_on_people_they_did_not_train_on(results):
    people = pd.read_parquet(results / "work/faces/adience.parquet")["identity"]
    split = pd.read_parquet(results / "work/split/adience.parquet")["split"]
    tested = pd.read_parquet(results / "work/predictions/iblip/adience.parquet")["face"]
    assert len(tested)
    assert not set(people[tested]) & set(people[split != "test"])


def test_a_model_without_a_group_trains_on_three_quarters_of_the_people(results):
    from faceaudit.storage import read_provenance

    people = [
        read_provenance(results / f"work/curves/{model}.parquet")["people"] for model in ("baseline", "without_asian")
    ]
    assert people == [16, 12]


def test_the_report_fits_and_shows_no_face(results):
    assert faults(results / "report.html") == []
    assert pd.read_parquet(results / "work/attributions/vit_cls+m.parquet")["pixels"].isna().all()


def test_a_figure_needs_no_raw_data(clone, results):
    figure = "results/figures/frequency_figure_1.pdf"
    for name in ("data", "weights"):
        (clone / name).rename(clone / f"{name}-away")
    (clone / figure).unlink()
    assert jobs(snakemake(clone, figure, "--configfile", "reduced.yaml")) == {"figure": 1}
    assert "Nothing to be done" in snakemake(clone, "-n", "--configfile", "reduced.yaml")
