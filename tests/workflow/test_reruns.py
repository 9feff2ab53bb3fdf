"""What an edit of the code, the study or the files reruns, and what stays whatever happens."""

import json
import os
import shutil
import subprocess

import psutil
import pytest
import yaml

from faceaudit.driver.folder import INCOMPLETE
from faceaudit.report.wording import percent
from tests.workflow.running import BIN, CHECKOUT, both_tasks, checkout, jobs, kill_all, run, table, weights
from tests.workflow.slurm import wait_for

TRAININGS = {"train_verifier", "train_classifiers"}
RUN = ("faceaudit", "run", ".")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    edit_study(folder)
    run(folder, *RUN)
    return folder


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "copy")


def edited_code(folder, *edits):
    """Copy the checkout with some texts replaced, and return the environment in which `faceaudit` runs the copy."""
    package = shutil.copytree(CHECKOUT / "src/faceaudit", checkout(folder / "clone") / "src/faceaudit")
    for file, old, new in edits:
        text = (package / file).read_text() if old else ""
        assert old in text
        (package / file).write_text(text.replace(old, new, 1))
    return {"PYTHONPATH": str(package.parent)}


def edit_study(folder, change=lambda study: None):
    study = both_tasks()
    study["statistics"]["audit_anyway"] = True  # Models this small may be no better than chance.
    change(study)
    (folder / "study.yaml").write_text(yaml.safe_dump(study))


def schedule(**values):
    return lambda study: study["verification"]["training"]["schedule"].update(values)


AFTER_MEASURES = {"measure_tables", "data_tables", "claims", "cards", "figure", "report"}
MEASURES = {"measure_verification", "measure_classification", "disparity_paper", *AFTER_MEASURES}
VERIFIER = {
    "train_verifier",
    "embed",
    "score",
    "measure_verification",
    "training_tables",
    "provenance",
    *AFTER_MEASURES,
}
LOSS = ("training/losses.py", "import torch\n", "import torch\n\nSCALE = 2\n")
LOSS_VERSION = ("steps/verification.py", "    by: str\n", "    version = 2\n    by: str\n")
EDITS = {
    "a reworded message": (
        [("errors.py", "is full", "has no room"), ("training/loop.py", "the loss became", "it is")],
        set(),
    ),
    "a new reader": (
        [("data/readers/__init__.py", "dict(table", "dict(new=1, table"), ("data/readers/new.py", "", "")],
        set(),
    ),
    "a new key": ([("config.py", "    leave_out:", "    new: int | None = None\n    leave_out:")], {"report"}),
    "a changed figure": ([("report/figures/training.py", '"Epoch"', '"Pass"')], {"figure", "report"}),
    "a changed measure": (
        [("metrics/disparities.py", "import numpy as np\n", "import numpy as np\n\nA = 1\n")],
        MEASURES,
    ),
    "a changed loss": ([LOSS, LOSS_VERSION], VERIFIER),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_of_the_code_reruns_what_it_changes(finished, tmp_path, edit):
    edits, expected = EDITS[edit]
    assert set(jobs(run(finished, *RUN, "-n", env=edited_code(tmp_path, *edits)))) == expected


@pytest.mark.slow
def test_corrected_crops_redo_the_audits_and_keep_the_models_unless_those_changed_too(folder, tmp_path):
    env = edited_code(tmp_path, ("steps/crops.py", "    crop: Crop\n", "    version = 2\n    crop: Crop\n"))
    before = weights(folder / "results")
    edit_study(folder, schedule(epochs=1))
    said = run(folder, *RUN, env=env)
    assert "replaces trained models: results/models/baseline.safetensors. " in said
    assert "since those of others were cut" in said and "small is kept as it was trained" in said
    assert {name for name, content in weights(folder / "results").items() if content != before[name]} == {
        "baseline.safetensors"
    }
    assert "Nothing to be done" in run(folder, *RUN, "-n", env=env)


def test_a_loss_that_is_edited_without_a_new_version_stops_the_run(folder, tmp_path):
    env = edited_code(tmp_path, LOSS)
    assert "training code has been edited" in run(folder, *RUN, env=env, ok=False)
    assert "training code has been edited" in run(folder, *RUN, "--forcerun", "report", env=env, ok=False)
    assert set(jobs(run(folder, *RUN, "-n", "--forcerun", *TRAININGS, env=env))) >= TRAININGS
    run(folder, *RUN, "--touch", env=env)
    assert "Nothing to be done" in run(folder, *RUN, "-n", env=env)


def test_weights_stay_through_a_failed_and_a_killed_replacement_and_return_with_their_settings(folder):
    results = folder / "results"
    before, metrics = weights(results), (results / "tables/metrics.csv").read_bytes()
    edit_study(folder, schedule(learning_rate=1e30))
    said = run(folder, *RUN, ok=False)
    assert 0 <= said.find("replaces trained models: results/models/baseline.safetensors") < said.find("the loss became")
    assert weights(results) == before
    assert (results / INCOMPLETE).exists() and not (results / "tables/metrics.csv").exists()

    edit_study(folder, schedule(epochs=10_000))
    env = os.environ | {"FACEAUDIT_CHECKPOINT_SECONDS": "0.1"}
    process = psutil.Popen([BIN / RUN[0], *RUN[1:]], cwd=folder, env=env, stdout=subprocess.DEVNULL)
    wait_for(lambda: any(results.glob("work/state/*/*/verifier.pt")), 120)
    kill_all(process)
    assert weights(results) == before

    edit_study(folder)
    assert "baseline is kept as it was trained" in run(folder, *RUN)
    assert weights(results) == before and (results / "tables/metrics.csv").read_bytes() == metrics
    assert not any(results.glob("work/state/*/"))


def test_a_replacement_takes_the_place_of_the_weights_and_of_a_dropped_loss(folder):
    before = weights(folder / "results")
    edit_study(
        folder,
        lambda study: study["classification"]["training"]["architectures"]["small"].update(
            losses={"A": {"arcface": 0.1}}
        ),
    )
    run(folder, *RUN)
    after = weights(folder / "results")
    assert set(after) == {"baseline.safetensors", "small/seed-0/A.safetensors"}
    assert after["baseline.safetensors"] == before["baseline.safetensors"]


def test_a_failed_job_leaves_no_earlier_result_to_pass_for_current(folder, tmp_path):
    edit_study(folder, lambda study: study["statistics"].update(fmr=0.2))
    run(
        folder,
        *RUN,
        env=edited_code(
            tmp_path, ("steps/measures.py", "        tables = audit", "        1 / 0\n        tables = audit")
        ),
        ok=False,
    )
    run(folder, *RUN)
    assert set(table(folder / "results", "metrics").query("metric == 'fmr'")["operating_point"]) == {"FMR 0.2"}


def test_a_typo_in_the_study_costs_no_result(folder):
    def contents():
        return {file: file.read_bytes() for file in (folder / "results").rglob("*") if file.is_file()}

    before = contents()
    edit_study(folder, lambda study: study["verification"]["datasets"].update(drawn=["textur"]))
    assert "did you mean 'texture'" in run(folder, *RUN, ok=False)
    assert contents() == before


@pytest.mark.slow
def test_touch_mends_the_times_of_files_and_nothing_else(folder):
    results = folder / "results"
    for file in results.glob("work/crops/drawn/*"):
        file.write_bytes(file.read_bytes())
    assert "embed" in jobs(run(folder, *RUN, "-n", "--max-checksum-file-size", "0"))
    run(folder, *RUN, "--touch", "--max-checksum-file-size", "0")
    assert "Nothing to be done" in run(folder, *RUN, "-n", "--max-checksum-file-size", "0")

    edit_study(folder, schedule(epochs=1))
    assert "other settings" in run(folder, *RUN, "--touch", ok=False)
    run(folder, *RUN, "results/models/baseline.safetensors")
    assert "baseline.safetensors has changed since" in run(folder, *RUN, "--touch", ok=False)
    (results / "models/baseline.safetensors").unlink()
    assert "baseline.safetensors is missing" in run(folder, *RUN, "--touch", ok=False)
    assert "train_verifier" in jobs(run(folder, *RUN, "-n"))


@pytest.mark.slow
def test_crops_and_embeddings_leave_with_their_task_but_its_model_stays(folder):
    results = folder / "results"
    before = weights(results)
    edit_study(folder, lambda study: study.pop("verification"))
    run(folder, *RUN)
    assert not [
        *results.glob("work/embeddings/*/*"),
        *results.glob("work/scores/*/*"),
        *results.glob("work/crops/*/*_32_*"),
    ]
    assert any(results.glob("work/crops/drawn/*.npy")) and not (results / "tables/det.csv").exists()
    given = {"datasets": {"drawn": ["texture"]}, "models": {"given": {"model": "results/models/baseline.safetensors"}}}
    edit_study(folder, lambda study: study.update(verification=given, classification=None, detector="study.yaml"))
    run(folder, *RUN, "results/tables/inputs.csv")
    edit_study(folder)
    assert "baseline is kept as it was trained" in run(folder, *RUN)
    assert weights(results)["baseline.safetensors"] == before["baseline.safetensors"]


AUDIT = '''
from faceaudit.audits.base import Audit


class Strict(Audit):
    """Error rates at a stricter threshold."""

    name = "strict"
    needs = ("outputs", "embeddings")
    tables = {"strict": "metrics dimensions:int"}

    threshold: float = 0.99

    def measure(self, results):
        from faceaudit.metrics import audit_verification

        pairs = {run.key: results.pairs(run) for run in results.runs}
        statistics = results.statistics.model_copy(update={"threshold": self.threshold})
        metrics = audit_verification(pairs, results.by, statistics)["metrics"]
        return {"strict": metrics.assign(dimensions=results.embeddings(results.runs[0]).shape[1])}
'''


def test_a_new_audit_is_one_module_and_one_field(folder, tmp_path):
    env = edited_code(
        tmp_path,
        ("audits/strict.py", "", AUDIT),
        (
            "config.py",
            "from faceaudit.audits.base",
            "from faceaudit.audits.strict import Strict\nfrom faceaudit.audits.base",
        ),
        ("config.py", "    explained_pairs:", "    strict: Strict | None = None\n    explained_pairs:"),
    )
    edit_study(folder, lambda study: study["verification"].update(strict={"threshold": 0.5}))
    assert jobs(run(folder, *RUN, "-n", env=env)) == {"measure_strict": 1, "strict_tables": 1, "figure": 1, "report": 1}
    run(folder, *RUN, env=env)
    strict = table(folder / "results", "strict").query("metric == 'threshold'")
    assert strict[["task", "model", "value", "dimensions"]].drop_duplicates().to_numpy().tolist() == [
        ["verification", "baseline", 0.5, 16]
    ]
    page = (folder / "results/report.html").read_text()
    assert "figures/strict_drawn_texture.pdf" in page and "at a threshold of 0.5, as given" in page
    brief = json.loads((folder / "results/summary.json").read_text())["brief"]
    assert "Strict" in [row["heading"] for row in brief]


@pytest.mark.slow
def test_one_name_in_two_tasks_gets_each_tasks_own_accuracy(folder):
    study = both_tasks()
    del study["verification"]["training"], study["classification"]["training"]
    for task, file in (("verification", "baseline"), ("classification", "small/seed-0/CE")):
        study[task]["models"] = {"net": {"model": f"results/models/{file}.safetensors"}}
    (folder / "study.yaml").write_text(
        yaml.safe_dump(study | {"output": "two", "detector": "study.yaml", "statistics": {"audit_anyway": True}})
    )
    run(folder, *RUN)
    accuracy = table(folder / "two", "metrics").query("by == 'all' and metric == 'accuracy'").set_index("task")["value"]
    assert accuracy["verification"] != accuracy["classification"]
    overall = json.loads((folder / "two/summary.json").read_text())["overall"]
    said = {one["task"]: row["value"] for one in overall for row in one["rows"] if row["metric"] == "accuracy"}
    assert said == accuracy.to_dict()
    assert f"net, the accuracy is {percent(accuracy['classification'])}" in (folder / "two/report.html").read_text()
