"""Define a study's entry for a model. Imports no torch, so that planning stays quick."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from faceaudit.data.images.framing import Crop, Resize, Size
from faceaudit.errors import UserError
from faceaudit.models.catalogue import known_classes, resolve
from faceaudit.models.spec import Mean, ModelSpec, Std
from faceaudit.settings import Place, Settings

_PREPROCESSING = {"color", "mean", "std", "size", "centre", "crop", "resize"}
_Text = Annotated[str, BeforeValidator(lambda value: str(value) if type(value) is int else value)]


class Model(Settings):
    """A model as `--model` names it, with whatever preprocessing it does not bring itself.

    Attributes:
        classes: A classifier's own classes, in the order of its outputs.
        threshold: A verifier's own threshold, which goes before the study's operating point.
    """

    model: Place
    weights: Place | None = None
    color: Literal["rgb", "bgr"] | None = None
    mean: Mean | None = None
    std: Std | None = None
    size: Size | None = None
    centre: Size | None = None
    crop: Crop | None = None
    resize: Resize | None = None
    output: _Text | None = None
    classes: Annotated[tuple[_Text, ...], Field(min_length=2)] | None = None
    threshold: float | None = None
    options: dict[str, Any] = Field(default_factory=dict)
    folder: Place = "."
    revision: str | None = None
    optional: bool = False


def model_spec(model: Model, weights: str | None = None) -> ModelSpec:
    """Return the specification that a study's entry for a model stands for."""
    given = model.model_dump(include=_PREPROCESSING)
    return resolve(model.model, weights=weights or model.weights, options=model.options, output=model.output, **given)


def own_classes(model: Model, spec: ModelSpec) -> tuple[str, ...] | None:
    """Return the classes in the order of a model's outputs, if its entry or the model itself states them."""
    sliced = (spec.output or "").count(":") > 1
    return model.classes or (None if sliced else known_classes(spec))


def class_positions(own: Sequence[str] | None, classes: Sequence[str], model: str) -> tuple[int, ...] | None:
    """Return which of a model's outputs each class is, or None if they are in that order already."""
    theirs, ours = ([name.casefold() for name in names] for names in (own or classes, classes))
    if sorted(theirs) != sorted(ours):
        shown = ", ".join((own or ())[:10]) + f" and {len(theirs) - 10} more" * (len(theirs) > 10)
        raise UserError(
            f"The outputs of '{model}' are {shown}, and the classes are {', '.join(classes)}. If they mean the same, "
            "give the model the key `classes`, with your names in the order of its outputs."
        )
    return None if theirs == ours else tuple(map(theirs.index, ours))
