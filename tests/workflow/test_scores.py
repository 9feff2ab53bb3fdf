"""`faceaudit scores`, and users' mistakes on the command line."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from faceaudit.cli import main
from tests import miniatures
from tests.workflow.browser import faults
from tests.workflow.running import run, table

GROUPS = ["<script>alert(1)</script>", "=SUM(A1)", "$\\frac{$ & _50%", "NA", "x" * 90]


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    """Distances, saved with semicolons and decimal commas, under labels that other programs would act on."""
    folder, random = tmp_path_factory.mktemp("scores"), np.random.default_rng(0)
    genuine = np.arange(5000) % 2 == 0
    pairs = pd.DataFrame({"Score": random.normal(1 - 0.6 * genuine, 0.15).round(3), "Genuine": genuine})
    pairs["Skin; $(touch hacked)"] = np.repeat(GROUPS, 1000)
    pairs.to_csv(folder / "vendor's.csv", sep=";", decimal=",", index=False)
    options = ("--by", "Skin; $(touch hacked)", "--distance", "--threshold", "0.7")
    run(folder, "faceaudit", "scores", "vendor's.csv", *options, "--out", "out")
    return folder / "out", pairs.set_axis(["score", "genuine", "group"], axis=1)


def test_distances_match_at_or_below_the_threshold(audited):
    results, pairs = audited
    metrics = table(results, "metrics").query("by != 'all'")
    expected = (pairs["score"] <= 0.7)[~pairs["genuine"]].groupby(pairs["group"]).sum()
    assert (
        metrics.query("metric == 'fmr' and group != 'all'").set_index("group")["errors"].to_dict() == expected.to_dict()
    )
    assert metrics.query("metric == 'threshold'")[["operating_point", "value"]].to_numpy().tolist() == [
        ["threshold 0.7", 0.7]
    ]


def test_labels_stay_text(audited):
    results, _ = audited
    page = (results / "report.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)" in page
    assert ",'=SUM(A1)," in (results / "tables/metrics.csv").read_text()
    assert not list(results.parent.rglob("hacked"))
    assert faults(results / "report.html") == []


def test_another_audit_in_the_same_folder_leaves_only_its_own_figures(tmp_path):
    genuine, model = np.arange(600) % 2, np.repeat(["old", "new"], 300)
    scores = np.random.default_rng(0).normal(genuine, 0.4)
    groups = {"site": np.arange(600) // 2 % 2, "group": np.repeat(["a", "b", "c", "a", "b", None], 100)}
    pd.DataFrame({"score": scores, "genuine": genuine, "model": model, **groups}).to_csv(
        tmp_path / "s.csv", index=False
    )
    run(tmp_path, "faceaudit", "scores", "s.csv", "--by", "site", "--fmr", "0.1", "--out", "out")
    (tmp_path / "out/figures/mine.png").touch()
    run(tmp_path, "faceaudit", "scores", "s.csv", "--by", "group", "--fmr", "0.1", "--out", "out")
    figures = {file.stem for file in (tmp_path / "out/figures").iterdir()}
    assert figures == {"errors_s_group", "det_s_group", "distributions_s_group", "cross_group_s_group", "mine"}
    assert set(table(tmp_path / "out", "comparison")["reference"]) == {"old"}
    assert "count in no group" in (tmp_path / "out/report.html").read_text()


def test_four_columns_with_a_workbook_of_people_bands_and_a_marker_of_failure(tmp_path):
    """The system fails on half of the oldest people's probes, and is otherwise the same for all."""
    random, ages = np.random.default_rng(0), np.tile(np.arange(10, 70), 3)
    claimed = np.repeat(np.arange(180), 20)
    real = np.where(np.arange(3600) % 2, claimed, (claimed + random.integers(1, 180, 3600)) % 180)
    failed = (ages[real] >= 50) & (random.random(3600) < 0.5)
    scores = np.where(failed, -1, random.normal(100 + 60 * (claimed == real), 10))
    rows = [(f"{a:03d}", f"{b:03d}", "probe", score) for a, b, score in zip(claimed, real, scores, strict=True)]
    miniatures.write(tmp_path / "scores-dev", miniatures.lines(rows, " "))
    pd.DataFrame({"Subject ID": range(180), "Age": ages}).to_excel(tmp_path / "people.xlsx", index=False)
    options = ("--people", "people.xlsx", "--by", "age:30,50", "--failed", "-1", "--threshold", "130")
    run(tmp_path, "faceaudit", "scores", "scores-dev", *options, "--out", "out")
    rates = (
        table(tmp_path / "out", "metrics").query("by == 'age' and metric == 'fnmr_with_failures'").set_index("group")
    )
    bands = pd.cut(ages[real], [0, 30, 50, 99], right=False, labels=["under 30", "30 to 49", "50 and over"])
    expected = pd.Series(scores < 130)[claimed == real].groupby(bands[claimed == real], observed=True).sum()
    assert rates["errors"].drop("all").to_dict() == expected.to_dict()
    assert rates.index[rates["verdict"] == "exceeds"].tolist() == ["50 and over"]


def test_a_jobs_error_is_one_short_message(audited):
    folder = audited[0].parent
    output = run(
        folder, "faceaudit", "scores", "vendor's.csv", "--by", "skin; $(touch hacked)", "--out", "other", ok=False
    )
    assert "pass --distance" in output
    assert output.count("\n") == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("verify TABLE --model m.onnx --size 112 --by gender --out out", "faceaudit check-model"),
        ("verify TABLE --model gone.onnx --by gender --out out", "gone.onnx does not exist"),
        ("verify gone.csv --model sface --by gender --out out", "gone.csv does not exist"),
        ("verify TABLE --model sfase --by gender --out out", "did you mean 'sface'"),
        ("verify TABLE --model iresnet50 --by gender --out out", "iresnet50:CHECKPOINT"),
        ("verify TABLE --model sface --by gender --fmr 0.1 --threshold 1 --out out", "give one"),
        ("verify TABLE --model sface --by gender --fmr 5 --out out", "fmr: Input should be less than 1"),
        ("verify TABLE --model sface --by gender --out theirs", "which faceaudit did not write"),
        ("init theirs", "exists already"),
        ("run theirs", "unknown key 'verifcation'; did you mean 'verification'"),
    ],
)
def test_mistakes_are_named_before_anything_is_written(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    faces = miniatures.write_table(tmp_path, people=1, images=1)
    (tmp_path / "m.onnx").touch()
    miniatures.write(tmp_path / "theirs/study.yaml", "verifcation: {}")
    result = CliRunner().invoke(main, arguments.replace("TABLE", faces.name).split())
    assert result.exit_code == 1
    assert message in result.output
    assert not (tmp_path / "out").exists()
    assert [file.read_text() for file in (tmp_path / "theirs").iterdir()] == ["verifcation: {}"]
