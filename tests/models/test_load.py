import json
import sys

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from faceaudit.errors import UserError
from faceaudit.models.base import probe_images
from faceaudit.models.catalogue import GENDERS, known_classes, resolve
from faceaudit.models.description import read_description
from faceaudit.models.load import build_classifier, load_model, load_trained, save_model
from faceaudit.telemetry import switch_off_telemetry
from tests import checkpoints
from tests.checkpoints import FAIRFACE_OPTIONS, IRESNET_OPTIONS, VIT_FACE_OPTIONS

PIXELS = probe_images(64)
RAW = {"color": "rgb", "mean": 0, "std": 1, "size": 64}


@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("ir18", IRESNET_OPTIONS),
        ("lbfc", {"width": 12, "residual": True, "alpha": 0.3}),
        ("vit_face", VIT_FACE_OPTIONS),
        ("fairface_resnet34", FAIRFACE_OPTIONS),
        ("timm:test_resnet", {"pretrained": False}),
    ],
)
def test_a_trained_classifier_comes_back_and_can_be_audited(tmp_path, name, options, frozen):
    spec, path = (
        resolve(name, options=options, color="bgr", mean=[1, 2, 3], std=99, size=64),
        tmp_path / "m.safetensors",
    )
    model = build_classifier(spec, ["male", "female"], frozen=frozen).to(memory_format=torch.channels_last)
    save_model(model, spec, path, {"seed": "7"})
    loaded = load_trained(path)
    assert (loaded.classes, loaded.frozen, loaded.training) == (("male", "female"), frozen, False)
    torch.testing.assert_close(loaded(PIXELS), model(PIXELS))
    assert read_description(path).metadata == {"seed": "7"}

    audited = resolve(str(path))
    assert audited == resolve(f"{name}:{path}")
    assert (audited.preprocessing, known_classes(audited)) == (spec.preprocessing, ("male", "female"))
    torch.testing.assert_close(load_model(audited)(PIXELS), model(PIXELS))


def test_a_trained_verifier_comes_back_and_can_be_built_upon(tmp_path):
    spec, path = resolve("iresnet18", options=IRESNET_OPTIONS, size=64), tmp_path / "m.safetensors"
    model = load_model(spec)
    for file in (path, tmp_path / "again.safetensors"):
        save_model(model, spec, file, {"a": "1", "b": "2", "c": "3"})
    assert path.read_bytes() == (tmp_path / "again.safetensors").read_bytes()
    assert torch.equal(load_trained(path)(PIXELS), model(PIXELS))

    classifier = build_classifier(resolve(str(path)), GENDERS, frozen=False)
    assert torch.equal(classifier.encoder(PIXELS), model(PIXELS))
    save_model(classifier, resolve(str(path)), tmp_path / "c.safetensors", {})
    assert torch.equal(load_trained(tmp_path / "c.safetensors")(PIXELS), classifier(PIXELS))

    with pytest.raises(UserError, match="trained at 64 px"):
        load_model(resolve(str(path), size=112))
    with pytest.raises(UserError, match="holds a trained iresnet18"):
        resolve(f"lbfc:{path}")


def test_a_frozen_encoder_is_not_stored_and_can_be_shared(tmp_path):
    weights, path = checkpoints.write_vit_face(tmp_path / "vit.pth", 64), tmp_path / "m.safetensors"
    spec = resolve("vit_face", weights=str(weights), options=VIT_FACE_OPTIONS, size=64)
    model = build_classifier(spec, GENDERS, frozen=True)
    save_model(model, spec, path, {})
    assert set(load_file(path)) == {"neck.0.weight", "neck.0.bias", "head.weight", "head.bias"}
    assert torch.equal(load_trained(path)(PIXELS), model(PIXELS))
    weights.unlink()
    assert load_trained(path, model.encoder).encoder is model.encoder
    with pytest.raises(UserError, match=r"vit\.pth does not exist"):
        load_trained(path)


def test_other_safetensors_files_are_named_as_such(tmp_path):
    path = checkpoints.write_cvlface(tmp_path / "m.safetensors")
    with pytest.raises(UserError, match="not written by faceaudit"):
        resolve(str(path))
    save_file({}, path, {"faceaudit": json.dumps({"format": 99})})
    with pytest.raises(UserError, match="format 99"):
        load_trained(path)


@pytest.fixture
def own_module(tmp_path, monkeypatch):
    (tmp_path / "own_nets.py").write_text(
        "from torch import nn\n"
        "class Net(nn.Conv2d):\n"
        "    def forward(self, x):\n"
        "        return super().forward(x), 'norm'\n"
        "def build(outputs=4):\n"
        "    return Net(3, outputs, 64)\n"
        "def nothing():\n"
        "    return None\n"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield
    sys.modules.pop("own_nets", None)


def test_a_function_in_the_current_folder(own_module):
    plain = torch.nn.Conv2d(3, 5, 64)
    torch.save(plain.state_dict(), "own.pt")
    model = load_model(resolve("own_nets:build:own.pt", options={"outputs": 5}, **RAW))
    torch.testing.assert_close(model(PIXELS), plain(PIXELS)[:, :, 0, 0])


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("absent_nets:build", {}, "no module 'absent_nets'"),
        ("own_nets:make", {}, "no function 'make'"),
        ("own_nets:nothing", {}, "returned a NoneType"),
        ("own_nets:build", {"depth": 3}, "depth"),
        ("timm:resnet_of_no_depth", {}, "could not make resnet_of_no_depth"),
    ],
)
def test_a_wrong_name_is_a_short_error(own_module, source, options, message):
    with pytest.raises(UserError, match=message):
        load_model(resolve(source, options=options, **RAW))


@pytest.mark.parametrize("name", ["test_resnet", "test_vit"])
def test_a_timm_checkpoint_as_a_backbone_or_with_its_head(tmp_path, name):
    switch_off_telemetry()
    import timm

    theirs = timm.create_model(name, num_classes=2, **({"img_size": 64} if "vit" in name else {})).eval()
    torch.save(theirs.state_dict(), tmp_path / "a.pt")
    source = f"timm:{name}:{tmp_path / 'a.pt'}"
    features = theirs.forward_head(theirs.forward_features(PIXELS), pre_logits=True)
    torch.testing.assert_close(load_model(resolve(source, **RAW))(PIXELS), features)
    torch.testing.assert_close(load_model(resolve(source, options={"num_classes": 2}, **RAW))(PIXELS), theirs(PIXELS))


@pytest.fixture(scope="module")
def instructblip(tmp_path_factory):
    """A folder without the shards of the language model, and the full model as it was before they went."""
    folder = checkpoints.write_tiny_instructblip(tmp_path_factory.mktemp("instructblip"))
    from transformers import InstructBlipForConditionalGeneration

    full = InstructBlipForConditionalGeneration.from_pretrained(folder).eval()
    removed = 0
    for shard in folder.glob("*.safetensors"):
        with safe_open(shard, "pt") as file:
            if all(key.startswith("language_") for key in file.offset_keys()):
                shard.unlink()
                removed += 1
    assert removed
    return folder, full


@pytest.mark.parametrize("size", [32, 48])
def test_instructblip_equals_the_full_models_q_former(instructblip, size):
    folder, full = instructblip
    pixels = probe_images(size).requires_grad_()
    mean, std = torch.tensor([[0.48145466, 0.4578275, 0.40821073], [0.26862954, 0.26130258, 0.27577711]])
    output = full(
        pixel_values=(pixels / 255 - mean.view(3, 1, 1)) / std.view(3, 1, 1),
        qformer_input_ids=torch.tensor([[2, 5, 6, 7, 8, 9, 10, 11, 12, 3]] * 2),  # The prompt, in [CLS] and [SEP].
        input_ids=torch.tensor([[1023] * 4 + [1]] * 2),
        interpolate_pos_encoding=size != 32,
    )
    expected = output.qformer_outputs.last_hidden_state[:, :4].mean(1)
    model = build_classifier(resolve("instructblip", weights=str(folder), size=size), GENDERS, frozen=True)
    torch.testing.assert_close(model.encoder(pixels), expected)
    assert (expected[0] - expected[1]).abs().max() > 0.01
    assert torch.autograd.grad(model(pixels)[:, 0].sum(), pixels)[0].abs().sum() > 0


def test_instructblip_names_what_its_folder_lacks(tmp_path):
    with pytest.raises(UserError, match=r"has no config\.json"):
        load_model(resolve("instructblip", weights=str(tmp_path)))
