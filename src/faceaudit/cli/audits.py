"""Run `verify`, `classify` and `scores`: each turns its options into a study file and runs the workflow on it."""

import hashlib
import os
import re
import sys
from pathlib import Path
from typing import Any

import yaml

from faceaudit.cli import workflow
from faceaudit.cli.study_file import written
from faceaudit.config import Model, parse_study
from faceaudit.data.fetch.sources import SOURCES
from faceaudit.data.readers import READERS
from faceaudit.errors import UserError
from faceaudit.models.catalogue import CATALOGUE, resolve
from faceaudit.plan.plan import model_spec

Options = dict[str, Any]


def verify(options: Options) -> None:
    dataset, study = _with_model(options, "verification")
    study["datasets"][dataset] |= _given(options, "pairs")
    study["verification"]["explain"] = options["explain"]
    _run(study, options)


def classify(options: Options) -> None:
    dataset, study = _with_model(options, "classification")
    study["classification"] |= target(options) | {"explain": [dataset] * options["explain"]}
    _run(study, options)


def scores(options: Options) -> None:
    file = Path(options["file"])
    entry = {"path": str(file), "by": list(options["by"]), "distance": options["distance"]}
    _run({"title": f"Audit of the scores in {file.name}", "scores": {_name(file.stem, "scores"): entry}}, options)


def target(options: Options) -> Options:
    return {"target": options["target"], "classes": [name.strip() for name in options["classes"].split(",")]}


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
    return _name(name, "faces"), {"reader": reader, "path": str(path)}


def model_entry(options: Options) -> tuple[str, Options]:
    """Return the name and the study's entry for the model, with absolute paths: the study runs in its own folder."""
    entry = _given(options, "model", "color", "mean", "std", "size", "crop", "resize")
    text = options["model"]
    name, _, file = text.partition(":")
    named = name in CATALOGUE and bool(file)
    spec = resolve(name if named else text, weights=file if named else None, color="rgb", mean=0, std=1)
    if text in CATALOGUE and not SOURCES[text].open:
        raise UserError(f"'{text}' cannot be downloaded. {SOURCES[text].how} Then write {text}:FILE.")
    if spec.weights:
        weights = Path(spec.weights).expanduser().absolute()
        if not weights.exists():
            raise UserError(f"{spec.weights} does not exist; check the path of the model")
        entry |= (
            {"model": name, "weights": str(weights)}
            if named
            else {"model": text.removesuffix(spec.weights) + str(weights)}
        )
        if spec.architecture == "onnx" and "size" not in entry:
            from faceaudit.models.onnx.graph import onnx_input_size

            entry |= _given({"size": onnx_input_size(weights)}, "size")
    elif text not in CATALOGUE and ":" not in text:
        raise UserError(f"'{text}' has no weights, so there is nothing to audit; write {text}:CHECKPOINT")
    if text.startswith("timm:"):
        if options.get("classes"):
            if not spec.weights:
                raise UserError(f"{text} has no outputs for your classes; write {text}:CHECKPOINT")
            entry["options"] = {"num_classes": len(target(options)["classes"])}
    elif ":" in spec.architecture:
        entry["folder"] = str(Path.cwd())
    return _name(Path(spec.weights).stem if spec.weights else text, "model"), entry


def _with_model(options: Options, task: str) -> tuple[str, Options]:
    (dataset, faces), (name, model) = faces_entry(options["faces"]), model_entry(options)
    study = {
        "title": f"Audit of {name} on {dataset}",
        **_given(options, "device", "detector"),
        "threads": os.cpu_count() or 1,
        "datasets": {dataset: faces | _given(options, "aligned")},
        task: {"datasets": {dataset: list(options["by"])}, "models": {name: model}},
    }
    return dataset, study


def _revision(model: Model) -> str:
    """Return a digest of the weights that a user's function loads, from wherever, and of the user's modules."""
    import torch

    from faceaudit.models.load import load_model

    known = set(sys.modules)
    sys.path.insert(0, model.folder)
    torch.manual_seed(0)
    network = load_model(model_spec(model))
    digest = hashlib.sha256()
    for name, tensor in network.state_dict().items():
        digest.update(name.encode() + tensor.flatten().contiguous().view(torch.uint8).numpy().tobytes())
    for name in sorted(set(sys.modules) - known):
        file = Path(vars(sys.modules[name]).get("__file__") or "") if sys.modules[name] else Path()
        if file.is_relative_to(model.folder) and not file.is_relative_to(sys.prefix):
            digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


def _run(study: Options, options: Options) -> None:
    if options.get("threshold") is not None and options.get("fmr") is not None:
        raise UserError("--threshold and --fmr both set the operating point; give one")
    study |= {"output": ".", "statistics": _given(options, "threshold", "fmr", "tolerance", "audit_anyway")}
    parsed = parse_study(study, "the options")
    for task in ("verification", "classification"):
        for name, model in getattr(getattr(parsed, task), "models", {}).items():
            model_spec(model)
            if model.folder != ".":
                study[task]["models"][name]["revision"] = _revision(model)
    file = options["out"] / "study.yaml"
    with written(yaml.safe_dump(study, sort_keys=False), parsed, file) as lock:
        if not workflow.run(file, lock=lock):
            sys.exit(1)


def _given(options: Options, *names: str) -> Options:
    return {name: options[name] for name in names if options.get(name) is not None}


def _name(text: str, otherwise: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.+-]+", "_", text).strip("_.+-")[:60] or otherwise
