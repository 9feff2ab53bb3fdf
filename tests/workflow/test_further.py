"""Mitigation, photo quality, identification and age estimation, from the command to the report and the gate."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image, ImageFilter

from benchmarks.further.age import estimates
from benchmarks.further.identification import searched_faces
from benchmarks.populations import scored_pairs
from faceaudit.cli import main
from tests.workflow import browser
from tests.workflow.running import run, table


def gate(*arguments):
    result = CliRunner().invoke(main, ["gate", *map(str, arguments)])
    return result.exit_code, result.output


def first_screen(folder):
    rows = json.loads((folder / "summary.json").read_text())["brief"]
    return {row["heading"]: " ".join(line["text"] for line in row["lines"]) for row in rows}


def test_the_thresholds_for_distances_can_be_deployed_and_gated(tmp_path):
    pairs = scored_pairs(0, [0.06, 0.01], [0.0001, 0.0001], 100, 2)
    pairs = pairs.assign(score=10 - pairs["score"])
    pairs.to_csv(tmp_path / "scores.csv", index=False)
    run(
        tmp_path,
        "faceaudit",
        "scores",
        "scores.csv",
        "--distance",
        "--fmr",
        "0.01",
        "--by",
        "group",
        "--mitigate",
        "--out",
        "out",
    )
    values = pd.read_csv(tmp_path / "out/tables/mitigation_thresholds.csv").query("method == 'group_thresholds'")
    impostors = pairs[~pairs["genuine"]]
    matched = impostors["score"] <= impostors["group"].astype(str).map(values.set_index("group")["threshold"])
    assert matched.groupby(impostors["group"]).mean().tolist() == pytest.approx([0.01, 0.01], rel=0.01)
    assert "for g0 from" in first_screen(tmp_path / "out")["Mitigation"]
    assert "may be unlawful" in first_screen(tmp_path / "out")["Mitigation"]
    statuses = [
        gate(tmp_path / "out", *more)[0] for more in ([], ["--mitigation", "group_thresholds"], ["--mitigation", "x"])
    ]
    assert statuses == [1, 0, 2]


def test_a_search_of_a_given_gallery_leaves_out_its_own_photos(tmp_path):
    faces, embeddings = searched_faces(0, 500, 0.5)
    enrolled = faces.pop("enrolled").to_numpy()
    faces.to_csv(tmp_path / "probes.csv", index=False)
    faces[enrolled][["identity"]].to_csv(tmp_path / "gallery.csv", index=False)
    np.save(tmp_path / "model.npy", np.concatenate([embeddings, embeddings[enrolled]]))
    options = "--gallery", "gallery.csv", "--embeddings", "model.npy", "--threshold", "0.5", "--by", "group"
    run(tmp_path, "faceaudit", "identify", "probes.csv", *options, "--out", "out")
    rows = table(tmp_path / "out", "identification").set_index(["by", "group", "metric"]).sort_index()
    vectors = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    strangers = (~faces["identity"].isin(faces["identity"][enrolled])).to_numpy()
    hits = (vectors[strangers & (faces["group"] == "g0")] @ vectors[enrolled].T).max(axis=1) >= 0.5
    assert rows.loc[("group", "g0", "fpir"), ["errors", "total", "verdict"]].tolist() == [
        hits.sum(),
        len(hits),
        "exceeds",
    ]
    assert rows.loc[("all", "all", "fnir"), "total"] == (~strangers & ~enrolled).sum()
    assert set(table(tmp_path / "out", "false_hits")["enrolled"]) == {250}, "the gallery's labels come from the probes"
    assert not (tmp_path / "out/tables/metrics.csv").exists()
    assert gate(tmp_path / "out")[0] == 1
    before = (tmp_path / "out/report.html").read_bytes()
    run(tmp_path, "faceaudit", "report", "out")
    assert (tmp_path / "out/report.html").read_bytes() == before
    assert not browser.faults(tmp_path / "out/report.html")


def test_estimates_in_columns_are_judged_at_equal_ages_and_compared(tmp_path):
    faces = estimates(0, 1000).rename(columns={"true_age": "age", "estimate": "old"})
    faces.assign(new=estimates(0, 1000, noise=(2, 1))["estimate"]).to_csv(
        tmp_path / "ages.csv", index=False, sep=";", decimal=","
    )
    columns = "--predicted", "old", "--predicted", "new", "--target", "age"
    run(tmp_path, "faceaudit", "age", "ages.csv", *columns, "--by", "group", "--out", "out")
    rows = table(tmp_path / "out", "age").query("metric == 'mae'").set_index(["model", "by", "group"])
    assert rows.loc[("old", "all", "all"), "value"] == pytest.approx((faces["old"] - faces["age"]).abs().mean())
    assert rows[rows["verdict"] == "exceeds"].index.tolist() == [("new", "group", "g0")]
    assert "at equal ages" in first_screen(tmp_path / "out")["Worst off"]
    assert "Replace old by new? No" in first_screen(tmp_path / "out")["Compared"]
    status, text = gate(tmp_path / "out", "--max", "mae=3")
    assert status == 1 and "above the limit of 3 years" in text
    assert "mae overall with `new` is worse than with `old`" in text

    faces.assign(age="20-29").to_csv(tmp_path / "ages.csv", index=False)
    refused = CliRunner().invoke(
        main, ["age", f"{tmp_path}/ages.csv", *columns[:2], *columns[4:], "--by", "group", "--out", f"{tmp_path}/out"]
    )
    assert "holds '20-29'" in refused.output and (tmp_path / "out/report.html").exists()


def test_one_study_runs_them_all_without_torch_on_real_faces_with_planted_blur(real_data, tmp_path):
    faces = pd.read_csv(real_data / "london/faces.csv", dtype=str)
    faces = faces[faces["identity"].isin(faces["identity"].unique()[::5])]
    faces["site"] = np.where(faces["identity"].factorize()[0] % 2, "sharp", "blurred")
    for path, site in zip(faces["path"], faces["site"], strict=True):
        (tmp_path / path).parent.mkdir(exist_ok=True)
        Image.open(real_data / "london" / path).filter(ImageFilter.GaussianBlur(3 * (site == "blurred"))).save(
            tmp_path / path
        )
    faces.to_csv(tmp_path / "faces.csv", index=False)
    models, sets = real_data / "models", {"london": ["site"]}
    estimator = {
        "model": str(models / "age-v1.onnx"),
        "size": 64,
        "crop": "fairface",
        "color": "rgb",
        "mean": [122.782, 117.001, 104.298],
        "std": 256,
    }
    study = {
        "output": "out",
        "detector": str(models / "yunet_n_dynamic.onnx"),
        "datasets": {"london": {"path": "faces.csv"}},
        "verification": {
            "datasets": sets,
            "models": {"sface": {"model": "sface", "weights": str(models / "sface.onnx")}},
            "corruptions": {"probes": 8},
            "quality": {"columns": ["age"]},
            "identification": {"datasets": sets},
        },
        "age": {"target": "age", "datasets": sets, "models": {"dlib": estimator}},
        "classification": {
            "target": "gender",
            "classes": ["male", "female"],  # The wrong order, so that other set-ups are tried.
            "datasets": sets,
            "models": {"dlib": estimator | {"model": str(models / "gender-v1.onnx"), "size": 32}},
        },
    }
    (tmp_path / "lacking").mkdir()
    (tmp_path / "lacking/torch.py").write_text("raise RuntimeError('ONNX models on the CPU need no torch')")
    (tmp_path / "study.yaml").write_text(json.dumps(study | {"device": "cpu"}))
    run(tmp_path, "faceaudit", "run", ".", path=tmp_path / "lacking")
    assert "--classes female,male" in (tmp_path / "out/report.html").read_text()
    means = table(tmp_path / "out", "quality_means").query("by == 'site'").set_index(["covariate", "group"])
    assert means.loc[("sharpness", "blurred"), "high"] < 0.6 * means.loc[("sharpness", "sharp"), "low"]
    assert means.loc[("face size", "all"), "value"] == pytest.approx(59, abs=4)
    rejected = (
        table(tmp_path / "out", "corruptions")
        .query("by == 'all' and metric == 'fnmr'")
        .groupby("severity")["value"]
        .mean()
    )
    assert rejected[0] == 0 < rejected[3]
    assert table(tmp_path / "out", "identification").query("by == 'all' and metric == 'rank_1'")["value"].item() == 1
    assert table(tmp_path / "out", "age").query("by == 'all' and metric == 'mae'")["value"].item() < 8
    assert not browser.faults(tmp_path / "out/report.html")
