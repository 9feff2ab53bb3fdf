"""Define the improved ResNets of face recognition (Deng et al., ArcFace, 2019), in their two published layouts."""

import re

from torch import Tensor, nn

from faceaudit.models.base import Network, Weights
from faceaudit.models.options import IResNetOptions

BLOCKS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 14, 3), 100: (3, 13, 30, 3)}


class Block(nn.Module):
    """A pre-normalised residual block. Its second convolution carries the stride."""

    def __init__(self, inputs: int, outputs: int, stride: int, *, project: bool) -> None:
        super().__init__()
        self.bn1 = nn.BatchNorm2d(inputs)
        self.conv1 = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.prelu = nn.PReLU(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, stride, padding=1, bias=False)
        self.bn3 = nn.BatchNorm2d(outputs)
        self.downsample: nn.Module = nn.Identity() if stride == 1 else nn.MaxPool2d(1, stride)
        if project:
            self.downsample = nn.Sequential(nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        branch = self.prelu(self.bn2(self.conv1(self.bn1(x))))
        return self.bn3(self.conv2(branch)) + self.downsample(x)


class IResNet(Network):
    """The layout of insightface and ElasticFace, under their names. The embedding is not of unit length.

    Args:
        depth: 18, 34, 50 or 100.
        size: The side of the input, a multiple of 16.
    """

    projects_first_shortcut = True

    def __init__(self, depth: int, size: int, options: IResNetOptions) -> None:
        super().__init__()
        width, blocks = options.width, options.blocks or BLOCKS[depth]
        self.out_features = options.embedding
        self.conv1 = nn.Conv2d(3, width, 3, padding=1, bias=False)
        self.bn1 = nn.BatchNorm2d(width)
        self.prelu = nn.PReLU(width)
        self.layer1 = _stage(width, width, blocks[0], project=self.projects_first_shortcut)
        self.layer2 = _stage(width, 2 * width, blocks[1])
        self.layer3 = _stage(2 * width, 4 * width, blocks[2])
        self.layer4 = _stage(4 * width, 8 * width, blocks[3])
        self.bn2 = nn.BatchNorm2d(8 * width)
        self.dropout = nn.Dropout(options.dropout)
        self.fc = nn.Linear(8 * width * (size // 16) ** 2, options.embedding)
        self.features = nn.BatchNorm1d(options.embedding)
        self.features.weight.requires_grad_(False)
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.normal_(module.weight, std=0.1)

    def forward(self, x: Tensor) -> Tensor:
        x = self.prelu(self.bn1(self.conv1(x)))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.features(self.fc(self.dropout(self.bn2(x).flatten(1))))


class AdaFaceResNet(IResNet):
    """The layout of AdaFace and CVLface: the first shortcut only subsamples, and the last norm has no parameters.

    The embedding is not normalised, since AdaFace sums those of an image and its mirror image in that form.
    """

    projects_first_shortcut = False

    def __init__(self, depth: int, size: int, options: IResNetOptions) -> None:
        super().__init__(depth, size, options)
        self.features = nn.BatchNorm1d(options.embedding, affine=False)

    def adapt(self, weights: Weights) -> Weights:
        names = {f"input_layer.{i}": name for i, name in enumerate(("conv1", "bn1", "prelu"))}
        names |= {"output_layer.0": "bn2", "output_layer.3": "fc", "output_layer.4": "features"}
        blocks = (name for name, module in self.named_modules() if isinstance(module, Block))
        for number, block in enumerate(blocks):
            for i, name in enumerate(("bn1", "conv1", "bn2", "prelu", "conv2", "bn3")):
                names[f"body.{number}.res_layer.{i}"] = f"{block}.{name}"
            for i in range(2):
                names[f"body.{number}.shortcut_layer.{i}"] = f"{block}.downsample.{i}"
        return {re.sub(r".+(?=\.)", lambda m: names.get(m[0], m[0]), key): value for key, value in weights.items()}


def _stage(inputs: int, outputs: int, blocks: int, *, project: bool = True) -> nn.Sequential:
    first = Block(inputs, outputs, 2, project=project)
    return nn.Sequential(first, *(Block(outputs, outputs, 1, project=False) for _ in range(blocks - 1)))
