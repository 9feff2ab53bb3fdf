"""A command never harms the finished audit in its folder, nor the user's own files."""

import fcntl
import shutil

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser

from faceaudit.driver.folder import INCOMPLETE, MARKER
from faceaudit.plan.inputs import Input
from faceaudit.plan.layout import Layout
from tests import miniatures
from tests.metrics.frames import listed_frame
from tests.workflow.running import run

SCORES = ("faceaudit", "scores", "scores.csv", "--out", "out")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    listed_frame().to_csv(folder / "scores.csv", index=False)
    run(folder, *SCORES, "--by", "group")
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def contents(folder):
    return {file: file.read_bytes() for file in (folder / "out").rglob("*") if file.is_file()}


def refused(folder, *options):
    """Run a command that must fail and change nothing, and return what it says."""
    before = contents(folder)
    said = run(folder, *SCORES, *options, ok=False)
    assert contents(folder) == before
    return said


def test_a_typo_changes_nothing(folder):
    assert not (folder / "out" / INCOMPLETE).exists()
    assert "did you mean 'group'" in refused(folder, "--by", "grop")


def test_a_second_command_changes_nothing_while_the_first_runs(folder):
    with (folder / "out" / MARKER).open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert "another run is writing" in refused(folder, "--by", "group", "--fmr", "0.05")


def test_an_edited_study_is_not_replaced(folder):
    with (folder / "out/study.yaml").open("a") as study:
        study.write("caveat: Mine\n")
    assert "has been edited" in refused(folder, "--by", "group")


def test_a_study_of_unknown_origin_is_set_aside(folder):
    (folder / "out" / MARKER).write_text("")
    earlier = (folder / "out/study.yaml").read_text()
    run(folder, *SCORES, "--by", "group", "--fmr", "0.05")
    assert (folder / "out/study.1.yaml").read_text() == earlier


def test_an_input_among_the_results_is_not_written_over(folder):
    mine = (folder / "scores.csv").rename(folder / "out/tables/det.csv")
    before = mine.read_bytes()
    assert "would write over" in run(folder, "faceaudit", "scores", mine, "--by", "group", "--out", "out", ok=False)
    assert mine.read_bytes() == before


def test_a_run_that_fails_midway_says_so_in_the_folder_until_one_succeeds(folder):
    faces = miniatures.write_table(folder)
    (folder / "mine.py").write_text("import torch\ndef build():\n    return torch.nn.Threshold(1e9, float('nan'))\n")
    model = ("--model", "mine:build", "--color", "rgb", "--mean", "0", "--std", "1")
    assert "NaN" in run(
        folder, "faceaudit", "verify", faces, "--aligned", *model, "--by", "gender", "--out", "out", ok=False
    )
    assert (folder / "out" / INCOMPLETE).exists() and not (folder / "out/report.html").exists()
    run(folder, *SCORES, "--by", "group")
    assert not (folder / "out" / INCOMPLETE).exists()


def test_an_onnx_models_fingerprint_covers_its_external_weights(tmp_path):
    graph = "(float[N,3,4,4] x) => (float[N,3,4,4] y) { y = Mul(x, w) }"
    model = parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> graph {graph}')
    model.graph.initializer.append(numpy_helper.from_array(np.ones((3, 4, 4), "f"), "w"))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="other.bin", size_threshold=0)
    item = Input("weights", "", str(tmp_path / "m.onnx"), Layout(str(tmp_path / "out")))
    before = item.stamp(quick=False)
    (tmp_path / "other.bin").write_bytes(bytes(4 * 48 + 4))
    assert before["files"] == 2 and item.stamp(quick=False) != before
