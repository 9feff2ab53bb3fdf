"""The replication's results, as the repository holds them."""

import json
import re
import shutil

import pandas as pd

from faceaudit import storage
from tests.workflow.browser import faults
from tests.workflow.running import CHECKOUT, run

RESULTS = CHECKOUT / "results/open-replication"


def test_they_are_redrawn_without_data_or_downloads(tmp_path):
    shutil.copytree(RESULTS / "tables", tmp_path / "tables")
    shutil.copyfile(RESULTS / "study.yaml", tmp_path / "study.yaml")
    run(tmp_path, "faceaudit", "report", ".", env={"FACEAUDIT_CACHE": str(tmp_path / "cache"), "HF_HUB_OFFLINE": "1"})
    assert {entry.name for entry in tmp_path.iterdir()} == {
        "study.yaml",
        "tables",
        "figures",
        "report.html",
        "summary.json",
    }
    assert {file.name for file in RESULTS.glob("figures/*")} <= {file.name for file in tmp_path.glob("figures/*")}
    assert "not passed on" in (tmp_path / "report.html").read_text()
    assert faults(tmp_path / "report.html") == []


def test_they_name_no_photo_and_no_machine():
    files = list(RESULTS.glob("tables/*.parquet"))
    assert len(files) > 20
    for file in files:
        text = json.dumps(storage.read_provenance(file)) + pd.read_parquet(file).to_csv()
        assert not re.search(r'\.jpe?g|_\d{4}\b|[",]/\w+/', text), file.name
    assert pd.read_parquet(RESULTS / "tables/attribution_means.parquet")["pixels"].isna().all()
