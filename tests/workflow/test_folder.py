"""A command never harms the finished audit in its folder, nor the user's own files."""

import fcntl
import os
import shutil
import subprocess

import numpy as np
import onnx
import pandas as pd
import pytest
from onnx import numpy_helper, parser

from faceaudit.driver.folder import INCOMPLETE, MARKER
from faceaudit.plan import inputs
from faceaudit.plan.inputs import Input
from faceaudit.plan.layout import Layout
from tests import miniatures
from tests.metrics.frames import listed_frame
from tests.workflow.running import BIN, run, table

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
    return {
        file: file.read_bytes()
        for file in (folder / "out").rglob("*")
        if file.is_file() and ".snakemake" not in file.parts
    }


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
    before = contents(folder)
    assert "would write over" in run(folder, "faceaudit", "scores", mine, "--by", "group", "--out", "out", ok=False)
    assert contents(folder) == before


def test_a_reserved_column_changes_nothing(folder):
    faces = pd.read_csv(miniatures.write_table(folder))
    faces.assign(failed=faces["gender"]).to_csv(folder / "mine.csv", index=False)
    before = contents(folder)
    assert "column 'failed' of its own" in run(
        folder, "faceaudit", "verify", "mine.csv", *nan_model(folder), "--by", "failed", ok=False
    )
    assert contents(folder) == before


@pytest.mark.parametrize("name", ["report.html", "tables/metrics.csv"])
def test_a_file_put_there_after_a_failed_first_run_is_not_written_over(tmp_path, name):
    listed_frame().to_csv(tmp_path / "scores.csv", index=False)
    assert "did you mean" in run(tmp_path, *SCORES, "--by", "grop", ok=False)
    miniatures.write(tmp_path / "out" / name, "mine")
    assert f"'{name}', which faceaudit did not write" in run(tmp_path, *SCORES, "--by", "group", ok=False)
    assert (tmp_path / "out" / name).rename(tmp_path / "out/mine").read_text() == "mine"
    run(tmp_path, *SCORES, "--by", "group")
    assert (tmp_path / "out/mine").exists()


def test_of_two_commands_started_together_one_is_refused_and_the_other_gets_its_own_audit(folder):
    def start(fmr):
        command = [BIN / SCORES[0], *SCORES[1:], "--by", "group", "--fmr", fmr]
        return subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    runs = {fmr: start(fmr) for fmr in ("0.05", "0.2")}
    [succeeded] = [fmr for fmr, process in runs.items() if process.wait() == 0]
    assert set(table(folder / "out", "metrics").query("metric == 'fmr'")["operating_point"]) == {f"FMR {succeeded}"}


def nan_model(folder):
    (folder / "mine.py").write_text("import torch\ndef build():\n    return torch.nn.Threshold(1e9, float('nan'))\n")
    return (
        "--aligned",
        "--model",
        "mine:build",
        "--size=112",
        "--color",
        "rgb",
        "--mean",
        "0",
        "--std",
        "1",
        "--out",
        "out",
    )


def test_a_run_that_fails_midway_says_so_in_the_folder_until_one_succeeds(folder):
    faces = miniatures.write_table(folder)
    assert "NaN" in run(folder, "faceaudit", "verify", faces, *nan_model(folder), "--by", "gender", ok=False)
    assert (folder / "out" / INCOMPLETE).exists() and not (folder / "out/report.html").exists()
    run(folder, *SCORES, "--by", "group")
    assert not (folder / "out" / INCOMPLETE).exists()


@pytest.mark.parametrize("remembered_from", [0, 10**9])
def test_a_models_fingerprint_covers_the_content_of_its_external_weights(tmp_path, monkeypatch, remembered_from):
    monkeypatch.setenv("FACEAUDIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(inputs, "_BYTES_WORTH_REMEMBERING", remembered_from)
    graph = "(float[N,3,4,4] x) => (float[N,3,4,4] y) { y = Mul(x, w) }"
    model = parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> graph {graph}')
    model.graph.initializer.append(numpy_helper.from_array(np.ones((3, 4, 4), "f"), "w"))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="other.bin", size_threshold=0)
    item = Input("weights", "", str(tmp_path / "m.onnx"), Layout(str(tmp_path / "out")), model=True)
    before, times = item.stamp(), (tmp_path / "other.bin").stat()
    assert item.stamp() == before and (tmp_path / "cache").exists() == (remembered_from == 0)
    (tmp_path / "other.bin").write_bytes(bytes(times.st_size))
    os.utime(tmp_path / "other.bin", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert before["files"] == 2 and item.stamp() != before


def test_a_functions_fingerprint_covers_the_modules_that_it_imports(tmp_path):
    for name, text in {
        "nets/__init__": "",
        "nets/mine": "import torch\nfrom . import layers",
        "nets/layers": "import sizes",
        "sizes": "",
        "other": "",
    }.items():
        miniatures.write(tmp_path / f"{name}.py", text)
    item = Input(
        "code", "", str(tmp_path / "nets/mine.py"), Layout("out"), model=True, module=(str(tmp_path), "nets.mine")
    )
    before = item.stamp()
    (tmp_path / "other.py").write_text("A = 1")
    assert item.stamp() == before
    (tmp_path / "sizes.py").write_text("A = 1")
    assert item.stamp() != before
