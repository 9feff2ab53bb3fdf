"""Turn each `--model`, with the options that serve it, into a study's entry."""

import hashlib
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click
import yaml

from faceaudit.cli.options import Options, as_name, given
from faceaudit.data.fetch.sources import SOURCES
from faceaudit.data.images.framing import Size, size_text
from faceaudit.errors import UserError
from faceaudit.models.catalogue import CATALOGUE, FINISHED, SCALING, UnknownScaling, is_function, split
from faceaudit.models.entry import Model, class_positions, model_spec, own_classes
from faceaudit.models.libraries.carried import library_of
from faceaudit.models.spec import ModelSpec
from faceaudit.settings import parse

_KEYS = (*SCALING, "size", "output", "crop", "resize")
_USUAL_SIZES: tuple[Size, ...] = (32, 48, 64, 96, 112, (112, 96), 128, 160, 224, 256)
UNSCALED = {"color": "rgb", "mean": 0, "std": 1}
"""What stands in for a scaling that is not known yet."""


def model_entries(options: Options) -> dict[str, Options]:
    """Return the study's entries for all models, by name.

    An option serves the models whose .yaml file lacks its key and, among several, that do not carry their own value.
    """
    texts: list[str] = options["model"]
    if repeated := [text for text, count in Counter(texts).items() if count > 1]:
        raise UserError(f"--model {repeated[0]} is given twice; to compare two set-ups, write a .yaml file for each")
    named = [_named_entry(text) for text in texts]
    entries = [entry for _, entry in named]
    carried = [_carried_keys(entry) if len(entries) > 1 else () for entry in entries]
    for key, value in given(options, *_KEYS).items():
        served = [entry for entry, own in zip(entries, carried, strict=True) if key not in entry and key not in own]
        if not served:
            raise UserError(
                f"--{key} would change nothing, since every model has its own; leave it out, or set '{key}' in a "
                "model's .yaml file"
            )
        for entry in served:
            entry[key] = value
    for text, entry in zip(texts, entries, strict=True):
        if "classes" in entry and not options.get("target"):
            raise UserError(f"{text} has 'classes', so it is a classifier; audit it with classify and --target")
        if size := parse(Model, entry, text).size or _own_size(entry, text):
            entry["size"] = size if isinstance(size, int) else size_text(size)
    return dict(zip(told_apart([name for name, _ in named], texts), entries, strict=True))


def told_apart(names: list[str], files: list[str]) -> list[str]:
    """Return distinct names: equal ones get their file's folder in front, and if that does not do, a number behind."""

    def shared(name: str) -> bool:
        return sum(other.casefold() == name.casefold() for other in names) > 1

    names = [
        as_name(f"{Path(file).absolute().parent.name}_{name}", name) if shared(name) else name
        for name, file in zip(names, files, strict=True)
    ]
    return [f"{name}_{number}" if shared(name) else name for number, name in enumerate(names, 1)]


def classes_of(entries: dict[str, Options], classes: list[str] | None) -> list[str]:
    """Return the classes of an audit: those of `--classes`, or else of the first model that names its own.

    A single model whose names `--classes` replaces gets the new ones in its entry.
    """
    own = {name: own_classes(Model.model_validate(entry), any_spec(entry)) for name, entry in entries.items()}
    if not classes and (lacking := [name for name in own if not own[name]]):
        raise UserError(
            f"'{lacking[0]}' does not name its classes; give --classes, in the order of its outputs (for a single "
            "output, the class of low values first)"
        )
    classes = classes or list(next(filter(None, own.values())))
    for name, theirs in own.items():
        if theirs and len(entries) == 1 and _renames(theirs, classes):
            entries[name]["classes"] = classes
            click.echo(f"The model's classes {', '.join(theirs)} are taken for {', '.join(classes)}.", err=True)
        else:
            class_positions(theirs, classes, name)
    return classes


def any_spec(entry: Options) -> ModelSpec:
    """Return the specification of an entry, whether or not its scaling is known."""
    with suppress(UnknownScaling):
        return model_spec(Model.model_validate(entry))
    return model_spec(Model.model_validate(entry | UNSCALED))


def revision(model: Model) -> str:
    """Return a digest of the weights that a user's function loads, from wherever, and of the user's modules."""
    import torch

    from faceaudit.models.load import load_model

    digest = hashlib.sha256()
    with _importing_from(model.folder) as files:
        torch.manual_seed(0)
        network = load_model(model_spec(model))
    for name, tensor in network.state_dict().items():
        digest.update(name.encode() + tensor.flatten().contiguous().view(torch.uint8).numpy().tobytes())
    for file in files:
        digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


def is_model_file(text: str) -> bool:
    """Return whether `--model` names a .yaml file."""
    return text.lower().endswith((".yaml", ".yml"))


def _named_entry(text: str) -> tuple[str, Options]:
    """Return the name of what `--model` gives, and its entry with absolute paths."""
    entry, folder = (_read_file(Path(text)), Path(text).parent) if is_model_file(text) else ({"model": text}, Path())
    source = str(Path(entry["model"]).expanduser()) if entry["model"].startswith("~") else entry["model"]
    name, _, file = source.partition(":")
    if name in CATALOGUE and file:
        source, entry = name, {"weights": file} | entry
    architecture, checkpoint = split(source, folder)

    def located(path: str) -> str:
        if not (found := folder / Path(path).expanduser()).exists():
            raise UserError(f"{found} does not exist; check the path of the model")
        return str(found.absolute())

    entry["model"] = source.removesuffix(checkpoint) + located(checkpoint) if checkpoint else source
    if "weights" in entry:
        entry["weights"] = located(entry["weights"])
    if not (weights := checkpoint or entry.get("weights")):
        if source in CATALOGUE and not SOURCES[source].open:
            raise UserError(f"'{source}' cannot be downloaded. {SOURCES[source].how} Then write {source}:FILE.")
        if source not in CATALOGUE and ":" not in source:
            raise UserError(f"'{source}' has no weights, so there is nothing to audit; write {source}:CHECKPOINT")
    if is_function(architecture):
        entry["folder"] = str((folder / Path(entry.get("folder", ".")).expanduser()).absolute())
    path = Path(text if is_model_file(text) else weights or "")
    return as_name((path.name if path.is_dir() else path.stem) or source, "model"), entry


def _carried_keys(entry: Options) -> tuple[str, ...]:
    """Return the keys for which a model brings a value of its own."""
    spec = any_spec({key: entry[key] for key in entry.keys() & {"model", "weights", "options"}})
    if entry["model"] in CATALOGUE or spec.architecture == "trained":
        return _KEYS
    if library_of(spec.architecture):
        with suppress(UnknownScaling):
            model_spec(Model.model_validate({key: entry[key] for key in entry.keys() - set(SCALING)}))
            return (*SCALING, "size", "resize")
    return ("size",) if _declared_size(spec) else ()


def _own_size(entry: Options, text: str) -> Size | None:
    """Return the size that a model's file declares, or the only usual one that a user's function takes."""
    spec = any_spec(entry)
    if not is_function(spec.architecture):
        size = _declared_size(spec)
        if spec.architecture in FINISHED and not size and entry["model"] not in CATALOGUE:
            click.echo(f"{text} declares no size, so it gets 112x112. Give --size if it needs another.", err=True)
        return size

    from faceaudit.models.networks import build_network
    from faceaudit.models.selection import output_shapes

    taken = []
    with _importing_from(entry["folder"]):
        network = build_network(spec.model_copy(update={"output": None}))
        for size in _USUAL_SIZES:
            with suppress(UserError):
                output_shapes(network, size)
                taken.append(size)
    runs = f"runs on images of {', '.join(map(size_text, taken))} px" if taken else "runs at none of the usual sizes"
    if len(taken) > 1 and 112 in taken:
        click.echo(f"{text} {runs}, and gets 112x112. Give --size if it was trained at another.", err=True)
        return 112
    if len(taken) != 1:
        raise UserError(f"{text} {runs}; give the one that it was trained at, such as --size 160 or --size 112x96")
    return taken[0]


def _declared_size(spec: ModelSpec) -> Size | None:
    if spec.architecture == "onnx" and spec.weights:
        from faceaudit.models.onnx.graph import onnx_input_size

        return onnx_input_size(Path(spec.weights))
    if spec.architecture == "exported" and spec.weights:
        from faceaudit.models.libraries.exported import ExportedNetwork

        return ExportedNetwork(Path(spec.weights)).size
    return None


def _renames(own: tuple[str, ...], classes: list[str]) -> bool:
    """Return whether `classes` has other names for some of a model's own, and the rest in their places."""
    theirs, ours = ([name.casefold() for name in names] for names in (own, classes))
    in_place = all(one == other or one not in ours for one, other in zip(theirs, ours, strict=False))
    return len(theirs) == len(ours) and theirs != ours and in_place


@contextmanager
def _importing_from(folder: str) -> Iterator[list[Path]]:
    """Yield a list that gets the files which are imported from a folder. Another model may use their names later."""
    known = set(sys.modules)
    files: list[Path] = []
    sys.path.insert(0, folder)
    try:
        yield files
    finally:
        sys.path.remove(folder)
        for name in sorted(set(sys.modules) - known):
            file = Path(vars(sys.modules[name]).get("__file__") or "") if sys.modules[name] else Path()
            if file.is_relative_to(folder) and not file.is_relative_to(sys.prefix):
                files.append(file)
                if not name.startswith("faceaudit"):
                    del sys.modules[name]


def _read_file(file: Path) -> Options:
    if not file.is_file():
        raise UserError(f"{file} does not exist; `faceaudit check-model --save {file}` writes one")
    try:
        entry = yaml.safe_load(file.read_bytes())
    except yaml.YAMLError as error:
        raise UserError(f"{file} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(entry, dict):
        raise UserError(f"{file} must hold a model's keys, beginning with `model: FILE`")
    parse(Model, entry, str(file))
    return given(entry, *entry)
