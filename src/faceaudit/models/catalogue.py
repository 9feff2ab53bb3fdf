"""Resolve a model's name to its specification. Imports no torch, so that planning stays quick."""

import re
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from faceaudit.data.images.framing import size_text
from faceaudit.errors import UserError
from faceaudit.models import options as known
from faceaudit.models.description import read_description
from faceaudit.models.kinds import refuse_other_kinds
from faceaudit.models.libraries.carried import carried_by, library_of
from faceaudit.models.spec import ModelSpec, Preprocessing
from faceaudit.settings import Settings


def _preprocessing(mean: float | tuple[float, ...], std: float | tuple[float, ...], **rest: Any) -> Preprocessing:
    return Preprocessing.model_validate({"color": "rgb", "mean": mean, "std": std, **rest})


_RAW = _preprocessing(0, 1)
_INSIGHTFACE = _preprocessing(127.5, 127.5)
_ADAFACE = _preprocessing(127.5, 127.5, color="bgr")
_LEVI_HASSNER = _preprocessing(127.5, 64, size=227, crop="loose")
_IMAGENET = _preprocessing((123.675, 116.28, 103.53), (58.395, 57.12, 57.375), size=224, crop="fairface")
_CLIP = _preprocessing(
    tuple(255 * value for value in (0.48145466, 0.4578275, 0.40821073)),
    tuple(255 * value for value in (0.26862954, 0.26130258, 0.27577711)),
    size=224,
    crop="loose",
    resize="bicubic",
)

_BUILT_IN: dict[str, tuple[Preprocessing, type[Settings]]] = {
    **{f"iresnet{depth}": (_INSIGHTFACE, known.IResNetOptions) for depth in (18, 34, 50, 100)},
    **{f"ir{depth}": (_ADAFACE, known.IResNetOptions) for depth in (18, 34, 50, 100)},
    "lbfc": (_LEVI_HASSNER, known.LeviHassnerOptions),
    "vit_face": (_RAW, known.ViTFaceOptions),
    "instructblip": (_CLIP, known.InstructBlipOptions),
    "fairface_resnet34": (_IMAGENET, known.FairFaceOptions),
}

ARCHITECTURES = {name: preprocessing for name, (preprocessing, _) in _BUILT_IN.items()}
"""The preprocessing of each built-in architecture, when trained here or loaded from its authors' checkpoint."""

FINISHED = {"onnx": ".onnx", "exported": ".pt2"}
"""The kinds of file that hold a whole network, which cannot be trained, with their suffixes."""
SCALING = ("color", "mean", "std")

GENDERS = ("female", "male")
WITH_HIDDEN_LAYER = ("vit_face", "instructblip")
"""The architectures whose classifiers always have two added layers."""


class UnknownScaling(UserError):
    """A model whose channel order and scaling neither it nor the user states."""


@dataclass(frozen=True)
class Entry:
    """A published model. Its weights are the source of the same name in `faceaudit.data.fetch.sources`."""

    architecture: str
    preprocessing: Preprocessing
    classes: tuple[str, ...] | None = None


CATALOGUE = {
    "sface": Entry("onnx", _RAW),
    "mobilefacenet": Entry("onnx", _IMAGENET.model_copy(update={"size": 112, "crop": "arcface"})),
    "adaface_r50_casia": Entry("ir50", _ADAFACE),
    "elasticface_cos_r50_casia": Entry("iresnet50", _INSIGHTFACE),
    "vit_face": Entry("vit_face", _RAW),
    "instructblip": Entry("instructblip", _CLIP),
    "fairface_resnet34": Entry("fairface_resnet34", _IMAGENET, GENDERS),
}


def resolve(
    source: str,
    *,
    weights: str | None = None,
    options: dict[str, Any] | None = None,
    output: str | None = None,
    **preprocessing: Any,
) -> ModelSpec:
    """Return the specification of the model that a user names.

    No weights are read. A model that faceaudit trained describes itself, and has the architecture `trained`.

    Args:
        source: A name from the catalogue, an .onnx or .pt2 file, a .safetensors file that faceaudit wrote, a folder
            of transformers, or an architecture with or without `:CHECKPOINT`. An architecture is built in,
            `LIBRARY:NAME` or `module:function`.
        weights: The checkpoint, if `source` names none.
        options: Keyword arguments of the architecture.
        preprocessing: Fields of `Preprocessing`, each None if not given. Color, mean and std are never guessed: only
            the catalogue, faceaudit's own files, a library's models and an untrained architecture go without them.
    """
    architecture, checkpoint = split(source)
    given, options = {key: value for key, value in preprocessing.items() if value is not None}, options or {}
    if checkpoint and weights and checkpoint != weights:
        raise UserError(f"model '{source}' already names its weights; remove 'weights: {weights}'")
    weights = checkpoint or weights
    ours = read_description(Path(weights)) if weights and Path(weights).is_file() else None

    defaults: dict[str, Any] = {}
    if ours:
        if architecture not in ("trained", ours.spec.architecture):
            raise UserError(f"{weights} holds a trained {ours.spec.architecture}; give the file alone as the model")
        architecture, defaults = "trained", dict(ours.spec.preprocessing)
    elif architecture == "trained":
        problem = "was not written by faceaudit" if Path(source).is_file() else "does not exist"
        raise UserError(f"{source} {problem}; name other checkpoints as ARCHITECTURE:CHECKPOINT")
    elif source in CATALOGUE:
        defaults = dict(CATALOGUE[source].preprocessing)
    elif architecture in ARCHITECTURES:
        unknown = set(SCALING) if weights else set()
        defaults = ARCHITECTURES[architecture].model_dump(exclude=unknown)
    elif library := library_of(architecture):
        defaults = {"size": 224, "crop": "loose"}
        if library != "timm" or not given.keys() >= set(SCALING):
            own = carried_by(architecture, weights, options)
            defaults, options = defaults | own.preprocessing, options | (own.options or {})
            if "size" in given:
                defaults.pop("centre", None)

    fields = defaults | given
    if missing := [f"--{key}" for key in SCALING if key not in fields]:
        raise UnknownScaling(
            f"model '{source}' does not bring its preprocessing, so it needs {', '.join(missing)} (mean and std in "
            "0..255 units). A wrong guess lowers accuracy silently; `faceaudit check-model` finds values that suit it"
        )
    spec = ModelSpec(
        architecture=architecture,
        weights=weights,
        preprocessing=_validate(Preprocessing, fields, f"model '{source}'"),
        options=options,
        output=output,
    )
    checked_options(spec)
    return spec


def checked_options(spec: ModelSpec) -> Any:
    """Return the validated options of a built-in architecture, else None. Refuses a size that it cannot take."""
    name, size = spec.architecture, spec.preprocessing.seen
    if name in (*FINISHED, "trained") and spec.options:
        raise UserError(f"{spec.weights or 'an ONNX file'} is a finished model and takes no options; remove them")
    if name not in _BUILT_IN:
        return None
    options = _validate(_BUILT_IN[name][1], spec.options, f"options of {name}")
    if not isinstance(size, int):
        raise UserError(f"{name} takes square images, not {size_text(size)}")
    if isinstance(options, known.IResNetOptions) and size % 16:
        raise UserError(f"{name} needs a size that is a multiple of 16, such as 112, not {size}")
    if isinstance(options, known.LeviHassnerOptions) and size < 64:
        raise UserError(f"{name} needs a size of at least 64, not {size}")
    if isinstance(options, known.ViTFaceOptions) and size % options.stride:
        raise UserError(f"{name} needs a size that is a multiple of {options.stride}, such as 112, not {size}")
    return options


def known_classes(spec: ModelSpec) -> tuple[str, ...] | None:
    """Return the classes in the order of the model's outputs, if the catalogue or the model's own file states them."""
    if spec.architecture == "trained" and spec.weights and (ours := read_description(Path(spec.weights))):
        return ours.classes
    if spec.architecture.startswith("transformers") or (
        re.match("timm:hf[-_]hub:", spec.architecture) and not spec.weights
    ):
        return carried_by(spec.architecture, spec.weights, spec.options).classes
    return CATALOGUE[spec.architecture].classes if spec.architecture in CATALOGUE else None


def has_its_processors_scaling(spec: ModelSpec) -> bool:
    """Return whether a transformers model is scaled as the processor that was saved with its weights says."""
    if library_of(spec.architecture) != "transformers":
        return False
    own = carried_by(spec.architecture, spec.weights, spec.options).preprocessing
    return spec.preprocessing.model_dump(mode="json", include=set(SCALING)).items() <= own.items()


def is_function(architecture: str) -> bool:
    """Return whether an architecture is a user's `module:function`."""
    return ":" in architecture and not library_of(architecture)


def split(source: str, folder: Path = Path()) -> tuple[str, str | None]:
    """Return the architecture and the checkpoint that `source` names. A path in it starts at `folder`."""
    if source in CATALOGUE:
        return CATALOGUE[source].architecture, None
    head, _, rest = source.partition(":")
    if head in ARCHITECTURES:
        return head, rest or None
    for architecture, suffix in FINISHED.items():
        if source.lower().endswith(suffix):
            return architecture, source
    if head == "transformers" and rest:
        is_name = re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", rest) and not (folder / rest).exists()
        return (source, None) if is_name else (head, rest)
    if match := re.fullmatch(r"((?:timm|torchvision):(?:hf[-_]hub:)?[\w./-]+|[\w.]+:[^\W\d]\w*)(?::(.+))?", source):
        return match[1], match[2]
    if source.endswith(".safetensors") and (not rest or (folder / source).is_file()):
        return "trained", source
    refuse_other_kinds(folder / source)
    if (folder / source).is_dir():
        return "transformers", source
    near = not (folder / source).exists() and get_close_matches(head.lower(), [*CATALOGUE, *ARCHITECTURES], n=1)
    hint = (
        f"did you mean '{near[0]}'?"
        if near
        else f"give one of {', '.join(CATALOGUE)}; an .onnx, .pt2 or .yaml file; timm:NAME, torchvision:NAME or "
        f"transformers:NAME; module:function; or ARCHITECTURE:CHECKPOINT with one of {', '.join(ARCHITECTURES)}"
    )
    raise UserError(f"unknown model '{source}'; {hint}")


def _validate[AnySettings: Settings](kind: type[AnySettings], values: dict[str, Any], what: str) -> AnySettings:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        key = f"{first['loc'][0]}: " if first["loc"] else ""
        raise UserError(f"{what}: {key}{first['msg'].removeprefix('Value error, ')}") from error
