"""Define the training settings of both papers. Imports no torch, so that planning stays quick."""

from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from faceaudit.settings import Settings


class Schedule(Settings):
    """The settings of the optimiser and the training loop.

    Attributes:
        batch_size: The total over all GPUs.
        momentum: Of SGD only.
        drops: After each of these numbers of steps the learning rate is divided by 10.
        clip_norm: The largest norm of the model's gradient. A margin loss's class centres are not clipped.
        flip: Mirror each training image with probability one half. A frozen encoder sees no mirror images.
        precision: Of the network's arithmetic; weights and losses are always float32. `auto` takes a 16-bit type
            where the device has one natively.
        compile: Whether to use torch.compile and CUDA graphs on a GPU. Unset, they are used where they pay off.
    """

    optimizer: Literal["sgd", "adamw"] = "sgd"
    learning_rate: PositiveFloat
    epochs: PositiveInt
    batch_size: int = Field(64, ge=2)
    momentum: float = Field(0.9, ge=0, lt=1)
    weight_decay: NonNegativeFloat = 5e-4
    drops: tuple[PositiveInt, ...] = ()
    clip_norm: PositiveFloat | None = 5.0
    flip: bool = True
    precision: Literal["auto", "float32", "bfloat16", "float16"] = "auto"
    compile: bool | None = None


class Margin(Settings):
    """The ElasticFace loss of a verification model. The margin's mean defaults to 0.5 for `arc`, 0.35 for `cos`."""

    kind: Literal["arc", "cos"] = "arc"
    scale: PositiveFloat = 64.0
    margin: NonNegativeFloat = 0.5
    std: NonNegativeFloat = 0.05

    @model_validator(mode="before")
    @classmethod
    def _default_margin_of_kind(cls, values: Any) -> Any:
        return {"margin": 0.35, **values} if isinstance(values, dict) and values.get("kind") == "cos" else values


class LossWeights(Settings):
    """The weights of the metric losses that are added to a classifier's cross-entropy."""

    triplet: NonNegativeFloat = 0.0
    arcface: NonNegativeFloat = 0.0
    cosface: NonNegativeFloat = 0.0


class Search(Settings):
    """An Optuna search on validation data. With zero trials, nothing is searched."""

    trials: NonNegativeInt = 0
    epochs: PositiveInt = 10
    over: tuple[Literal["weights", "alpha", "learning_rate"], ...] = ("weights", "alpha", "learning_rate")
