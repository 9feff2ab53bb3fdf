import json

import pytest

from faceaudit.config import parse_study
from faceaudit.plan.plan import Plan
from faceaudit.report.privacy import study_without_paths
from faceaudit.steps.records import Provenance

STUDY = {
    "output": "/home/ada/out",
    "title": "A/B",
    "missing": "skip",
    "detector": "ada.onnx",
    "datasets": {
        "faces": {"reader": "synthetic"},
        "more": {"path": "ada", "pairs": "/home/ada lovelace/pairs.txt", "options": {"labels": "ada.csv"}},
        "rfw": {"reader": "rfw", "path": "/home/ada/rfw"},
    },
    "verification": {"datasets": {"faces": ["site"]}, "models": {"m": {"model": "sface", "mean": 0}}},
}


def test_the_study_keeps_its_settings_and_loses_its_places():
    study = parse_study(STUDY, "").model_dump(mode="json")
    study["verification"]["models"]["m"]["model"] = "/home/ada/net.onnx"
    shown = study_without_paths(study)
    assert "ada" not in json.dumps(shown)
    assert (shown["title"], shown["statistics"]) == ("A/B", study["statistics"])
    assert shown["verification"]["models"]["m"]["model"] == "net.onnx"


@pytest.mark.parametrize("show_paths", [None, True])
def test_missing_inputs_are_listed_with_their_paths_only_if_asked(show_paths):
    step = Provenance.of(Plan(parse_study(STUDY | {"show_paths": show_paths}, "")))
    assert len(step.left_out) == 3
    assert [" ada" in how or "/ada" in how for how in step.left_out.values()] == [bool(show_paths)] * 3
