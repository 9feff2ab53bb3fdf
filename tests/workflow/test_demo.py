"""The demo, run once: what it finds, and what reruns afterwards."""

import shutil
import subprocess

import numpy as np
import pytest

from faceaudit import storage
from faceaudit.data.synthetic import PLANTED_BANDS
from tests.workflow.browser import faults
from tests.workflow.running import checkout, jobs, run, snakemake, table

DEMO = ("--configfile", "workflow/studies/demo.yaml")


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = checkout(tmp_path_factory.mktemp("a clone é"))
    snakemake(folder, *DEMO, env={"FACEAUDIT_CACHE": str(folder / "cache")})
    return folder


@pytest.fixture
def results(clone):
    return clone / "results/demo"


def test_it_downloads_nothing(clone):
    assert not (clone / "cache").exists()


def test_each_group_relies_on_its_planted_band(results):
    means = table(results, "frequency").query("model == 'baseline' and by == 'texture' and pairs == 'all'")
    tests = table(results, "band_tests").query("model == 'baseline'").set_index(["group", "band"])
    for group, band in PLANTED_BANDS.items():
        assert means[means["group"] == group].set_index("band")["importance"].idxmax() == band
        assert tests.loc[(group, band), "significant"]
        assert tests.loc[(group, band), "difference"] > 0.2


def test_the_model_without_a_group_is_clearly_worse_on_it_alone(results):
    changes = table(results, "comparison").query("model == 'without_fine' and by == 'texture' and metric == 'accuracy'")
    changes = changes.set_index("group")
    assert changes.loc["Fine", "high"] < -0.15
    assert changes.loc[["Coarse", "Medium"], "difference"].abs().max() < 0.04


def test_only_the_planted_gaps_exceed_the_tolerance(results):
    exceeding = table(results, "metrics").query("verdict == 'exceeds' and metric != 'fmr'")
    assert set(zip(exceeding["model"].str.partition("/")[0], exceeding["group"], strict=True)) == {
        ("without_fine", "Fine"),
        ("lbfc_b", "female"),
    }


def test_nothing_is_found_where_nothing_was_planted(results):
    metrics, tests = table(results, "metrics").query("by == 'site'"), table(results, "band_tests").query("by == 'site'")
    assert metrics["verdict"].notna().any()
    assert not (metrics["verdict"] == "exceeds").any()
    assert tests["p_value"].notna().all()
    assert not tests["significant"].any()


def test_integrated_gradients_are_complete_and_find_the_lips(results):
    found = storage.read(results / "work/attributions/lbfc_b.parquet")
    assert found["error"].max() <= 0.05
    women = found[(found["label"] == "female") & (found["prediction"] == "female")]
    row, column = np.unravel_index(storage.matrix(women["values"]).mean(axis=0).argmax(), (64, 64))
    assert abs(row - 92 * 64 / 112) <= 4
    assert abs(column - 32) <= 9


def test_alignment_removes_most_of_the_shift_between_two_seeds(results):
    twins = table(results, "shifts").query("model == reference")
    assert set(twins["seed"]) == {1}
    assert (twins["aligned_shift"] < twins["shift"] / 2).all()


def test_every_figure_and_card_says_that_it_is_synthetic(clone, results):
    plan = snakemake(clone, "-n", "-p", "--forcerun", "figure", *DEMO)
    orders = [line for line in plan.splitlines() if '"name": "figure"' in line]
    assert len(orders) == len(list(results.glob("figures/*.pdf"))) > 20
    assert all('"caveat": "Synthetic faces' in order for order in orders)
    cards = list(results.glob("model_cards/*.html"))
    assert len(cards) == 5
    assert all("Synthetic faces" in card.read_text() for card in cards)


def test_the_tables_have_the_promised_columns(results):
    metrics = "model,seed,dataset,by,group,metric,operating_point,value,low,high,errors,total,verdict,note,"
    metrics += "reference_group,ratio,ratio_low,ratio_high,differs,data_needed,independent,task\n"
    assert (results / "tables/metrics.csv").read_text().startswith(metrics)
    frequency = "model,seed,dataset,by,group,pairs,band,importance,low,high,task\n"
    assert (results / "tables/frequency.csv").read_text().startswith(frequency)


def test_results_carry_their_provenance(results):
    provenance = storage.read_provenance(results / "work/importance/verification/baseline/drawn.parquet")
    assert provenance["settings"]["bands"]["width"] == 4
    assert provenance["device"] == "cpu"
    assert provenance["precision"] in ("float32", "bfloat16")
    assert "results/demo/models/baseline.safetensors" in provenance["inputs"]
    assert "torch" in provenance["versions"]


def test_the_pages_fit_and_ask_for_nothing(results):
    assert faults(results / "report.html") == []


def test_make_demo_says_what_was_planted_in_a_few_lines(clone):
    lines = run(clone, "python", "-c", "from faceaudit.cli.workflow import demo; demo()").splitlines()
    assert len(lines) <= 20
    assert "Errors are clearly more common for Fine or female" in lines[1]
    assert lines[-1] == "results/demo/report.html"


def test_a_second_run_does_nothing(clone):
    assert "Nothing to be done" in snakemake(clone, *DEMO)


def test_a_band_setting_reruns_the_explanations_alone(clone):
    planned = jobs(snakemake(clone, "-n", *DEMO, "--config", "bands={distance: l1}"))
    assert planned == {
        **{"explain_verifier": 2, "explain_classifiers": 1, "measure_frequency": 2, "frequency_tables": 1},
        **{"figure": 10, "claims": 1, "provenance": 1, "report": 1},
    }


def test_a_tolerance_runs_no_model(clone):
    planned = jobs(snakemake(clone, "-n", *DEMO, "--config", "statistics={tolerance: 0.5}"))
    assert {"measure_verification", "measure_classification"} <= set(planned)
    assert not {"crops", "train_verifier", "embed", "predict", "explain_verifier", "measure_frequency"} & set(planned)


def test_a_deleted_figure_comes_back_from_one_job_without_torch(clone, results):
    figure = "results/demo/figures/ranking_drawn_texture.pdf"
    before = (clone / figure).read_bytes()
    (clone / figure).unlink()
    output = snakemake(clone, figure, *DEMO, env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in output.splitlines() if line.startswith("import time:")}
    assert jobs(output) == {"figure": 1}
    assert "matplotlib" in imported
    assert "torch" not in imported
    assert (clone / figure).read_bytes() == before


@pytest.mark.slow
def test_the_tables_alone_give_the_same_figures_and_report(clone, results, tmp_path):
    shutil.copytree(results / "tables", tmp_path / "tables")
    shutil.copyfile(clone / DEMO[1], tmp_path / "study.yaml")
    run(tmp_path, "faceaudit", "report", ".")
    assert {entry.name for entry in tmp_path.iterdir()} == {
        "study.yaml",
        "tables",
        "figures",
        "report.html",
        "summary.json",
    }
    made = [
        file.relative_to(results)
        for file in (*results.glob("figures/*"), results / "report.html", results / "summary.json")
    ]
    assert [str(name) for name in made if (tmp_path / name).read_bytes() != (results / name).read_bytes()] == []

    (tmp_path / "study.yaml").write_text((clone / DEMO[1]).read_text().replace("fmr: 0.01", "tolerance: 1"))
    assert "other statistics than made the tables" in run(tmp_path, "faceaudit", "report", ".", ok=False)


def test_snakemake_makes_its_own_report(clone):
    snakemake(clone, "--report", "snakemake.html", *DEMO)
    assert "ranking_drawn_texture" in (clone / "snakemake.html").read_text()


def test_changed_settings_are_not_missed_when_snakemakes_records_are_lost(clone, tmp_path):
    subprocess.run(
        ["cp", "-a", *(entry for entry in clone.iterdir() if entry.name != ".snakemake"), tmp_path], check=True
    )
    assert "train_verifier" not in jobs(snakemake(tmp_path, "-n", *DEMO))
    assert ".snakemake/" in snakemake(tmp_path, *DEMO, "--config", "seed=1", ok=False)


def test_the_lint_is_clean(clone):
    assert "Congratulations" in run(clone, "snakemake", "--lint")
