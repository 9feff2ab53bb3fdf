"""Models of transformers, timm, torchvision and torch.export, each against its library's own result."""

import subprocess
import sys
from importlib import import_module

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from faceaudit.data.images.resizing import resample
from faceaudit.errors import UserError
from faceaudit.models import catalogue
from faceaudit.models.base import FaceModel, probe_images
from faceaudit.models.catalogue import known_classes, resolve
from faceaudit.models.given import load_given
from faceaudit.models.inference.arrays import as_batch
from faceaudit.models.inference.runtime import prepare
from faceaudit.models.libraries.transforms import preprocessing_of
from faceaudit.models.spec import Preprocessing
from faceaudit.telemetry import switch_off_telemetry

switch_off_telemetry()

CPU = torch.device("cpu")
PHOTO = np.asarray(Image.fromarray(np.random.default_rng(0).integers(0, 256, (60, 60, 3), "u1")).resize((300, 300)))
VIT = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16, "image_size": 32}


def crop_for(preprocessing):
    return resample(PHOTO, preprocessing.size, preprocessing.resize)


def outputs(spec, **how):
    return prepare(load_given(spec, **how), CPU)(as_batch(torch.tensor(crop_for(spec.preprocessing))[None]))


@pytest.fixture
def in_process(monkeypatch):
    """Ask the libraries without starting another Python."""

    def carried_by(architecture, weights, options):
        library, _, name = architecture.partition(":")
        return import_module(f"faceaudit.models.libraries.from_{library}").carried(name or weights, "")

    monkeypatch.setattr(catalogue, "carried_by", carried_by)


@pytest.fixture(scope="module")
def vit(tmp_path_factory):
    from transformers import ConvNextImageProcessor, ViTConfig, ViTForImageClassification

    folder = tmp_path_factory.mktemp("vit")
    model = ViTForImageClassification(ViTConfig(**VIT, id2label={0: "Male", 1: "Female"}, initializer_range=0.3)).eval()
    processor = ConvNextImageProcessor(
        size={"shortest_edge": 32}, image_mean=[0.4, 0.5, 0.6], image_std=[0.2, 0.3, 0.4]
    )
    model.save_pretrained(folder), processor.save_pretrained(folder)
    return folder, model, processor


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("ViT", {"size": {"height": 56, "width": 48}}),
        ("ConvNext", {"size": {"shortest_edge": 56}}),
        ("MobileViT", {"size": {"shortest_edge": 45}, "crop_size": {"height": 32, "width": 32}}),
        ("EfficientNet", {"size": {"height": 40, "width": 40}, "rescale_offset": True, "resample": 3}),
    ],
)
def test_a_processor_is_reproduced(name, settings):
    processor = getattr(import_module("transformers"), f"{name}ImageProcessor")(**settings)

    def transform(image):
        return processor(image, return_tensors="pt")["pixel_values"][0]

    found = Preprocessing(**preprocessing_of(transform))
    ours = FaceModel(nn.Identity(), found).normalise(as_batch(torch.tensor(crop_for(found))[None]))[0]
    torch.testing.assert_close(ours, transform(Image.fromarray(crop_for(found))), atol=1e-3, rtol=0)
    if name != "ViT":  # From a larger photo, their resampler and Pillow's may round differently.
        assert (ours - transform(Image.fromarray(PHOTO))).abs().max() * min(found.std) < 2.5


@torch.no_grad()
def test_a_transformers_classifier_and_its_backbone(vit, in_process, tmp_path):
    folder, model, processor = vit
    spec = resolve(f"transformers:{folder}")
    inputs = processor(Image.fromarray(crop_for(spec.preprocessing)), return_tensors="pt")
    assert known_classes(spec) == ("Male", "Female")
    torch.testing.assert_close(outputs(spec, head=True), model(**inputs).logits, atol=1e-4, rtol=0)
    token = model.vit(**inputs).last_hidden_state[:, 0]
    torch.testing.assert_close(outputs(spec), token, atol=1e-4, rtol=0)

    model.vit.save_pretrained(tmp_path)  # It has no pooler, which transformers would fill with random weights.
    with pytest.raises(UserError, match="needs --color, --mean, --std"):
        resolve(str(tmp_path))
    processor.save_pretrained(tmp_path)
    torch.testing.assert_close(outputs(resolve(str(tmp_path))), token, atol=1e-4, rtol=0)
    with pytest.raises(UserError, match="is a backbone"):
        outputs(resolve(str(tmp_path)), head=True)


def test_planning_learns_what_a_model_carries_without_importing_torch(vit, tmp_path, monkeypatch):
    monkeypatch.setenv("FACEAUDIT_CACHE", str(tmp_path))
    code = (
        "import sys; from faceaudit.models.catalogue import *; spec = resolve(sys.argv[1]);"
        "print(spec.preprocessing.mean, spec.preprocessing.store, *known_classes(spec), 'torch' in sys.modules)"
    )
    expected = "(102.0, 127.5, 153.0) loose_36_bicubic Male Female False\n"
    assert subprocess.check_output([sys.executable, "-c", code, vit[0]], text=True) == expected
    cached = f"import sys; sys.executable = None; {code}"
    assert subprocess.check_output([sys.executable, "-c", cached, vit[0]], text=True) == expected


@torch.no_grad()
@pytest.mark.parametrize("library", ["timm", "torchvision"])
def test_a_fine_tuned_checkpoint_gets_its_librarys_transform(tmp_path, in_process, library):
    import timm
    import torchvision

    if library == "timm":
        name, model = "test_resnet", timm.create_model("test_resnet", num_classes=3)
        transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    else:
        name, model = "shufflenet_v2_x0_5", torchvision.models.shufflenet_v2_x0_5(num_classes=3)
        transform = torchvision.models.ShuffleNet_V2_X0_5_Weights.DEFAULT.transforms()
    for _ in range(20):  # Until batch norm has its statistics, the output hardly depends on the image.
        model(torch.randn(2, 3, 64, 64))
    torch.save(model.eval().state_dict(), tmp_path / "a.pt")
    spec, x = resolve(f"{library}:{name}:{tmp_path / 'a.pt'}"), transform(Image.fromarray(PHOTO))[None]
    torch.testing.assert_close(outputs(spec, head=True), model(x), atol=1e-4, rtol=1e-3)
    model.fc = nn.Identity()
    torch.testing.assert_close(outputs(spec), model(x), atol=1e-4, rtol=1e-3)


@torch.no_grad()
@pytest.mark.parametrize("batch", [None, {0: torch.export.Dim("batch", max=4)}], ids=["fixed", "limited"])
def test_an_exported_program_takes_any_number_of_faces(tmp_path, batch):
    model = nn.Sequential(nn.Conv2d(3, 2, 3), nn.BatchNorm2d(2), nn.Flatten(), nn.Linear(16, 5))
    pixels, file = probe_images((6, 4), 7), tmp_path / "a.pt2"
    spec = resolve(str(file), color="rgb", mean=0, std=1, size="6x4")
    torch.export.save(torch.export.export(model, (pixels[:3],)), file)
    with pytest.raises(UserError, match="training mode"):
        load_given(spec)
    torch.export.save(torch.export.export(model.eval(), (pixels[:3],), dynamic_shapes=batch and (batch,)), file)
    loaded = load_given(spec)
    assert loaded.network.size == (6, 4)
    for count in (1, 7):
        torch.testing.assert_close(prepare(loaded, CPU)(pixels[:count]), model(pixels[:count]))
    file.write_bytes(file.read_bytes()[:2000])
    with pytest.raises(UserError, match="truncated"):
        load_given(spec)
