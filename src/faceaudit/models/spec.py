"""Define the specification of a model and its preprocessing. Imports no torch, so that planning stays quick."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, model_serializer, model_validator

from faceaudit.data.images.framing import Crop, Resize, Size, sides, size_text
from faceaudit.settings import Settings


def _per_channel(value: Any) -> Any:
    value = value.split(",") if isinstance(value, str) else value  # as on the command line
    values = list(value) if isinstance(value, list | tuple) else [value]
    if len(values) not in (1, 3):
        raise ValueError(f"give one value or three, not {len(values)}")
    return values * 3 if len(values) == 1 else values


Mean = Annotated[tuple[float, float, float], BeforeValidator(_per_channel)]
Std = Annotated[tuple[PositiveFloat, PositiveFloat, PositiveFloat], BeforeValidator(_per_channel)]


class _Recorded(Settings):
    """Settings that enter the digests of trainings and the headers of their files, where unset keys must not show."""

    @model_serializer(mode="wrap")
    def _without_unset(self, dump: Any) -> dict[str, Any]:
        return {key: value for key, value in dump(self).items() if value is not None or key == "weights"}


class Preprocessing(_Recorded):
    """The steps from a photograph to a network's input.

    `mean` and `std` are in 0..255 units and in the network's own channel order, which `color` names. A crop has
    `size`; with `centre`, the network sees only that much of its middle.
    """

    color: Literal["rgb", "bgr"]
    mean: Mean
    std: Std
    size: Size = 112
    crop: Crop = "arcface"
    resize: Resize = "bilinear"
    centre: Size | None = None

    @model_validator(mode="after")
    def _centre_fits(self) -> Self:
        if any(part > whole for part, whole in zip(sides(self.seen), sides(self.size), strict=True)):
            raise ValueError("the centre must be no larger than the size")
        return self

    @property
    def seen(self) -> Size:
        """The size of the network's input."""
        return self.centre or self.size

    @property
    def store(self) -> str:
        """The name of the crop store that serves it."""
        return f"{self.crop}_{size_text(self.size)}_{self.resize}"


class ModelSpec(_Recorded):
    """The specification from which a model is loaded.

    Attributes:
        architecture: `onnx`, `exported`, `LIBRARY:NAME`, `transformers` for a folder, `module:function`, one of the
            built-in architectures, or `trained` for a file that faceaudit wrote, which names its own.
        weights: A checkpoint, an ONNX file or a folder of shards. Without it the architecture starts from its own
            initial weights: random, or for `LIBRARY:NAME` the published ones.
        options: Keyword arguments of the architecture, such as `alpha` or a smaller `width`.
        output: Which of its outputs is used, as `--output` says it.
    """

    architecture: str
    weights: str | None = None
    preprocessing: Preprocessing
    options: dict[str, Any] = Field(default_factory=dict)
    output: str | None = None
