import itertools

import pytest
import torch
from torch import nn
from torch.nn import functional

from faceaudit.models.architectures.lbfc import LocalResponseNorm, Stage
from faceaudit.models.base import probe_images
from faceaudit.models.catalogue import GENDERS, resolve
from faceaudit.models.load import build_classifier, load_model
from faceaudit.models.options import LeviHassnerOptions
from tests.checkpoints import FAIRFACE_OPTIONS, IRESNET_OPTIONS, VIT_FACE_OPTIONS

SIX_CNNS = [
    {"extra": extra, **wiring}
    for extra, wiring in itertools.product((False, True), ({}, {"residual": True}, {"residual": True, "alpha": 0.3}))
]


def parameters(model):
    return sum(weight.numel() for weight in model.parameters())


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("iresnet18", 24_025_600),
        ("iresnet34", 34_139_328),
        ("iresnet50", 43_590_848),
        ("iresnet100", 65_156_160),
        ("ir50", 43_585_600),
        ("vit_face", 63_341_056),
    ],
)
def test_sizes_equal_the_authors(name, count):
    with torch.device("meta"):
        assert parameters(load_model(resolve(name))) == count


def test_the_base_cnn_equals_its_plain_definition():
    classifier = build_classifier(resolve("lbfc"), GENDERS, frozen=False)
    assert parameters(classifier) == 8_856_066
    plain = nn.Sequential(
        *(nn.Conv2d(3, 96, 7, 4), nn.ReLU(), nn.MaxPool2d(3, 2), nn.LocalResponseNorm(5)),
        *(nn.Conv2d(96, 256, 5, padding=2), nn.ReLU(), nn.MaxPool2d(3, 2), nn.LocalResponseNorm(5)),
        *(nn.Conv2d(256, 384, 3, padding=1), nn.ReLU(), nn.MaxPool2d(3, 2), nn.Flatten()),
        *(nn.Linear(13_824, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 2)),
    )
    plain.load_state_dict(dict(zip(plain.state_dict(), classifier.state_dict().values(), strict=True)))
    pixels = probe_images(227)
    torch.testing.assert_close(classifier(pixels), plain((pixels - 127.5) / 64))


def test_local_response_norm_equals_torchs_with_its_gradient():
    x = (100 * torch.randn(2, 13, 5, 5)).requires_grad_()
    ours, theirs = LocalResponseNorm(13)(x), nn.LocalResponseNorm(5)(x)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in (ours, theirs)))


@pytest.mark.parametrize(("alpha", "weights"), [(None, (1, 1)), (0.3, (0.3, 0.7))])
def test_residuals_are_weighed_as_in_the_paper(alpha, weights):
    conv, x = nn.Conv2d(4, 4, 3, padding=1), torch.randn(2, 4, 6, 6)
    stage = Stage(conv, LeviHassnerOptions(residual=True, alpha=alpha), pool=False, normalise=False)
    torch.testing.assert_close(stage(x), weights[0] * x + weights[1] * conv(x).relu())


def test_a_projected_residual_reads_the_centre_of_the_receptive_field():
    stage = Stage(nn.Conv2d(1, 1, 7, 4), LeviHassnerOptions(residual=True, alpha=1), pool=True, normalise=False)
    nn.init.ones_(stage.shortcut.weight)
    columns = torch.arange(64.0).expand(1, 1, 64, 64)
    assert stage(columns)[0, 0, 0].tolist() == [7, 15, 23, 31, 39, 47, 55]  # Output j sees columns 8j to 8j + 14.


@pytest.mark.parametrize("options", SIX_CNNS, ids=str)
def test_each_cnn_learns_a_planted_cue_with_plain_sgd(options):
    torch.manual_seed(0)
    model = build_classifier(resolve("lbfc", size=64, options=options | {"width": 12}), GENDERS, frozen=False).train()
    optimiser = torch.optim.SGD(model.parameters(), lr=9e-3, momentum=0.9)

    def batch(count):
        labels, pixels = torch.randint(2, (count,)), 64 + 128 * torch.rand(count, 3, 64, 64)
        pixels[:, :, 20:36, 16:48] += (80 * labels - 40).view(-1, 1, 1, 1)
        return pixels, labels

    for _ in range(40):
        pixels, labels = batch(16)
        optimiser.zero_grad()
        functional.cross_entropy(model(pixels), labels).backward()
        optimiser.step()
    pixels, labels = batch(100)
    assert (model.eval()(pixels).argmax(1) == labels).float().mean() > 0.9


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize(
    ("name", "options", "layers"),
    [
        ("iresnet18", IRESNET_OPTIONS, 1),
        ("ir18", IRESNET_OPTIONS, 1),
        ("lbfc", {"width": 12, "extra": True, "residual": True}, 1),
        ("vit_face", VIT_FACE_OPTIONS | {"pool": "cls+mean"}, 2),
        ("fairface_resnet34", FAIRFACE_OPTIONS, 1),
    ],
)
def test_classifiers_pass_gradients_to_the_pixels(name, options, layers, frozen):
    model = build_classifier(resolve(name, size=64, options=options), "abc", frozen=frozen).train()
    assert model.encoder.training != frozen
    assert sum(isinstance(layer, nn.Linear) for layer in [*model.neck.modules(), model.head]) == layers
    pixels = probe_images(64).requires_grad_()
    logits = model.eval()(pixels)
    logits[:, 0].sum().backward()
    assert logits.shape == (2, 3)
    assert pixels.grad.abs().sum() > 0
    assert any(weight.grad is not None for weight in model.encoder.parameters()) != frozen
    torch.testing.assert_close(model.as_face_model()(pixels), logits)
