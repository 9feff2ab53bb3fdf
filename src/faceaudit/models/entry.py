"""Define a study's entry for a model. Imports no torch, so that planning stays quick."""

from typing import Any, Literal

from pydantic import Field, PositiveInt

from faceaudit.data.images.framing import Crop, Resize
from faceaudit.models.catalogue import resolve
from faceaudit.models.spec import Mean, ModelSpec, Std
from faceaudit.settings import Place, Settings

_PREPROCESSING = {"color", "mean", "std", "size", "crop", "resize"}


class Model(Settings):
    """A model as `--model` names it, with whatever preprocessing it does not bring itself.

    Attributes:
        threshold: A verifier's own threshold, which goes before the study's operating point.
    """

    model: Place
    weights: Place | None = None
    color: Literal["rgb", "bgr"] | None = None
    mean: Mean | None = None
    std: Std | None = None
    size: PositiveInt | None = None
    crop: Crop | None = None
    resize: Resize | None = None
    threshold: float | None = None
    options: dict[str, Any] = Field(default_factory=dict)
    folder: Place = "."
    revision: str | None = None
    optional: bool = False


def model_spec(model: Model, weights: str | None = None) -> ModelSpec:
    """Return the specification that a study's entry for a model stands for."""
    given = model.model_dump(include=_PREPROCESSING)
    return resolve(model.model, weights=weights or model.weights, options=model.options, **given)
