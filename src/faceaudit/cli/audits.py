"""Run `verify`, `classify` and `scores`: each turns its options into a study file and runs the workflow on it."""

import os
import sys
from pathlib import Path

import yaml

from faceaudit.cli import workflow
from faceaudit.cli.models import classes_of, model_entries, revision
from faceaudit.cli.options import Options, as_name, given
from faceaudit.cli.study_file import written
from faceaudit.config import parse_study
from faceaudit.data.readers import READERS
from faceaudit.errors import UserError
from faceaudit.models.entry import model_spec


def verify(options: Options) -> None:
    dataset, study = _with_models(options, "verification")
    study["datasets"][dataset] |= given(options, "pairs")
    study["verification"]["explain"] = options["explain"]
    _run(study, options)


def classify(options: Options) -> None:
    dataset, study = _with_models(options, "classification")
    study["classification"] |= given(options, "target") | {"explain": [dataset] * options["explain"]}
    study["classification"]["classes"] = classes_of(study["classification"]["models"], options["classes"])
    _run(study, options)


def scores(options: Options) -> None:
    file = Path(options["file"])
    entry = {"path": str(file), "by": list(options["by"]), "distance": options["distance"]}
    entry |= _people(options) | given(options, "failed")
    _run({"title": f"Audit of the scores in {file.name}", "scores": {as_name(file.stem, "scores"): entry}}, options)


def faces_entry(text: str) -> tuple[str, Options]:
    """Return the name and the study's entry for FACES."""
    reader, _, folder = text.partition(":")
    if reader not in READERS or Path(text).exists():
        reader, folder = "table", text
    path = Path(folder).expanduser().absolute()
    if not path.exists():
        raise UserError(
            f"{folder} does not exist; give a face table, or READER:FOLDER with one of {', '.join(list(READERS)[1:])}"
        )
    generic = path.stem.lower() in ("faces", "labels", "table")
    name = reader if reader != "table" else path.resolve().parent.name if generic else path.stem
    return as_name(name, "faces"), {"reader": reader, "path": str(path)}


def _people(options: Options) -> Options:
    return {"attributes": options["people"]} if options["people"] else {}


def _with_models(options: Options, task: str) -> tuple[str, Options]:
    (dataset, faces), models = faces_entry(options["faces"]), model_entries(options)
    study = {
        "title": f"Audit of {' and '.join(models)} on {dataset}",
        "device": options["device"] or "auto",
        **given(options, "detector"),
        "threads": options["cores"] or os.cpu_count() or 1,
        "datasets": {dataset: faces | _people(options) | given(options, "aligned")},
        task: {"datasets": {dataset: list(options["by"])}, "models": models},
    }
    return dataset, study


def _run(study: Options, options: Options) -> None:
    if options.get("threshold") is not None and options.get("fmr") is not None:
        raise UserError("--threshold and --fmr both set the operating point; give one")
    study |= {"output": ".", "statistics": given(options, "threshold", "fmr", "tolerance", "audit_anyway")}
    study |= given(options, "title", "show_paths")
    parsed = parse_study(study, "the options")
    for task in ("verification", "classification"):
        for name, model in getattr(getattr(parsed, task), "models", {}).items():
            model_spec(model)
            if model.folder != ".":
                study[task]["models"][name]["revision"] = revision(model)
    file = options["out"] / "study.yaml"
    with written(yaml.safe_dump(study, sort_keys=False), parsed, file) as lock:
        if not workflow.run(file, lock=lock):
            sys.exit(1)
