"""Faults in the photos and in the set-up, on real faces and models: neither may pass for the model's bias."""

import shutil

import numpy as np
import onnx
import pandas as pd
import pytest
import yaml
from onnx import helper, numpy_helper
from PIL import Image

from tests.workflow.browser import faults
from tests.workflow.running import run, table

RAW = {"color": "rgb", "mean": 0, "std": 1}
GENDER = {"color": "rgb", "mean": [122.782, 117.001, 104.298], "std": 256, "size": 32}
MOBILEFACENET = {"color": "rgb", "mean": [123.675, 116.28, 103.53], "std": [58.395, 57.12, 57.375]}


def london(real_data, people):
    """Three views of so many women and so many men."""
    faces = pd.read_csv(real_data / "london/faces.csv", dtype=str)
    chosen = faces.drop_duplicates("identity").groupby("gender").head(people)["identity"]
    faces = faces[faces["identity"].isin(chosen) & faces["view"].str.contains("front|neutral_left")]
    return faces.assign(path=f"{real_data}/london/" + faces["path"]).sort_values("path", ignore_index=True)


def study(folder, real_data, tables, task, *targets, aligned=(), **more):
    """Audit some models on some face tables by gender, and return the folder of the results."""
    for name, faces in tables.items():
        faces.to_csv(folder / f"{name}.csv", index=False)
    datasets = {name: {"path": f"{name}.csv", "aligned": name in aligned} for name in tables}
    section = task | {"datasets": {name: ["gender"] for name in tables}}
    values = {"output": "out", "detector": str(real_data / "models/yunet_n_dynamic.onnx"), "datasets": datasets}
    values |= {"classification" if "target" in task else "verification": section, **more}
    (folder / "study.yaml").write_text(yaml.safe_dump(values))
    run(folder, "faceaudit", "run", "study.yaml", *(f"out/tables/{name}.csv" for name in targets))
    return folder / "out"


@pytest.fixture(scope="module")
def photos(tmp_path_factory, real_data):
    """The same people in tables with one fault each, all among the women."""
    folder, clean = tmp_path_factory.mktemp("photos"), london(real_data, 8)
    women = clean.index[clean["gender"] == "female"]
    other = Image.open(real_data / "london/neutral_front/173_03.jpg").crop((110, 60, 340, 380)).resize((35, 48))

    def changed(name, rows, change):
        faces = clean.copy()
        for row in rows:
            faces.loc[row, "path"] = f"{name}{row}.png"
            change(Image.open(clean["path"][row]), row).save(folder / faces["path"][row], compress_level=1)
        return faces

    def beside(image, row):
        scene = Image.new("RGB", (900, 450), (225,) * 3)
        scene.paste(image)
        scene.paste(other, (470, 190))
        return scene

    shutil.copyfile(clean["path"][0], folder / "copy.jpg")
    copies = clean.iloc[:2].assign(path=["copy.jpg", clean["path"][1].replace("/london/", "/linked/")])
    (folder / "linked").symlink_to(real_data / "london")
    copies["path"] = copies["path"].str.replace(f"{real_data}/", "")
    tables = {
        "clean": clean,
        "sideways": changed("sideways", women[:6], lambda image, row: image.rotate(90 * (1 + row % 3))),
        "bystander": changed("bystander", women, beside),
        "copies": pd.concat([clean, copies.assign(identity=["900", copies["identity"][1]])]),
        "undetected": changed("blank", women[:8], lambda image, row: Image.new("RGB", (99, 99))),
    }
    task = {"models": {"sface": {"model": str(real_data / "models/sface.onnx"), **RAW}}}
    return study(folder, real_data, tables, task, "metrics", "notes", statistics={"fmr": 0.01})


def rates(results, dataset):
    rows = table(results, "metrics").query("dataset == @dataset and by == 'gender'")
    return rows.drop_duplicates(["metric", "group"]).set_index(["metric", "group"])


@pytest.mark.parametrize("dataset", ["sideways", "bystander", "copies"])
def test_a_fault_in_the_photos_leaves_the_rates_of_the_clean_ones(photos, dataset):
    found, clean = rates(photos, dataset), rates(photos, "clean")
    assert found.loc[("threshold", "all"), "value"] == pytest.approx(clean.loc[("threshold", "all"), "value"], abs=0.02)
    for metric in ("fnmr", "fmr", "failure_to_detect"):
        assert found.loc[metric, "total"].tolist() == clean.loc[metric, "total"].tolist()
        if (dataset, metric) != ("bystander", "fmr"):  # A wider photo moves the landmarks a little.
            assert found.loc[metric, "errors"].tolist() == clean.loc[metric, "errors"].tolist()
    assert found.loc[("fmr", "female"), "value"] < 0.03


def test_what_was_repaired_or_left_out_is_named(photos):
    notes = pd.read_csv(photos / "work/notes.csv").set_index(["dataset", "what"])
    assert notes.loc[("sideways", "photos turned upright"), "count"] == 6
    assert notes.loc[("copies", "copies of a photo, counted once"), "examples"].startswith("linked/")
    assert (
        "copy.jpg = " in notes.loc[("copies", "copies of a photo under another person or label, left out"), "examples"]
    )
    assert rates(photos, "bystander").loc["several_faces", "errors"].to_dict() == {"female": 24, "male": 0, "all": 24}


def test_equal_images_without_a_face_are_failures_and_not_copies(photos):
    found = rates(photos, "undetected")
    assert found.loc[("failure_to_detect", "female"), "errors"] == 8
    assert found.loc[("fnmr_with_failures", "female"), ["errors", "total"]].tolist() == [16, 24]
    assert found.loc[("fnmr", "female"), "ratio_low"] > 1.25


def rewired(real_data, path, outputs, *nodes):
    """Write SFace with further nodes and other outputs. `fc1` is its embedding."""
    model = onnx.load(real_data / "models/sface.onnx")
    model.graph.initializer.append(numpy_helper.from_array(np.zeros(128, "f"), "zeros"))
    model.graph.initializer.append(numpy_helper.from_array(np.array([1]), "axes"))
    model.graph.node.extend(helper.make_node(*node) for node in nodes)
    del model.graph.output[:]
    model.graph.output.extend(helper.make_tensor_value_info(name, 1, shape) for name, shape in outputs.items())
    onnx.save(model, path)
    return {"model": str(path), **RAW}


@pytest.fixture(scope="module")
def verifiers(tmp_path_factory, real_data):
    folder, models = tmp_path_factory.mktemp("verifiers"), real_data / "models"
    constant = ("Mul", ["fc1", "zeros"], ["nothing"]), ("Cos", ["nothing"], ["ones"])
    task = {
        "sface": {"model": str(models / "sface.onnx"), **RAW},
        "mobilefacenet": {"model": str(models / "mobilefacenet.onnx"), **MOBILEFACENET},
        "scaled": {"model": str(models / "sface.onnx"), "color": "rgb", "mean": 127.5, "std": 127.5},
        "map": rewired(real_data, folder / "map.onnx", {"conv_14_relu": [1, 1024, 7, 7]}),
        "norm": rewired(real_data, folder / "n.onnx", {"n": [1, 1]}, ("ReduceL2", ["fc1", "axes"], ["n"])),
        "constant": rewired(real_data, folder / "constant.onnx", {"ones": [1, 128]}, *constant),
    }
    return study(folder, real_data, {"london": london(real_data, 4)}, {"models": task})


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("scaled", "Use --color rgb --mean 0 --std 1 instead"),
        ("map", "conv_14_relu (1024x7x7)"),
        ("norm", "a single value"),
        ("constant", "same embedding for every face"),
    ],
)
def test_each_broken_verifier_gets_its_own_cure(verifiers, model, words):
    assert words in " ".join(table(verifiers, "setup").set_index("model").loc[model, ["problem", "cure"]])


def test_the_study_goes_on_with_the_right_set_ups_at_no_cost_to_them(verifiers):
    assert set(table(verifiers, "metrics").dropna(subset="verdict")["model"]) == {"sface", "mobilefacenet"}
    tried = {log.parent.name for log in verifiers.glob("logs/embed/*/*.log") if "other set-ups" in log.read_text()}
    assert tried == {"scaled", "constant"}
    page = (verifiers / "report.html").read_text()
    assert page.index("is broken") < page.index("Findings")
    assert faults(verifiers / "report.html") == []


def test_a_command_on_uncropped_photos_fails_with_the_cure_unless_it_is_meant(real_data, tmp_path):
    london(real_data, 4).to_csv(tmp_path / "faces.csv", index=False)
    models = real_data / "models"
    command = ("faceaudit", "verify", "faces.csv", "--model", f"mobilefacenet:{models}/mobilefacenet.onnx", "--aligned")
    command += ("--detector", models / "yunet_n_dynamic.onnx", "--by", "gender", "--out", "out")
    assert "Use --no-aligned --crop arcface instead" in run(tmp_path, *command, ok=False)
    assert table(tmp_path / "out", "metrics")["verdict"].isna().all()
    assert "is broken" in run(tmp_path, *command, "--audit-anyway")
    assert table(tmp_path / "out", "metrics")["verdict"].notna().any()


@pytest.mark.parametrize(
    ("classes", "cures"),
    [
        pytest.param(
            ["female", "male"],
            {"reframed": "Use --aligned instead", "london": "Use --crop fairface instead"},
            marks=pytest.mark.slow,
        ),
        (["male", "female"], {"crops": "Use --classes female,male instead"}),
    ],
)
def test_each_broken_classifier_gets_its_own_cure(real_data, tmp_path, classes, cures):
    labels = pd.read_csv(real_data / "fairface/fairface_label_val.csv").head(500)
    fairface = labels.assign(path=f"{real_data}/fairface/" + labels["file"])
    everybody = pd.read_csv(real_data / "london/faces.csv", dtype=str)
    tables = {
        "crops": fairface,
        "reframed": fairface,
        "london": everybody.assign(path=f"{real_data}/london/" + everybody["path"]),
    }
    task = {
        "target": "gender",
        "classes": classes,
        "models": {"m": {"model": str(real_data / "models/gender-v1.onnx"), **GENDER}},
    }
    wanted = {name: tables[name] for name in ("crops", *cures)}
    found = table(study(tmp_path, real_data, wanted, task, "setup", aligned=["crops"]), "setup")
    assert {row.dataset: row.cure[: len(cures.get(row.dataset, ""))] for row in found.itertuples()} == cures


@pytest.mark.slow
def test_check_model_finds_the_framing_and_the_order_of_classes(real_data, tmp_path):
    models = real_data / "models"
    options = ("--model", models / "gender-v1.onnx", "--detector", models / "yunet_n_dynamic.onnx")
    said = run(
        tmp_path,
        "faceaudit",
        "check-model",
        real_data / "london/faces.csv",
        *options,
        "--target",
        "gender",
        "--classes",
        "male,female",
    )
    assert "Best: --color rgb --mean 127.5 --std 255 --crop fairface --classes female,male" in said
