"""Define the built-in architectures' options. Imports no torch, so that a study is checked before any job starts."""

from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from faceaudit.settings import Settings

Blocks = tuple[PositiveInt, PositiveInt, PositiveInt, PositiveInt]


class IResNetOptions(Settings):
    """`width` is the first stage's channels; `blocks` replaces the depth that the architecture's name gives."""

    width: PositiveInt = 64
    blocks: Blocks | None = None
    embedding: PositiveInt = 512
    dropout: float = Field(0.0, ge=0, lt=1)


class LeviHassnerOptions(Settings):
    """`extra` adds two convolutions; `alpha` weighs the residuals; every layer scales with `width`, the first's."""

    extra: bool = False
    residual: bool = False
    alpha: float | None = Field(None, ge=0, le=1)
    width: int = Field(96, ge=3)
    dropout: float = Field(0.5, ge=0, lt=1)

    @model_validator(mode="after")
    def _alpha_needs_residuals(self) -> Self:
        if self.alpha is not None and not self.residual:
            raise ValueError("alpha weighs the residual connections, so it needs residual: true")
        return self


class ViTFaceOptions(Settings):
    """The defaults are P12S8. Without `mlp_dim`, the feed-forward layers are four times `dim` wide."""

    pool: Literal["cls", "mean", "cls+mean"] = "cls"
    depth: PositiveInt = 20
    dim: PositiveInt = 512
    heads: PositiveInt = 8
    mlp_dim: PositiveInt | None = None
    patch: PositiveInt = 12
    stride: PositiveInt = 8
    dropout: float = Field(0.1, ge=0, lt=1)

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.dim % self.heads:
            raise ValueError(f"dim ({self.dim}) must be a multiple of heads ({self.heads})")
        if not self.stride <= self.patch < 2 * self.stride:
            raise ValueError("patch must be at least stride, and less than twice stride")
        return self


class InstructBlipOptions(Settings):
    """The instruction that the Q-Former reads beside each face."""

    prompt: str = "What is the gender of this person?"


class FairFaceOptions(Settings):
    """Residual blocks per stage."""

    blocks: Blocks = (3, 4, 6, 3)
