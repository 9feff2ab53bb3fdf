"""Turn each `--model`, with the options that serve it, into a study's entry."""

import hashlib
import sys
from collections import Counter
from pathlib import Path

import yaml

from faceaudit.cli.options import Options, as_name, given
from faceaudit.data.fetch.sources import SOURCES
from faceaudit.errors import UserError
from faceaudit.models.catalogue import CATALOGUE, resolve
from faceaudit.models.entry import Model, model_spec
from faceaudit.settings import parse

_KEYS = ("color", "mean", "std", "size", "output", "crop", "resize")


def model_entries(options: Options) -> dict[str, Options]:
    """Return the study's entries for all models, by name. An option serves the models that lack its key."""
    texts: list[str] = options["model"]
    shared = given(options, *_KEYS)
    if repeated := [text for text, count in Counter(texts).items() if count > 1]:
        raise UserError(f"--model {repeated[0]} is given twice; to compare two set-ups, write a .yaml file for each")
    own = [_read_file(Path(text)) if _is_file(text) else {"model": text} for text in texts]
    # Among several, a model from the catalogue keeps its preprocessing.
    served = [entry for entry in own if entry["model"] not in CATALOGUE or len(own) == 1]
    for key, value in shared.items():
        if not (lacking := [entry for entry in served if entry.get(key) is None]):
            raise UserError(f"--{key} would change nothing, since every model has its own; leave it out")
        for entry in lacking:
            entry[key] = value
    named = [
        model_entry(entry, Path(text).parent if _is_file(text) else Path(), options.get("classes"))
        for text, entry in zip(texts, own, strict=True)
    ]
    names = [
        as_name(Path(text).stem, "model") if _is_file(text) else name
        for text, (name, _) in zip(texts, named, strict=True)
    ]
    return dict(zip(told_apart(names, texts), (entry for _, entry in named), strict=True))


def told_apart(names: list[str], files: list[str]) -> list[str]:
    """Return distinct names: equal ones get their file's folder in front, and if that does not do, a number behind."""

    def shared(name: str) -> bool:
        return sum(other.casefold() == name.casefold() for other in names) > 1

    names = [
        as_name(f"{Path(file).absolute().parent.name}_{name}", name) if shared(name) else name
        for name, file in zip(names, files, strict=True)
    ]
    return [f"{name}_{number}" if shared(name) else name for number, name in enumerate(names, 1)]


def model_entry(entry: Options, folder: Path, classes: list[str] | None) -> tuple[str, Options]:
    """Return a model's name, and its entry with absolute paths in place of those that start at `folder`."""
    entry, text = dict(entry), entry["model"]
    name, _, file = text.partition(":")
    named = name in CATALOGUE and bool(file)
    spec = resolve(name if named else text, weights=file if named else entry.get("weights"), color="rgb", mean=0, std=1)
    if text in CATALOGUE and not SOURCES[text].open and not spec.weights:
        raise UserError(f"'{text}' cannot be downloaded. {SOURCES[text].how} Then write {text}:FILE.")
    if spec.weights:
        weights = (folder / Path(spec.weights).expanduser()).absolute()
        if not weights.exists():
            raise UserError(f"{folder / spec.weights} does not exist; check the path of the model")
        entry |= (
            {"model": name if named else text, "weights": str(weights)}
            if named or "weights" in entry
            else {"model": text.removesuffix(spec.weights) + str(weights)}
        )
        if spec.architecture == "onnx" and "size" not in entry:
            from faceaudit.models.onnx.graph import onnx_input_size

            entry |= given({"size": onnx_input_size(weights)}, "size")
    elif text not in CATALOGUE and ":" not in text:
        raise UserError(f"'{text}' has no weights, so there is nothing to audit; write {text}:CHECKPOINT")
    if text.startswith("timm:"):
        if classes:
            if not spec.weights:
                raise UserError(f"{text} has no outputs for your classes; write {text}:CHECKPOINT")
            entry["options"] = {"num_classes": len(classes)} | entry.get("options", {})
    elif ":" in spec.architecture:
        entry["folder"] = str((folder / entry.get("folder", ".")).absolute())
    return as_name(Path(spec.weights).stem if spec.weights else text, "model"), entry


def classes_of(entries: dict[str, Options], classes: list[str] | None) -> list[str]:
    """Return the classes of an audit of these classifiers, given what `--classes` says."""
    if not classes:
        raise UserError("give --classes, in the order of the model's outputs")
    return classes


def revision(model: Model) -> str:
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


def _is_file(text: str) -> bool:
    return text.lower().endswith((".yaml", ".yml"))


def _read_file(file: Path) -> Options:
    if not file.is_file():
        raise UserError(f"{file} does not exist; `faceaudit check-model --save {file}` writes one")
    try:
        entry = yaml.safe_load(file.read_bytes())
    except yaml.YAMLError as error:
        raise UserError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from None
    parse(Model, entry, str(file))
    return entry
