"""SFace's ONNX file from `$FACEAUDIT_TEST_DATA`, or else one of its shape, a MobileNet, with random weights."""

import os
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import nn

from faceaudit.models.base import probe_images

# The channels and the stride of each separable convolution.
BLOCKS = [(64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), *[(512, 1)] * 5, (1024, 2), (1024, 1)]


@contextmanager
def sface_file() -> Iterator[Path]:
    real = Path(os.environ.get("FACEAUDIT_TEST_DATA", ""), "models", "sface.onnx")
    with tempfile.TemporaryDirectory() as folder:
        yield real if real.exists() else write_stand_in(Path(folder, "random.onnx"))


def name_of(path: Path) -> str:
    return "SFace" if path.stem == "sface" else "SFace with random weights"


@torch.no_grad()
def write_stand_in(path: Path) -> Path:
    def unit(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> list[nn.Module]:
        conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
        # With flatter slopes, so deep a random network would magnify rounding errors.
        return [conv, nn.BatchNorm2d(outputs, momentum=1), nn.PReLU(outputs, 0.75)]

    torch.manual_seed(0)
    layers, width = unit(3, 32, 3), 32
    for channels, stride in BLOCKS:
        layers += unit(width, width, 3, stride, groups=width) + unit(width, channels, 1)
        width = channels
    network = nn.Sequential(*layers, nn.Flatten(), nn.Linear(width * 7 * 7, 128))
    network(probe_images(112, 8))
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(network.eval(), probe_images(112, 1), path, input_names=["data"], dynamo=False)
    return path
