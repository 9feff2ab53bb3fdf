"""Run several classifiers in one pass over the same crops."""

import copy
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from faceaudit.errors import UserError
from faceaudit.models.base import FaceModel, Precision, Runner
from faceaudit.models.classifier import Classifier
from faceaudit.models.inference.runtime import prepare
from faceaudit.models.load import load_trained


class Ensemble:
    """A user's classifier, or the classifiers of one architecture. An encoder that they share runs once for all."""

    def __init__(self, members: Sequence[FaceModel | Classifier], classes: Sequence[str], device: torch.device) -> None:
        self.members, self.classes, self.device = members, classes, device

    @classmethod
    def load(cls, paths: Sequence[Path], classes: Sequence[str], device: torch.device) -> "Ensemble":
        """Return the ensemble of the trained classifiers at `paths`. A frozen encoder is loaded once."""
        members: list[FaceModel | Classifier] = []
        for path in paths:
            members.append(load_trained(path, getattr(members[0], "encoder", None) if members else None))
        return cls(members, classes, device)

    def runner(self, precision: Precision = "float32", *, passes: int = 0, embeddings: bool = False) -> Runner:
        """Return a function from pixels to (batch, members, classes), with each embedding appended if asked."""
        encoders = [member.encoder if isinstance(member, Classifier) else member for member in self.members]
        runners = {
            encoder: prepare(encoder, self.device, precision, passes=passes) for encoder in dict.fromkeys(encoders)
        }
        tops = [self._top(member, embeddings) for member in self.members]

        def run(pixels: Tensor) -> Tensor:
            features = {encoder: runner(pixels) for encoder, runner in runners.items()}
            return torch.stack([top(features[encoder]) for top, encoder in zip(tops, encoders, strict=True)], dim=1)

        return run

    def _top(self, member: FaceModel | Classifier, embeddings: bool) -> Callable[[Tensor], Tensor]:
        if not isinstance(member, Classifier):
            return self._checked
        neck, head = copy.deepcopy(nn.ModuleList([member.neck, member.head])).to(self.device)

        def top(features: Tensor) -> Tensor:
            embedding = neck(features)
            return torch.cat([head(embedding), embedding], dim=1) if embeddings else head(embedding)

        return top

    def _checked(self, outputs: Tensor) -> Tensor:
        if outputs.shape[1] != len(self.classes):
            raise UserError(
                f"The model has {outputs.shape[1]} outputs, but {len(self.classes)} classes are named "
                f"({', '.join(self.classes)}). Name one class for each output, in the model's order."
            )
        return outputs
