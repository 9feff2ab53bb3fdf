"""Define the specification of a model and its preprocessing. Imports no torch, so that planning stays quick."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt

from faceaudit.data.images.framing import Crop, Resize
from faceaudit.settings import Settings


def _per_channel(value: Any) -> Any:
    values = list(value) if isinstance(value, list | tuple) else [value]
    if len(values) not in (1, 3):
        raise ValueError(f"give one value or three, not {len(values)}")
    return values * 3 if len(values) == 1 else values


Mean = Annotated[tuple[float, float, float], BeforeValidator(_per_channel)]
Std = Annotated[tuple[PositiveFloat, PositiveFloat, PositiveFloat], BeforeValidator(_per_channel)]


class Preprocessing(Settings):
    """The steps from a photograph to a network's input.

    `mean` and `std` are in 0..255 units and in the network's own channel order, which `color` names.
    """

    color: Literal["rgb", "bgr"]
    mean: Mean
    std: Std
    size: PositiveInt = 112
    crop: Crop = "arcface"
    resize: Resize = "bilinear"

    @property
    def store(self) -> str:
        """The name of the crop store that serves it."""
        return f"{self.crop}_{self.size}_{self.resize}"


class ModelSpec(Settings):
    """The specification from which a model is loaded.

    Attributes:
        architecture: `onnx`, `timm:NAME`, `module:function`, one of the built-in architectures, or `trained` for
            a file that faceaudit wrote, which names its own.
        weights: A checkpoint, an ONNX file or a folder of shards. Without it the architecture starts from its own
            initial weights: random, or for `timm:NAME` the published ones.
        options: Keyword arguments of the architecture, such as `alpha` or a smaller `width`.
    """

    architecture: str
    weights: str | None = None
    preprocessing: Preprocessing
    options: dict[str, Any] = Field(default_factory=dict)
