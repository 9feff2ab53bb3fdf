"""Resolve a model's name to its specification. Imports no torch, so that planning stays quick."""

import re
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from faceaudit.errors import UserError
from faceaudit.models import options as known
from faceaudit.models.description import read_description
from faceaudit.models.spec import ModelSpec, Preprocessing
from faceaudit.settings import Settings

AnySettings = TypeVar("AnySettings", bound=Settings)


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

GENDERS = ("female", "male")
WITH_HIDDEN_LAYER = ("vit_face", "instructblip")
"""The architectures whose classifiers always have two added layers."""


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
    source: str, *, weights: str | None = None, options: dict[str, Any] | None = None, **preprocessing: Any
) -> ModelSpec:
    """Return the specification of the model that a user names.

    No file is opened, except the header of a .safetensors file: a model that faceaudit trained describes itself,
    and has the architecture `trained`.

    Args:
        source: A name from the catalogue, an .onnx file, a .safetensors file that faceaudit wrote, or an architecture
            with or without `:CHECKPOINT`. An architecture is built in, `timm:NAME` or `module:function`.
        weights: The checkpoint, if `source` names none.
        options: Keyword arguments of the architecture.
        preprocessing: Fields of `Preprocessing`, each None if not given. Color, mean and std are never guessed: only
            the catalogue, faceaudit's own files and an untrained built-in architecture go without them.
    """
    architecture, checkpoint = _split(source)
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
        unknown = {"color", "mean", "std"} if weights else set()
        defaults = ARCHITECTURES[architecture].model_dump(exclude=unknown)
    elif architecture.startswith("timm:"):
        defaults = {"size": 224, "crop": "loose"}

    fields = defaults | {key: value for key, value in preprocessing.items() if value is not None}
    if missing := [f"--{key}" for key in ("color", "mean", "std") if key not in fields]:
        raise UserError(
            f"model '{source}' is not in the catalogue, so it needs {', '.join(missing)} (mean and std in 0..255 "
            "units). A wrong guess lowers accuracy silently; `faceaudit check-model` finds the values that suit it"
        )
    spec = ModelSpec(
        architecture=architecture,
        weights=weights,
        preprocessing=_validate(Preprocessing, fields, f"model '{source}'"),
        options=options or {},
    )
    checked_options(spec)
    return spec


def checked_options(spec: ModelSpec) -> Any:
    """Return the validated options of a built-in architecture, else None. Refuses a size that it cannot take."""
    name, size = spec.architecture, spec.preprocessing.size
    if name in ("onnx", "trained") and spec.options:
        raise UserError(f"{spec.weights or 'an ONNX file'} is a finished model and takes no options; remove them")
    if name not in _BUILT_IN:
        return None
    options = _validate(_BUILT_IN[name][1], spec.options, f"options of {name}")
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
    return CATALOGUE[spec.architecture].classes if spec.architecture in CATALOGUE else None


def _split(source: str) -> tuple[str, str | None]:
    """Return the architecture and the checkpoint that `source` names."""
    if source in CATALOGUE:
        return CATALOGUE[source].architecture, None
    head, _, rest = source.partition(":")
    if head in ARCHITECTURES:
        return head, rest or None
    if source.lower().endswith(".onnx"):
        return "onnx", source
    if match := re.fullmatch(r"(timm:(?:hf[-_]hub:)?[\w./-]+|[\w.]+:[^\W\d]\w*)(?::(.+))?", source):
        return match[1], match[2]
    if source.endswith(".safetensors") and (not rest or Path(source).is_file()):
        return "trained", source
    near = get_close_matches(head.lower(), [*CATALOGUE, *ARCHITECTURES], n=1)
    hint = (
        f"did you mean '{near[0]}'?"
        if near
        else f"give one of {', '.join(CATALOGUE)}; an .onnx file; timm:NAME; module:function; or "
        f"ARCHITECTURE:CHECKPOINT with one of {', '.join(ARCHITECTURES)}"
    )
    raise UserError(f"unknown model '{source}'; {hint}")


def _validate(kind: type[AnySettings], values: dict[str, Any], what: str) -> AnySettings:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        key = f"{first['loc'][0]}: " if first["loc"] else ""
        raise UserError(f"{what}: {key}{first['msg'].removeprefix('Value error, ')}") from error
