"""Compute the losses of both papers. All of them take float32 embeddings of the total batch."""

import math
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from faceaudit.training.batches import Batch
from faceaudit.training.settings import LossWeights, Margin

TRIPLET_MARGIN = 0.2
ARCFACE = Margin(kind="arc", scale=64.0, margin=0.5, std=0.0)
COSFACE = Margin(kind="cos", scale=64.0, margin=0.35, std=0.0)


def margin_logits(
    cosines: Tensor, labels: Tensor, margins: Tensor, *, kind: Literal["arc", "cos"], scale: float, monotonic: bool
) -> Tensor:
    """Return scaled cosines as logits, with a margin applied to each example's own class.

    `arc` adds the margin to the angle (Deng et al. 2019); `cos` takes it from the cosine (Wang et al. 2018).

    Args:
        cosines: (batch, classes), between embeddings and class centres.
        labels: (batch,) class numbers.
        margins: (batch,), one for each example.
        monotonic: Past an angle of pi, cos(angle + margin) rises again. If set, the logit keeps falling there, as
            cos(angle) - margin * sin(margin). ArcFace's code does this and ElasticFace's does not.

    Returns:
        (batch, classes) in float32. The gradient is finite everywhere, cosines of 1 and -1 included.
    """
    cosines = cosines.float()
    own = cosines.gather(1, labels[:, None])[:, 0].clamp(-1, 1)
    if kind == "cos":
        harder = own - margins
    else:
        sine = ((1 - own) * (1 + own)).clamp_min(1e-14).sqrt()
        harder = own * margins.cos() - sine * margins.sin()
        if monotonic:
            harder = torch.where(own >= (math.pi - margins).cos(), harder, own - margins * margins.sin())
    return scale * cosines.scatter(1, labels[:, None], harder[:, None])


def draw_triplets(labels: Tensor, uniform: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Draw for each example, uniformly, a positive from its own class and a negative from another.

    Args:
        labels: (batch,) class numbers.
        uniform: (batch, 2) random numbers in [0, 1).

    Returns:
        The positions of the positives, those of the negatives, and whether the example has both; each (batch,).
    """
    same = labels[:, None] == labels
    itself = torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    seen = torch.stack([same & ~itself, ~same]).cumsum(2)
    candidates = seen[:, :, -1]
    choice = (uniform.T * candidates).long()
    positives, negatives = (seen <= choice[:, :, None]).sum(2).clamp_max(len(labels) - 1)
    return positives, negatives, (candidates > 0).all(0)


def triplet_loss(embeddings: Tensor, positives: Tensor, negatives: Tensor, usable: Tensor) -> Tensor:
    """Return the mean triplet loss (Schroff et al. 2015): squared distances between unit embeddings, margin 0.2."""
    unit = F.normalize(embeddings)
    to_positive = (unit - unit.index_select(0, positives)).square().sum(1)
    to_negative = (unit - unit.index_select(0, negatives)).square().sum(1)
    return (F.relu(to_positive - to_negative + TRIPLET_MARGIN) * usable).sum() / usable.sum().clamp_min(1)


class Criterion(nn.Module):
    """A training loss. Calling it with (batch, D) embeddings and their `Batch` gives the value to minimise."""

    def logits(self, embeddings: Tensor) -> Tensor:
        """Return (batch, classes) scores with no margin and nothing random, for validation."""
        raise NotImplementedError

    def model_parameters(self) -> list[nn.Parameter]:
        """Return those of the loss's parameters that belong to the finished model."""
        return []


class MarginLoss(Criterion):
    """Cross-entropy on `margin_logits`, with a learnt centre for each class.

    With `margin.std` above zero, each example gets a normally distributed margin of its own in each step, which is
    ElasticFace (Boutros et al. 2022).
    """

    def __init__(self, centres: Tensor, margin: Margin, *, monotonic: bool = False) -> None:
        super().__init__()
        self.centres = nn.Parameter(centres)
        self.margin = margin
        self.monotonic = monotonic

    def cosines(self, embeddings: Tensor) -> Tensor:
        # Dividing the product spares a normalised copy of what may be tens of thousands of centres.
        return F.linear(F.normalize(embeddings), self.centres) / self.centres.norm(dim=1).clamp_min(1e-12)

    def logits(self, embeddings: Tensor) -> Tensor:
        return self.margin.scale * self.cosines(embeddings)

    def forward(self, embeddings: Tensor, batch: Batch) -> Tensor:
        logits = margin_logits(
            self.cosines(embeddings),
            batch.labels,
            self.margin.margin + self.margin.std * batch.normal,
            kind=self.margin.kind,
            scale=self.margin.scale,
            monotonic=self.monotonic,
        )
        return F.cross_entropy(logits, batch.labels)


def random_centres(classes: int, dimensions: int, seed: int) -> Tensor:
    """Return initial class centres, (classes, dimensions), normal with ElasticFace's standard deviation of 0.01."""
    return 0.01 * torch.randn(classes, dimensions, generator=torch.Generator().manual_seed(seed))


class ClassifierLoss(Criterion):
    """Cross-entropy of a linear `head`, plus weighted metric losses on the embeddings that enter it."""

    def __init__(self, head: nn.Linear, weights: LossWeights, seed: int) -> None:
        super().__init__()
        self.head = head
        self.weights = weights
        self.margins = nn.ModuleDict(
            {
                name: MarginLoss(random_centres(head.out_features, head.in_features, seed), margin, monotonic=True)
                for name, margin in {"arcface": ARCFACE, "cosface": COSFACE}.items()
                if getattr(weights, name)
            }
        )

    def logits(self, embeddings: Tensor) -> Tensor:
        return self.head(embeddings)

    def model_parameters(self) -> list[nn.Parameter]:
        return list(self.head.parameters())

    def forward(self, embeddings: Tensor, batch: Batch) -> Tensor:
        loss = F.cross_entropy(self.head(embeddings), batch.labels)
        if self.weights.triplet:
            loss = loss + self.weights.triplet * triplet_loss(embeddings, *draw_triplets(batch.labels, batch.uniform))
        for name, margin_loss in self.margins.items():
            loss = loss + getattr(self.weights, name) * margin_loss(embeddings, batch)
        return loss
