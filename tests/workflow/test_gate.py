"""Audits of saved outputs, which need neither images nor torch, and the gate on them."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from benchmarks.populations import scored_pairs
from faceaudit.cli import main
from faceaudit.data.readers import read_dataset
from faceaudit.data.saved import embedding_outcomes, predicted_classes, read_embeddings
from faceaudit.errors import UserError
from tests.workflow.running import run, table

PERSON = np.arange(800) // 4
GROUP = np.array(["north", "`south` @all"])[PERSON % 2]
FACES = pd.DataFrame({"Identity": [f"p{person}" for person in PERSON], "region": GROUP})
OPTIONS = ["--by", "region", "--fmr", "0.01"]


def embeddings(seed, noise):
    people = np.random.default_rng(0).standard_normal((200, 32))
    return people[PERSON] + np.reshape(noise, (-1, 1)) * np.random.default_rng(seed).standard_normal((800, 32))


def gate(*arguments):
    result = CliRunner().invoke(main, ["gate", *map(str, arguments)])
    return result.exit_code, result.output


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The audits `old`, `equal` and `worse`. The last has its rows in another order, and runs without torch."""
    folder, order = tmp_path_factory.mktemp("gate"), np.random.default_rng(1).permutation(800)
    FACES.to_csv(folder / "faces.csv", index=False)
    (folder / "shuffled.csv").write_text("Our faces;\n\n" + FACES.iloc[order].to_csv(index=False, sep=";") + ";\n")
    np.save(folder / "old.npy", embeddings(1, 0.8))
    np.save(folder / "equal.npy", embeddings(2, 0.8))
    np.save(folder / "worse.npy", embeddings(3, 1.0)[order].astype(np.float16))
    (folder / "hidden").mkdir()
    (folder / "hidden/torch.py").write_text("raise SystemExit('torch was imported')")
    for name, faces in (("old", "faces"), ("equal", "faces"), ("worse", "shuffled")):
        arguments = "verify", f"{faces}.csv", "--embeddings", f"{name}.npy", *OPTIONS, "--out", name
        run(folder, "faceaudit", *arguments, path=folder / "hidden")
    return folder


def test_the_rates_of_saved_embeddings_are_those_of_their_cosines(folder):
    metrics = table(folder / "old", "metrics").set_index(["by", "group", "metric"]).sort_index()
    vectors = embeddings(1, 0.8)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    a, b = np.triu_indices(800, 1)
    matched = (vectors @ vectors.T)[a, b] >= metrics.loc[("all", "all", "threshold"), "value"].item()
    north, genuine = (GROUP[a] == "north") & (GROUP[b] == "north"), PERSON[a] == PERSON[b]
    assert metrics.loc[("region", "north", "fnmr"), "errors"].item() == (north & genuine & ~matched).sum() > 0
    assert metrics.loc[("region", "north", "fmr"), "errors"].item() == (north & ~genuine & matched).sum() > 0


def test_the_gate_passes_an_equal_model_and_fails_a_worse_one(folder):
    assert gate(folder / "equal", "--baseline", folder / "old")[0] == 0
    status, text = gate(folder / "worse", "--baseline", folder / "old")
    assert status == 1
    assert re.search(r"- \*\*Fails:\*\* fnmr overall is worse than in the baseline: [\d.]+%, from [\d.]+%", text)
    assert len(text.splitlines()) <= 12
    assert "@all" in text and "@all" not in re.sub("`[^`]*`", "", text), "a label stays inside a code span"
    assert gate(folder / "old", "--baseline", folder / "worse")[0] == 0


def test_a_limit_holds_for_every_group_and_strict_wants_it_shown(folder):
    rates = table(folder / "old", "metrics").query("metric == 'fnmr'")
    worst, overall = rates["value"].max(), rates["value"].iloc[0]
    assert gate(folder / "old", "--max", f"fnmr={(worst + overall) / 2}")[0] == 1
    assert gate(folder / "old", "--max", f"FNMR={100 * worst + 0.01}%")[0] == 0
    status, text = gate(folder / "old", "--max", f"fnmr={worst + 0.0001}", "--strict")
    assert status == 3 and "may be above the limit" in text
    assert gate(folder / "old", "--max", "fnmr=0.9", "--max", "fnmr=0.0001")[0] == 1
    assert gate(folder / "old", "--min", "accuracy=0.9999")[0] == 1


@pytest.mark.parametrize(
    ("limit", "cause"), [("fnmr=2", "0.02 or 2%"), ("fnrm=0.1", "fnmr"), ("accuracy=0.9", "--min"), ("fmr", "a number")]
)
def test_a_limit_that_cannot_be_meant_is_refused(folder, limit, cause):
    status, text = gate(folder / "old", "--max", limit)
    assert status == 2 and cause in text


def edited(folder, copy, name, change):
    from faceaudit import storage

    shutil.copytree(folder / "old/tables", copy / "tables")
    file = copy / f"tables/{name}.parquet"
    storage.write(file, change(storage.read(file)), name, {})
    return copy


def test_audits_on_other_terms_are_refused(folder, tmp_path):
    other = edited(folder, tmp_path / "fmr", "metrics", lambda rows: rows.assign(operating_point="FMR 0.1"))
    assert gate(folder / "equal", "--baseline", other)[0] == 2
    other = edited(folder, tmp_path / "by", "resamples", lambda rows: rows.replace({"by": {"region": "gender"}}))
    assert "groupings differ" in gate(folder / "equal", "--baseline", other)[1]
    (other / "INCOMPLETE.txt").touch()
    assert gate(other)[0] == gate(tmp_path)[0] == gate(folder / "old", "--baseline", folder / "old")[0] == 2


def test_predictions_in_columns_are_compared_and_gated(folder):
    truth, row = np.where(PERSON % 4 < 2, "female", "male"), np.arange(800)
    other = np.where(truth == "male", "F", "M")
    columns = {
        "Vendor A": np.where((GROUP == "north") & (row % 4 == 0), other, truth),
        "b": np.where(row % 50, truth, ""),
    }
    FACES.assign(gender=truth, **columns).to_csv(folder / "predictions.csv", index=False)
    arguments = "classify", "predictions.csv", "--predicted", "Vendor A", "--predicted", "b", "--target", "gender"
    run(folder, "faceaudit", *arguments, "--by", "region", "--out", "classes", path=folder / "hidden")
    metrics = table(folder / "classes", "metrics").query("by == 'all'").set_index(["model", "metric"])
    assert metrics.loc[("vendor_a", "accuracy"), "errors"] == 100
    assert metrics.loc[("b", "accuracy_with_failures"), "errors"] == 16
    assert metrics.xs("auc", level="metric")["value"].isna().all(), "a class alone ranks nothing"
    assert table(folder / "classes", "comparison").query("by == 'all'")["verdict"].iloc[0] == "better"
    status, text = gate(folder / "classes")
    assert status == 1 and "for `north` (by `region`) with `vendor_a` exceeds" in text
    assert "tasks differ" in gate(folder / "classes", "--baseline", folder / "old")[1]


def test_a_model_that_leaves_out_its_hardest_pairs_is_not_compared(folder, tmp_path):
    pairs = scored_pairs(0, [0.01] * 2, [0.1] * 2, 30, 4)
    pd.concat([pairs.assign(model="a"), pairs[~pairs["genuine"] | (pairs["score"] > 0)].assign(model="b")]).to_csv(
        tmp_path / "s.csv", index=False
    )
    output = run(tmp_path, "faceaudit", "scores", "s.csv", "--by", "group", "--out", "out", path=folder / "hidden")
    assert "scores for different pairs" in output
    assert set(table(tmp_path / "out", "comparison")["verdict"].dropna()) == {"not comparable"}
    assert table(tmp_path / "out", "resamples")["cases"].nunique() == 2, "nor would the gate compare them"


def test_a_broken_set_up_fails_and_other_cases_are_refused(folder):
    FACES[4:].to_csv(folder / "fewer.csv", index=False)
    np.save(folder / "unordered.npy", np.random.default_rng(0).permutation(embeddings(1, 0.8)[4:]))
    np.save(folder / "fewer.npy", embeddings(1, 0.8)[4:])
    files = "--embeddings", "fewer.npy", "--embeddings", "unordered.npy"
    run(folder, "faceaudit", "verify", "fewer.csv", *files, *OPTIONS, "--out", "broken", ok=False)
    status, text = gate(folder / "broken")
    assert status == 1 and "The set-up is broken with `unordered`" in text
    assert "faces, pairs or labels differ" in gate(folder / "broken", "--baseline", folder / "old")[1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--fmr", "0.1"], "--fmr is given 2 times"),
        (["--mean", "0"], "--mean would change nothing"),
        (["--explain"], "needs a model to run"),
    ],
)
def test_no_option_is_dropped(folder, arguments, cause):
    given = ["verify", f"{folder}/faces.csv", "--embeddings", f"{folder}/old.npy", *OPTIONS, "--out", f"{folder}/none"]
    result = CliRunner().invoke(main, given + arguments)
    assert result.exit_code and cause in result.output


def test_embeddings_keep_to_the_rows_of_the_file(tmp_path):
    (tmp_path / "faces.csv").write_text("path,identity\na.jpg,1\n\na.jpg,1\nb.jpg,2\n")
    faces = read_dataset("table", tmp_path / "faces.csv", numbered=True, in_place_of_images=["identity"]).faces
    np.save(file := tmp_path / "e.npy", np.arange(6).reshape(3, 1, 2))
    assert read_embeddings(file, faces)[:, 0].tolist() == [[0, 1], [4, 5]]
    for wrong, cause in ((np.ones((2, 4)), "has 2 rows, and there are 3"), (np.ones(3), "shaped")):
        np.save(file, wrong)
        with pytest.raises(UserError, match=cause):
            read_embeddings(file, faces)
    np.save(file, np.array([{}, {}, {}]))
    with pytest.raises(UserError, match=r"numpy\.save"):
        read_embeddings(file, faces)


def test_missing_and_placeholder_embeddings_are_failures_and_equal_ones_copies():
    rows = np.array([[1, 2], [1, 2], [np.nan, 1], [0, 0], [7, 7], [7, 7], [7, 7], [2, 1]], np.float32)[:, None]
    found = embedding_outcomes(rows, pd.Series(list("aabcdefg")))
    assert found["photo"].fillna(-1).tolist() == [0, 0, -1, -1, -1, -1, -1, 7]
    assert (found["status"] == "ok").tolist() == found["photo"].notna().tolist()


def test_a_prediction_in_other_words_is_refused_and_not_counted_as_wrong():
    faces = pd.DataFrame({"said": ["1", None, "0"], "words": ["man", "female", "female"]})
    assert predicted_classes(faces, "said", ["FALSE", "TRUE"], "").tolist() == [1, -1, 0]
    with pytest.raises(UserError, match="predicts 'man'"):
        predicted_classes(faces, "words", ["female", "male"], "")
