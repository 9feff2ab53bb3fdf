"""Define the ResNet-34 of Karkkainen and Joo (FairFace, 2021), cut down to its gender outputs."""

from torchvision.models.resnet import BasicBlock, ResNet

from faceaudit.models.base import Network, Weights
from faceaudit.models.options import FairFaceOptions

_PUBLISHED_OUTPUTS = 18
_FEMALE, _MALE = 8, 7


class FairFaceResNet(ResNet, Network):
    """A ResNet with two logits, female and male. A checkpoint's rows for race and age are dropped as it loads."""

    def __init__(self, options: FairFaceOptions) -> None:
        super().__init__(BasicBlock, list(options.blocks), num_classes=2)
        self.out_features = 2

    def adapt(self, weights: Weights) -> Weights:
        return {
            key: value[[_FEMALE, _MALE]] if key.startswith("fc.") and len(value) == _PUBLISHED_OUTPUTS else value
            for key, value in weights.items()
        }
