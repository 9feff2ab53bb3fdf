"""Build an attribute classifier on top of any model."""

from collections.abc import Sequence
from typing import Any, Self

from torch import Tensor, nn
from torch.nn import functional

from faceaudit.models.base import FaceModel, Selected, as_rows
from faceaudit.models.catalogue import GENDERS, WITH_HIDDEN_LAYER, checked_options
from faceaudit.models.spec import ModelSpec

HIDDEN = 256
"""The width of the first of the two layers that are added to ViT-Face and InstructBLIP."""


class Head(nn.Linear):
    """A linear layer with dropout before it, so that the metric losses see the embedding without dropout."""

    def __init__(self, features: int, classes: int, dropout: float) -> None:
        super().__init__(features, classes)
        self.dropout = dropout

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(functional.dropout(input, self.dropout, self.training))


class Classifier(nn.Module):
    """RGB crops in 0..255 units, (batch, 3, size, size), to logits, (batch, classes).

    Attributes:
        encoder: From crops to features. If frozen, it stays in eval mode, but still passes gradients to the pixels.
        neck: From features to the embedding, the layer before the classifier.
        head: From the embedding to logits.
    """

    def __init__(
        self, encoder: FaceModel, neck: nn.Module, head: nn.Linear, classes: Sequence[str], *, frozen: bool
    ) -> None:
        super().__init__()
        self.encoder = encoder.requires_grad_(False) if frozen else encoder
        self.neck = neck
        self.head = head
        self.classes = tuple(classes)
        self.frozen = frozen
        self.preprocessing = encoder.preprocessing

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.encoder.train(mode and not self.frozen)
        return self

    def forward(self, pixels: Tensor) -> Tensor:
        return self.head(self.neck(self.encoder(pixels)))

    def as_face_model(self) -> FaceModel:
        """Return a model of the logits, which shares this one's layers."""
        first = self.encoder.network
        first = first if isinstance(first, nn.Module) else Selected(first, "0", slice(None))
        network = _Stack(first, self.neck, self.head)
        return FaceModel(network, self.preprocessing).to(self.head.weight.device)


class _Stack(nn.Sequential):
    """A network, followed by layers that take its output rows."""

    def forward(self, input: Tensor) -> Tensor:
        network, *layers = self
        rows = as_rows(network(input), input.shape[0])
        for layer in layers:
            rows = layer(rows)
        return rows


def attach_head(
    encoder: FaceModel, spec: ModelSpec, classes: Sequence[str], *, frozen: bool, hidden: bool = False
) -> Classifier:
    """Return a classifier on `encoder`, the model of `spec`, with new weights from torch's global generator.

    ViT-Face and InstructBLIP get two linear layers with a ReLU between them, as in Jaiswal et al.; every other
    architecture gets one, unless `hidden` asks for two. With one, the FairFace ResNet starts from its own gender
    outputs when the classes are the genders. Several classifiers can share a frozen encoder.
    """
    published = None
    if spec.architecture == "fairface_resnet34":
        published = _remove_last_layer(encoder.network)

    width, neck = encoder.count_features(), nn.Sequential()
    if hidden or spec.architecture in WITH_HIDDEN_LAYER:
        published, width, neck = None, HIDDEN, nn.Sequential(nn.Linear(width, HIDDEN), nn.ReLU())
    head = Head(width, len(classes), checked_options(spec).dropout if spec.architecture == "lbfc" else 0.0)
    if published is not None and sorted(classes) == sorted(GENDERS):
        rows = [GENDERS.index(name) for name in classes]
        head.load_state_dict({key: value[rows] for key, value in published.state_dict().items()})
    return Classifier(encoder, neck, head, classes, frozen=frozen).eval()


def _remove_last_layer(network: Any) -> nn.Linear | None:
    """Make the FairFace ResNet return its pooled features, and return the layer that it ended in."""
    last = getattr(network, "fc", None)
    if not isinstance(last, nn.Linear):
        return None
    network.fc, network.out_features = nn.Identity(), last.in_features
    return last
