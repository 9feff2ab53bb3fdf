"""Describe the trained classifiers by what they are. Planning imports this, so it loads no pandas."""

from enum import IntEnum
from typing import Self

from faceaudit.plan.plan import Plan
from faceaudit.settings import Settings


class Stage(IntEnum):
    """How much a network brings from pretraining: the order of the paper's Levi-Hassner, ViT-Face and InstructBLIP."""

    FROM_SCRATCH = 0
    FINE_TUNED = 1
    FROZEN = 2


class Design(Settings):
    """One architecture of the grid.

    Attributes:
        family: The network behind it. Architectures of one family may borrow each other's variance between seeds.
        residual: Whether it has residual connections, if it is a Levi-Hassner network.
        losses: All of them, beginning with the one that the others are compared with.
        triplet, arcface: Those that add the triplet loss alone, and those that contain ArcFace.
        debiased: Whether it is the model of the paper's Table 2, which its claims about the grid do not cover.
    """

    name: str
    family: str
    stage: Stage
    residual: bool | None = None
    losses: tuple[str, ...]
    triplet: tuple[str, ...] = ()
    arcface: tuple[str, ...] = ()
    debiased: bool = False

    @classmethod
    def of(cls, plan: Plan, name: str) -> Self:
        """Return the design of one of a plan's trained classifiers."""
        row, spec = plan.classifier_training.architectures[name], plan.networks["classification"][name].spec
        pretrained = bool(spec.weights) or spec.architecture.startswith("timm:")
        return cls(
            name=name,
            family=spec.architecture + " (frozen)" * row.frozen,
            stage=Stage.FROZEN if row.frozen else Stage.FINE_TUNED if pretrained else Stage.FROM_SCRATCH,
            residual=bool(spec.options.get("residual")) if spec.architecture == "lbfc" else None,
            losses=tuple(row.losses),
            triplet=tuple(loss for loss, has in row.losses.items() if has.triplet and not has.arcface + has.cosface),
            arcface=tuple(loss for loss, has in row.losses.items() if has.arcface),
            debiased=row.network.model == "fairface_resnet34",
        )
