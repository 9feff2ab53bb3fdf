"""Run the commands that audit: each turns its options into a study file and runs the workflow on it."""

import os
import sys
from pathlib import Path

import yaml

from faceaudit.cli import workflow
from faceaudit.cli.models import classes_of, model_entries, revision, told_apart
from faceaudit.cli.options import Options, as_name, given
from faceaudit.cli.study_file import written
from faceaudit.config import parse_study
from faceaudit.data.formats.limits import MAX_GROUPS
from faceaudit.data.formats.names import column_name
from faceaudit.data.readers import READERS, read_dataset
from faceaudit.errors import UserError
from faceaudit.models.entry import model_spec

_FURTHER = {"mitigate": "mitigation", "quality": "quality", "corruptions": "corruptions"}
_FOR_A_MODEL = ("color", "mean", "std", "size", "output", "crop", "resize", "device", "detector", "aligned")


def verify(options: Options) -> None:
    dataset, study = _with_verifiers(options, "threshold", "fmr")
    study["datasets"][dataset] |= given(options, "pairs")
    study["verification"] |= {"explain": options["explain"], **_further(options)}
    _run(study, options)


def identify(options: Options) -> None:
    dataset, study = _with_verifiers(options, "threshold", "fpir")
    study["datasets"][dataset] |= given(options, "gallery")
    task = study["verification"]
    task["identification"] = {"datasets": task.pop("datasets"), **given(options, "threshold", "fpir")}
    _run(study, options | {"threshold": None})


def classify(options: Options) -> None:
    dataset, study = _with_predictors(options, "classification")
    task, classes = study["classification"], options["classes"]
    task["classes"] = classes_of(task["models"], classes) if task["models"] else classes or _labels(options)
    task |= {"explain": [dataset] * options["explain"], **_further(options)}
    _run(study, options)


def age(options: Options) -> None:
    _run(_with_predictors(options, "age")[1], options)


def _further(options: Options) -> Options:
    """Return the keys of the audits that options add."""
    keys: Options = {key: {} for option, key in _FURTHER.items() if options.get(option)}
    return keys | ({"quality": {"columns": list(options["covariate"])}} if options.get("covariate") else {})


def _with_verifiers(options: Options, *operating_point: str) -> tuple[str, Options]:
    files = options["embeddings"]
    names = told_apart([as_name(Path(file).stem, "embeddings") for file in files], files)
    saved = {name: {"path": file} for name, file in zip(names, files, strict=True)}
    dataset, study = _with_models(options, "verification", "embeddings", saved)
    if not saved and all(model.get("threshold") is not None for model in study["verification"]["models"].values()):
        for name in given(options, *operating_point):
            raise UserError(f"--{name} would change nothing, since each model's file sets a threshold; remove either")
    return dataset, study


def _with_predictors(options: Options, task: str) -> tuple[str, Options]:
    columns = list(dict.fromkeys(map(column_name, options["predicted"])))
    if column_name(options["target"]) in columns:
        raise UserError("--predicted and --target name one column; give the predictions and the true labels")
    names = told_apart([as_name(column, "predictions") for column in columns], [options["faces"]] * len(columns))
    dataset, study = _with_models(options, task, "predicted", dict(zip(names, columns, strict=True)))
    study[task]["target"] = options["target"]
    return dataset, study


def _labels(options: Options) -> list[str]:
    """Return the distinct labels in the target column of a face table, or of its people."""
    from faceaudit.data.faces import require_attribute
    from faceaudit.data.people import with_people

    target, file = column_name(options["target"]), Path(options["faces"]).expanduser()
    dataset = read_dataset("table", file, in_place_of_images=list(map(column_name, options["predicted"])))
    faces = (with_people(dataset, Path(options["people"])) if options["people"] else dataset).faces
    require_attribute(faces, target, str(file))
    if not 1 < len(labels := sorted(faces[target].dropna().unique())) <= MAX_GROUPS:
        raise UserError(
            f"{file}: column '{target}' has {len(labels):,} different labels; name the classes with --classes"
        )
    return labels


def scores(options: Options) -> None:
    file = Path(options["file"])
    entry = {"path": str(file), "by": list(options["by"]), "distance": options["distance"]}
    entry |= _people(options) | given(options, "failed") | _further(options)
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
    folder_names_it = generic and path.resolve().parent != Path.home()  # That would name a person in the report.
    name = reader if reader != "table" else path.resolve().parent.name if folder_names_it else path.stem
    return as_name(name, "faces"), {"reader": reader, "path": str(path)}


def _people(options: Options) -> Options:
    return {"attributes": options["people"]} if options["people"] else {}


def _with_models(options: Options, task: str, key: str, saved: Options) -> tuple[str, Options]:
    """Return the name of the data set, and the study of some models and of the `saved` outputs under that `key`."""
    if not options["model"]:
        if not saved:
            raise UserError(f"give --model, or --{key} if somebody else ran it")
        for name in given(options, *_FOR_A_MODEL):
            raise UserError(f"--{name} would change nothing, since no model is run; leave it out")
    (dataset, faces), models = faces_entry(options["faces"]), model_entries(options)
    study = {
        "title": f"Audit of {' and '.join([*models, *saved])} on {dataset}",
        "device": options["device"] or "auto",
        **given(options, "detector"),
        "threads": options["cores"] or os.cpu_count() or 1,
        "datasets": {dataset: faces | _people(options) | given(options, "aligned")},
        task: {"datasets": {dataset: list(options["by"])}, "models": models} | ({key: saved} if saved else {}),
    }
    if models and saved and next(name for name in options if name in ("model", key)) == key:
        study["reference"] = next(iter(saved))  # click keeps the options in the order in which they were given.
    return dataset, study


def _run(study: Options, options: Options) -> None:
    if options.get("threshold") is not None and options.get("fmr") is not None:
        raise UserError("--threshold and --fmr both set the operating point; give one")
    study |= {"output": ".", "statistics": given(options, "threshold", "fmr", "tolerance", "audit_anyway")}
    study |= given(options, "title", "show_paths")
    parsed = parse_study(study, "the options")
    for task in ("verification", "classification", "age"):
        for name, model in getattr(getattr(parsed, task), "models", {}).items():
            model_spec(model)
            if model.folder != ".":
                study[task]["models"][name]["revision"] = revision(model)
    file = options["out"] / "study.yaml"
    with written(yaml.safe_dump(study, sort_keys=False), parsed, file) as lock:
        if not workflow.run(file, lock=lock, cores=options["cores"]):
            sys.exit(1)
