"""`verify`, `classify` and `check-model`, on real faces and models."""

import os
import shutil

import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame
from PIL import Image
from sklearn.metrics import accuracy_score

from faceaudit import storage
from tests import miniatures
from tests.workflow.browser import faults
from tests.workflow.running import jobs, run, table
from tests.workflow.test_report import passed_on

RAW = ("--color", "rgb", "--mean", "0", "--std", "1")


@pytest.fixture(scope="module")
def london(tmp_path_factory, real_data):
    """Two views of 14 people, one truncated image and one without a face."""
    folder = tmp_path_factory.mktemp("Gesichter für {alle} $HOME")
    faces = pd.read_csv(real_data / "london/faces.csv", dtype=str)
    people = faces.drop_duplicates("identity").query("ethnicity in ('white', 'black')").groupby(["gender", "ethnicity"])
    faces = faces[faces["identity"].isin(people.head(4)["identity"].head(14)) & faces["view"].str.endswith("front")]
    for path in faces["path"]:
        (folder / path).parent.mkdir(exist_ok=True)
        shutil.copyfile(real_data / "london" / path, folder / path)
    (folder / "cut.jpg").write_bytes((folder / path).read_bytes()[:3000])
    Image.new("RGB", (200, 200), "grey").save(folder / "wall.jpg")
    woman = faces.query("gender == 'female'").iloc[[0, 0]].assign(path=["cut.jpg", "wall.jpg"])
    pd.concat([faces, woman]).to_csv(folder / "faces.csv", index=False)
    shutil.copyfile(real_data / "models/sface.onnx", folder / "sface.onnx")
    detector = ("--detector", real_data / "models/yunet_n_dynamic.onnx")
    options = ("--model", "sface.onnx", *RAW, *detector, "--by", "gender", "--by", "ethnicity", "--explain")
    assert run(folder, "faceaudit", "verify", "faces.csv", *options, "--out", "out").endswith("out/report.html\n")
    return folder


def test_sface_tells_the_people_apart(london):
    overall = table(london / "out", "metrics").query("by == 'all'").drop_duplicates("metric").set_index("metric")
    assert overall.loc["auc", "value"] > 0.999
    assert overall.loc["fnmr", ["errors", "total"]].tolist() == [0, 14]
    assert overall.loc["fnmr", "high"] > 0.1


def test_low_bands_matter_most_to_sface(london):
    means = table(london / "out", "frequency").query("by == 'all' and pairs == 'all'")["importance"].to_numpy()
    assert len(means) == 14
    assert means.sum() == pytest.approx(1, abs=1e-5)
    assert means[:5].min() > means[7:].max()


def test_failed_images_are_listed_and_counted_in_their_group(london):
    failures = pd.read_csv(london / "out/work/failures.csv")
    assert dict(zip(failures["path"], failures["status"], strict=True)) == {
        "cut.jpg": "unreadable",
        "wall.jpg": "no_face",
    }
    counted = table(london / "out", "metrics").query("by == 'gender' and metric == 'failure_to_detect'")
    assert dict(zip(counted["group"], counted["errors"], strict=True)) == {"female": 2, "male": 0, "all": 2}


def test_what_is_passed_on_names_no_image_and_no_folder(london, real_data):
    text = passed_on(london / "out")
    assert table(london / "out", "failures")["status"].tolist() == ["unreadable", "no_face"]
    assert [word for word in (".jpg", "{alle}", str(real_data), "/tmp") if word in text] == []
    assert "14 people, 30 faces" in text


def test_small_groups_have_too_little_data(london):
    assert set(table(london / "out", "metrics")["verdict"].dropna()) == {"too little data"}
    assert faults(london / "out/report.html") == []


def planned_with(folder, file, content, earlier=0):
    """The rules that are due once a file has this content, and a time that is so many seconds earlier."""
    times, original = file.stat(), file.read_bytes()
    try:
        file.write_bytes(content(original))
        os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns - earlier * 10**9))
        return set(jobs(run(folder, "faceaudit", "run", "out", "-n")))
    finally:
        file.write_bytes(original)
        os.utime(file, ns=(times.st_atime_ns, times.st_mtime_ns))


@pytest.mark.slow
def test_a_changed_model_or_image_reruns_what_depends_on_it(london):
    downstream = {"stamp", "embed", "score", "explain_verifier", "measure_verification", "measure_frequency"}
    downstream |= {"measure_tables", "frequency_tables", "data_tables", "provenance", "figure", "report"}
    model, middle = london / "sface.onnx", 20_000_000
    assert planned_with(london, model, lambda old: old[:middle] + b"four" + old[middle + 4 :]) == downstream
    assert planned_with(london, model, bytes, earlier=1) == set()
    assert planned_with(london, london / "wall.jpg", bytes, earlier=1) == downstream | {"faces", "groups", "crops"}
    assert "Nothing to be done" in run(london, "faceaudit", "run", "out", "-n")


def test_results_outlive_their_faces(london, tmp_path):
    out = shutil.copytree(london / "out", tmp_path / "out")
    hidden = (london / "faces.csv").rename(tmp_path / "faces.csv")
    try:
        run(tmp_path, "faceaudit", "run", "out", "--forcerun", "measure_verification")
        assert "put them back" in run(tmp_path, "faceaudit", "run", "out", "--forcerun", "crops", ok=False)
    finally:
        hidden.rename(london / "faces.csv")
    for name in ("report.html", "tables/metrics.csv"):
        assert (out / name).read_bytes() == (london / "out" / name).read_bytes()


def test_check_model_finds_a_real_verifiers_scaling(london, real_data):
    detector = ("--detector", real_data / "models/yunet_n_dynamic.onnx")
    output = run(
        london, "faceaudit", "check-model", "faces.csv", "--model", real_data / "models/mobilefacenet.onnx", *detector
    )
    assert "Best: --color rgb --mean 123.675,116.28,103.53 --std 58.395,57.12,57.375" in output


def test_a_real_classifier_on_fairface(real_data, tmp_path):
    model = ("--model", real_data / "models/gender-v1.onnx", "--color", "rgb", "--mean", "122.782,117.001,104.298")
    task = ("--std", "256", "--target", "gender", "--classes", "female,male", "--by", "gender", "--by", "race")
    run(tmp_path, "faceaudit", "classify", f"fairface:{real_data}/fairface", "--aligned", *model, *task, "--out", "out")
    accuracy = table(tmp_path / "out", "metrics").query("metric == 'accuracy'").set_index(["by", "group"])["value"]
    assert accuracy["all", "all"] == pytest.approx(0.848, abs=0.005)

    labels = pd.read_csv(real_data / "fairface/fairface_label_val.csv")
    predictions = storage.read(tmp_path / "out/work/predictions/gender-v1/fairface.parquet")
    male = storage.matrix(predictions["probabilities"]).argmax(axis=1) == 1
    # FairFace has one photo twice, under two races.
    assert "val/567.jpg = val/4209.jpg" in " ".join(pd.read_csv(tmp_path / "out/work/notes.csv")["examples"])
    once = ~labels["file"].isin(["val/567.jpg", "val/4209.jpg"])
    labels, male = labels[once], male[once]
    peer = MetricFrame(
        metrics=accuracy_score, y_true=labels["gender"] == "Male", y_pred=male, sensitive_features=labels["race"]
    )
    assert "other set-ups" not in (tmp_path / "out/logs/predict/gender-v1.log").read_text()
    assert accuracy["race"].drop("all").to_dict() == pytest.approx(peer.by_group.to_dict(), abs=1e-12)
    assert "assume independence" in (tmp_path / "out/report.html").read_text()


FUNCTION = """
import torch
from pathlib import Path

def build():
    network = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), torch.nn.Linear(3, 3))
    torch.nn.init.zeros_(network[2].weight)
    network[2].bias.data = torch.eye(3)[int(Path(__file__).with_name("favourite").read_text())]
    return network
"""


def test_a_users_function_with_three_classes_reruns_when_its_own_weights_change(tmp_path):
    faces = pd.read_csv(miniatures.write_table(tmp_path), dtype=str)
    faces.assign(photo_mood=["Glad", "Glad", "Sad", "Calm"] * 6).to_csv(tmp_path / "moods.csv", index=False)
    (tmp_path / "mine.py").write_text(FUNCTION)
    task = ("--target", "photo_mood", "--classes", "glad,sad,calm", "--by", "gender", "--out", "out")
    task += ("--size", "112")
    task += ("--audit-anyway", "--detector", "mine.py")  # It always gives one class, and no detector is to be fetched.
    for favourite, expected in (("0", 0.5), ("1", 0.25)):
        (tmp_path / "favourite").write_text(favourite)
        run(tmp_path, "faceaudit", "classify", "moods.csv", "--aligned", "--model", "mine:build", *RAW, *task)
        assert (
            table(tmp_path / "out", "metrics").query("by == 'all' and metric == 'accuracy'")["value"].item() == expected
        )
