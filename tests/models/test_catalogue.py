import subprocess
import sys

import pytest

from faceaudit.data.fetch.sources import SOURCES
from faceaudit.errors import UserError
from faceaudit.models.catalogue import ARCHITECTURES, CATALOGUE, known_classes, resolve

GIVEN = {"color": "rgb", "mean": 127.5, "std": [1, 2, 3]}


@pytest.mark.parametrize(
    ("source", "architecture", "weights"),
    [
        ("sface", "onnx", None),
        ("my models/a:b.ONNX", "onnx", "my models/a:b.ONNX"),
        ("iresnet34", "iresnet34", None),
        ("ir50:runs/12:30/model.ckpt", "ir50", "runs/12:30/model.ckpt"),
        ("ir50:model.safetensors", "ir50", "model.safetensors"),
        ("timm:resnet18.a1_in1k", "timm:resnet18.a1_in1k", None),
        ("timm:resnet18:tuned.pt", "timm:resnet18", "tuned.pt"),
        ("timm:hf-hub:timm/resnet18.a1_in1k", "timm:hf-hub:timm/resnet18.a1_in1k", None),
        ("net.pt2", "exported", "net.pt2"),
        ("lab.nets:build", "lab.nets:build", None),
        ("nets:build:w.safetensors", "nets:build", "w.safetensors"),
    ],
)
def test_every_way_to_name_a_model(source, architecture, weights):
    spec = resolve(source, **GIVEN, size=None)
    assert (spec.architecture, spec.weights) == (architecture, weights)
    assert (spec.preprocessing.mean, spec.preprocessing.std) == ((127.5,) * 3, (1, 2, 3))


@pytest.mark.parametrize("source", ["a.onnx", "iresnet50:a.pth", "vit_face:a.pth", "a.pt2", "nets:build"])
def test_preprocessing_is_never_guessed(source):
    with pytest.raises(UserError, match=r"needs --mean, --std .*faceaudit check-model"):
        resolve(source, color="rgb", mean=None)


def test_published_models_carry_their_authors_preprocessing():
    assert resolve("adaface_r50_casia", weights="a.ckpt").preprocessing.color == "bgr"
    vit, blip = resolve("vit_face").preprocessing, resolve("instructblip").preprocessing
    assert (vit.mean, vit.std, vit.crop) == ((0, 0, 0), (1, 1, 1), "arcface")
    assert (blip.size, blip.resize, blip.crop) == (224, "bicubic", "loose")
    assert known_classes(resolve("fairface_resnet34")) == ("female", "male")
    assert known_classes(resolve("sface")) is None
    assert set(CATALOGUE) <= set(SOURCES)
    assert {entry.architecture for entry in CATALOGUE.values()} <= {*ARCHITECTURES, "onnx"}


@pytest.mark.parametrize(
    ("source", "arguments", "message"),
    [
        ("sfase", {}, "did you mean 'sface'"),
        ("iresnet43:a.pth", {}, "did you mean 'iresnet"),
        ("backbone.pth", {}, "ARCHITECTURE:CHECKPOINT"),
        ("gone.safetensors", {}, "gone.safetensors does not exist"),
        ("iresnet18", {"size": 100}, "multiple of 16"),
        ("iresnet18", {"size": "112x96"}, "takes square images"),
        ("sface", {"size": "112,96"}, "no size"),
        ("lbfc", {"size": 48}, "at least 64"),
        ("lbfc", {"options": {"residul": True}}, "did you mean 'residual'"),
        ("lbfc", {"options": {"alpha": 0.3}}, "needs residual"),
        ("vit_face", {"options": {"pool": "max"}}, "pool: "),
        ("sface", {"options": {"width": 8}}, "takes no options"),
        ("sface", {"std": 0}, "std: .*greater than 0"),
        ("sface", {"mean": [1, 2]}, "one value or three"),
        ("ir50:a.ckpt", {"weights": "b.ckpt"}, "already names its weights"),
    ],
)
def test_mistakes_are_named(source, arguments, message):
    with pytest.raises(UserError, match=message):
        resolve(source, **arguments)


def test_planning_imports_nothing_heavy():
    code = (
        "import sys; from faceaudit.models.catalogue import resolve; resolve('lbfc');"
        "print({'torch', 'numpy', 'onnx', 'timm'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
