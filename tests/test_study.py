"""Study files, stored tables, and the inputs that a study names."""

import json

import numpy as np
import pandas as pd
import pytest
import yaml

from faceaudit import storage
from faceaudit.config import parse_study
from faceaudit.data.labels import class_numbers, people_to_train_on
from faceaudit.data.readers import read_dataset
from faceaudit.data.splits import balanced_sample, range_of_people
from faceaudit.errors import UserError
from faceaudit.models.inference.passes import require_finite
from faceaudit.plan import inputs
from faceaudit.plan.layout import Layout
from faceaudit.plan.plan import Plan
from faceaudit.steps.verification import TrainVerifier
from tests import miniatures
from tests.workflow.running import CHECKOUT, run

STUDY = {
    "output": "results",
    "datasets": {"mine": {"path": "faces.csv"}},
    "verification": {"datasets": {"mine": ["gender"]}, "models": {"m": {"model": "sface"}}},
}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bands": {"widht": 4}}, "study.yaml: bands: unknown key 'widht'; did you mean 'width'?"),
        ({"bands": {"width": 0}}, "study.yaml: bands.width: Input should be greater than 0"),
        ({"datasets": {"other": {"path": "x"}}}, "unknown data set 'mine'; choose from other"),
        ({"datasets": {"../up": {"path": "x"}}}, "becomes a file name"),
        ({"datasets": {"mine": {"reader": "rfw"}}}, "datasets.mine: give its 'path'"),
        ({"verification": None}, "nothing to do"),
    ],
)
def test_a_faulty_study_names_its_key(change, message):
    with pytest.raises(UserError) as error:
        parse_study(STUDY | change, "study.yaml")
    assert message in str(error.value)


def test_a_stored_table_keeps_its_values_and_provenance(tmp_path):
    values = np.arange(6, dtype=np.float32).reshape(3, 2)
    frame = pd.DataFrame({"importance": storage.vectors(values), "case": [5, 6, 7], "model": "007"})
    storage.write(tmp_path / "a.parquet", frame, "importance", {"seed": 3})
    read = storage.read(tmp_path / "a.parquet")
    assert read[["model", "case"]].to_numpy().tolist() == [["007", 5], ["007", 6], ["007", 7]]
    np.testing.assert_array_equal(storage.matrix(read["importance"][1:]), values[1:])
    assert storage.read_provenance(tmp_path / "a.parquet") == {"format": 1, "kind": "importance", "seed": 3}


def test_many_stored_vectors_are_read_as_one_matrix(tmp_path):
    values = np.random.default_rng(0).random((10_000, 3), np.float32)
    frame = pd.DataFrame({"face": range(10_000), "embedding": storage.vectors(values), "mirrored": None})
    storage.write(tmp_path / "a.parquet", frame, "embeddings", {})
    np.testing.assert_array_equal(storage.read_matrix(tmp_path / "a.parquet", "embedding"), values)
    assert storage.read_matrix(tmp_path / "a.parquet", "mirrored").shape == (10_000, 0)


@pytest.mark.parametrize("columns", [["score"], ["score", "score_mirored"], ["score", "score_mirrored", "more"]])
def test_a_table_with_a_missing_or_unknown_column_is_not_stored(tmp_path, columns):
    with pytest.raises(KeyError, match=columns[-1] if len(columns) > 1 else "score_mirrored"):
        storage.write(tmp_path / "a.parquet", pd.DataFrame(0.5, [0], columns), "scores", {})
    assert not any(tmp_path.iterdir())


def test_a_table_from_a_later_release_is_refused(tmp_path):
    storage.write(tmp_path / "a.parquet", pd.DataFrame(), "split", {"format": 2})
    with pytest.raises(UserError, match="newer faceaudit"):
        storage.read(tmp_path / "a.parquet")


def test_a_full_disk_is_a_short_error_and_keeps_the_earlier_file(tmp_path):
    storage.write(tmp_path / "part.parquet", pd.DataFrame({"split": ["train"]}), "split", {})
    (tmp_path / "split.parquet").write_text("earlier")
    (tmp_path / ".split.partial.parquet").symlink_to("/dev/full")
    step = {"name": "tables", "code": "", "settings": {}}
    files = {
        "inputs": {"split": ["part.parquet"]},
        "outputs": {"split": ["split.parquet", "split.csv"]},
        "folder": "state",
        "server": None,
    }
    output = run(tmp_path, "python", "-m", "faceaudit.jobs", json.dumps(step), json.dumps(files), "log", ok=False)
    assert output.startswith("Error: the disk is full")
    assert output.count("\n") == 1
    assert (tmp_path / "split.parquet").read_text() == "earlier"


def test_a_figure_does_not_pay_for_a_walk_over_a_large_data_set(tmp_path, monkeypatch):
    folder, layout = miniatures.write_bupt_tree(tmp_path / "bupt"), Layout(str(tmp_path / "results"))

    def stamp(quick):
        return inputs.Input("data-bupt", "", str(folder), layout, reader="bupt").stamp(quick=quick)

    before = stamp(quick=True)
    miniatures.write(tmp_path / layout.stamp("data-bupt"), json.dumps(before))
    next(folder.rglob("*.jpg")).write_bytes(b"changed")
    assert stamp(quick=True) != before
    monkeypatch.setattr(inputs, "LARGE", 10)
    assert stamp(quick=True) == before != stamp(quick=False)


def test_labels_beside_the_named_folder_count_and_results_inside_it_do_not(tmp_path):
    miniatures.write_lfw(tmp_path)
    images = next(tmp_path.rglob("*.jpg")).parents[1]
    item = inputs.Input("data-lfw", "", str(images), Layout(str(images / "out")), reader="lfw")
    before = item.stamp(quick=False)
    miniatures.write(images / "out/report.html", "")
    assert item.stamp(quick=False) == before
    next(tmp_path.rglob("pairs.txt")).write_text("changed")
    assert item.stamp(quick=False) != before


def test_the_control_has_as_many_people_as_a_model_without_one_group():
    faces = pd.DataFrame({"identity": [f"p{row // 2}" for row in range(64)], "group": np.repeat(list("abcd"), 16)})
    without, control = (
        faces[people_to_train_on(faces, "group", group, control=group is None, seed=0, source="")]
        for group in ("B", None)
    )
    assert set(without["group"]) == set("acd")
    assert control["group"].value_counts().to_dict() == dict.fromkeys("abcd", 12)
    assert control["identity"].nunique() == without["identity"].nunique() == 24
    with pytest.raises(UserError, match="no group 'e' to leave out; it has a, b, c, d"):
        people_to_train_on(faces, "group", "e", control=False, seed=0, source="")


def test_a_label_outside_the_classes_names_its_image():
    faces = pd.DataFrame({"path": ["a.jpg", "b.jpg", "c.jpg"], "gender": ["Male", None, "F"]})
    assert list(class_numbers(faces[:2], "gender", ["female", "male"], "")) == [1, -1]
    with pytest.raises(UserError, match=r"c\.jpg has gender 'F'"):
        class_numbers(faces, "gender", ["female", "male"], "")


def test_a_nan_embedding_names_its_image():
    with pytest.raises(UserError, match=r"for 1 faces, the first being b\.jpg"):
        require_finite(np.array([[1.0, 2], [np.nan, 0]]), np.array(["a.jpg", "b.jpg"]), "m")


def test_ranges_of_people_share_nobody_whatever_else_the_table_holds():
    faces = pd.DataFrame({"identity": [f"p{row // 2}" for row in range(2000)]})
    first, rest = range_of_people(faces, 0, 0.7, seed=0), range_of_people(faces, 0.7, 1, seed=0)
    assert (first ^ rest).all() and not set(faces["identity"][first]) & set(faces["identity"][rest])
    assert first.mean() == pytest.approx(0.7, abs=0.05)
    assert list(range_of_people(faces[::-3], 0, 0.7, seed=0)) == list(first[::-3])
    assert list(range_of_people(faces, 0, 0.7, seed=1)) != list(first)


def replication(**verifier_training):
    values = yaml.safe_load((CHECKOUT / "workflow/studies/replication.yaml").read_text())
    values["verification"]["training"] |= verifier_training
    return parse_study(values, "study.yaml")


def test_trained_verifiers_are_audited_only_on_other_people():
    plan = Plan(replication(), left_out=())
    assert list(plan.networks_on("verification", "lfw_race")) == ["sface", "mobilefacenet"]
    assert len(plan.networks_on("verification", "lfw_test")) == 8
    assert [TrainVerifier.of(plan, name).seed for name in ("baseline", *plan.repeats())] == [0, 1, 2]
    with pytest.raises(UserError, match="audit other people than 'lfw_race'"):
        replication(audited_on=None)


def test_a_sample_of_at_most_so_many_keeps_small_groups_whole():
    faces = pd.DataFrame({"path": list(map(str, range(53))), "race": [*"a" * 50, *"b" * 3]})
    assert faces[balanced_sample(faces, "race", 10, 0, at_most=True)]["race"].value_counts().to_dict() == {
        "a": 10,
        "b": 3,
    }


def test_lfws_people_of_one_race_are_labelled(tmp_path):
    miniatures.write_lfw(tmp_path)
    one, two = read_dataset("lfw", tmp_path).faces["identity"].unique()[:2]
    next(tmp_path.rglob("pairs.txt")).with_name("lfw_race_dict.json").write_text(
        json.dumps({one: "eastasian", two: "african,latino"})
    )
    faces = read_dataset("lfw", tmp_path).faces.dropna(subset="race")
    assert set(zip(faces["identity"], faces["race"], strict=True)) == {(one, "Asian")}
