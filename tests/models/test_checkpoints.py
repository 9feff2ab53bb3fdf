import argparse
import os
import sys
import zipfile

import pytest
import torch
from torch import nn
from torch.nn import functional

from faceaudit.errors import UserError
from faceaudit.models.base import probe_images
from faceaudit.models.catalogue import resolve
from faceaudit.models.checkpoints import read_checkpoint
from faceaudit.models.load import build_classifier, load_model
from tests import checkpoints
from tests.checkpoints import FAIRFACE_OPTIONS, IRESNET_OPTIONS, VIT_FACE_OPTIONS

PIXELS = probe_images(112)


def load(name, path, options=IRESNET_OPTIONS):
    return load_model(resolve(name, weights=str(path), options=options))


def plain_resnet(weights, x):
    """Either layout, from its tensors in their saved order."""
    groups = {}
    for key, value in weights.items():
        groups.setdefault(key.rpartition(".")[0], {})[key.rpartition(".")[2]] = value
    layers = list(groups.items())

    def step(x, stride=1):
        layer = layers.pop(0)[1]
        if "running_mean" in layer:
            statistics = layer["running_mean"], layer["running_var"]
            return functional.batch_norm(x, *statistics, layer.get("weight"), layer.get("bias"))
        weight = layer["weight"]
        if weight.ndim == 4:
            return functional.conv2d(x, weight, stride=stride, padding=weight.shape[-1] // 2)
        return functional.prelu(x, weight) if weight.ndim == 1 else x.flatten(1) @ weight.T + layer["bias"]

    x = step(step(step(x)))
    for stride in (2, 2, 1, 2, 2):
        branch = step(step(step(step(step(step(x)))), stride))
        projects = "downsample" in layers[0][0] or "shortcut" in layers[0][0]
        x = branch + (step(step(x, stride)) if projects else x[:, :, ::stride, ::stride])
    return step(step(step(x)))


@pytest.mark.parametrize(
    ("name", "write", "file"),
    [
        ("elasticface_cos_r50_casia", checkpoints.write_elasticface, "295672backbone.pth"),
        ("adaface_r50_casia", checkpoints.write_adaface, "adaface_ir50_casia.ckpt"),
        ("adaface_r50_casia", checkpoints.write_cvlface, "model.safetensors"),
    ],
)
def test_published_resnets_load_as_distributed(tmp_path, name, write, file):
    adaface = name.startswith("adaface")
    x = (PIXELS.flip(1) if adaface else PIXELS) / 127.5 - 1
    expected = plain_resnet(checkpoints.resnet_weights(adaface), x)
    torch.testing.assert_close(load(name, write(tmp_path / file))(PIXELS), expected, atol=1e-4, rtol=0)
    assert "pytorch_lightning" not in sys.modules


@pytest.mark.parametrize("pool", ["cls", "mean", "cls+mean"])
def test_vit_face_equals_its_plain_definition(tmp_path, pool):
    path = checkpoints.write_vit_face(tmp_path / "vit.pth")
    w = torch.load(path)

    def dense(x, name):
        return functional.linear(x, w[f"{name}.weight"], w.get(f"{name}.bias"))

    def norm(x, name):
        return functional.layer_norm(x, [32], w[f"{name}.weight"], w[f"{name}.bias"])

    x = dense(functional.unfold(PIXELS, 12, padding=4, stride=8).mT, "patch_to_embedding")
    x = torch.cat([w["cls_token"].repeat(2, 1, 1), x], 1) + w["pos_embedding"]
    for i in range(2):
        a, m = f"transformer.layers.{i}.0.fn", f"transformer.layers.{i}.1.fn"
        q, k, v = (part.split(8, 2) for part in dense(norm(x, f"{a}.norm"), f"{a}.fn.to_qkv").chunk(3, 2))
        heads = [(q[h] @ k[h].mT / 32**0.5).softmax(2) @ v[h] for h in range(4)]
        x = x + dense(torch.cat(heads, 2), f"{a}.fn.to_out.0")
        x = x + dense(functional.gelu(dense(norm(x, f"{m}.norm"), f"{m}.fn.net.0")), f"{m}.fn.net.3")
    pooled = {"cls": x[:, 0], "mean": x[:, 1:].mean(1)}
    expected = torch.cat([norm(pooled[part], "mlp_head.0") for part in pool.split("+")], 1)
    torch.testing.assert_close(load("vit_face", path, VIT_FACE_OPTIONS | {"pool": pool})(PIXELS), expected)


def test_fairface_gives_its_gender_outputs_and_no_others(tmp_path):
    from torchvision.models.resnet import BasicBlock, ResNet
    from torchvision.transforms.functional import normalize

    path = checkpoints.write_fairface_resnet(tmp_path / "res34.pt")
    published = ResNet(BasicBlock, [1, 1, 1, 1], num_classes=18).eval()
    published.load_state_dict(torch.load(path, weights_only=False))
    pixels = probe_images(64)
    outputs = published(normalize(pixels / 255, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)))
    spec = resolve("fairface_resnet34", weights=str(path), options=FAIRFACE_OPTIONS, size=64)
    torch.testing.assert_close(load_model(spec)(pixels), outputs[:, [8, 7]])
    torch.testing.assert_close(build_classifier(spec, ["male", "female"], frozen=False)(pixels), outputs[:, [7, 8]])


@pytest.mark.parametrize(
    "wrap",
    [
        lambda weights: {f"module.{key}": value for key, value in weights.items()},
        lambda weights: {f"_orig_mod.module.{key}": value for key, value in weights.items()},
        lambda weights: {"model": weights, "args": argparse.Namespace(lr=0.1), "epoch": 3},
        lambda weights: {f"module.backbone.{key}": value for key, value in weights.items()} | {"module.head.w": PIXELS},
        lambda weights: {"state_dict_backbone": weights, "state_dict_softmax_fc": {"weight": PIXELS}, "epoch": 3},
        lambda weights: {key: value for key, value in weights.items() if "num_batches" not in key},
    ],
)
def test_usual_ways_of_saving_give_the_same_model(tmp_path, wrap):
    torch.save(wrap(checkpoints.resnet_weights(False)), tmp_path / "a.pth")
    clean = load("elasticface_cos_r50_casia", checkpoints.write_elasticface(tmp_path / "clean.pth"))
    assert torch.equal(load("elasticface_cos_r50_casia", tmp_path / "a.pth")(PIXELS), clean(PIXELS))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda weights: weights.pop("fc.bias"), r"1 missing \(first: fc.bias\)"),
        (lambda weights: weights.update(kernel=torch.ones(1)), r"1 extra \(first: kernel\)"),
        (lambda weights: weights.update({"fc.bias": torch.ones(5)}), r"fc.bias is \(5,\), not \(32,\)"),
        (lambda weights: weights.clear(), "holds no state dict"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_an_error(tmp_path, change, message):
    weights = checkpoints.resnet_weights(False)
    change(weights)
    torch.save(weights, tmp_path / "a.pth")
    with pytest.raises(UserError, match=rf"a\.pth.*{message}"):
        load("elasticface_cos_r50_casia", tmp_path / "a.pth")


def test_a_checkpoint_with_two_copies_of_the_network_is_refused(tmp_path):
    torch.save(dict.fromkeys(("student", "teacher"), checkpoints.resnet_weights(False)), tmp_path / "a.pth")
    with pytest.raises(UserError, match=r"each of student\. and teacher\."):
        load("elasticface_cos_r50_casia", tmp_path / "a.pth")


def write_torchscript_names(path):
    """Write an archive with the members that torch.jit.save gave one, which torch no longer has."""
    with zipfile.ZipFile(path, "w") as archive:
        for name in ("data.pkl", "code/__torch__.py", "constants.pkl", "version"):
            archive.writestr(f"a/{name}", "")


@pytest.mark.parametrize("alone", [True, False])
@pytest.mark.parametrize(
    ("file", "write", "kind"),
    [
        ("a.pt", write_torchscript_names, "TorchScript.*onnx.export"),
        ("a.pth", lambda path: torch.save(nn.Linear(2, 2), path), "pickled module"),
        ("a.tflite", lambda path: path.write_bytes(b"\x1c\0\0\0TFL3" + bytes(64)), "TFLite.*tf2onnx"),
        ("a.h5", lambda path: path.write_bytes(b"\x89HDF\r\n\x1a\n" + bytes(64)), "Keras"),
        ("a.onnx", lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\n"), "git lfs pull"),
    ],
)
def test_an_intact_file_of_another_kind_is_named(tmp_path, alone, file, write, kind):
    write(path := tmp_path / file)
    with pytest.raises(UserError, match=kind):
        load_model(resolve(str(path), color="rgb", mean=0, std=1)) if alone else read_checkpoint(path)


def test_one_layout_is_not_taken_for_the_other(tmp_path):
    with pytest.raises(UserError, match="do not fit"):
        load("adaface_r50_casia", checkpoints.write_elasticface(tmp_path / "a.pth"))


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.999])
@pytest.mark.parametrize(
    ("write", "file"),
    [
        (checkpoints.write_adaface, "a.ckpt"),
        (checkpoints.write_cvlface, "a.safetensors"),
        (checkpoints.write_fairface_resnet, "a.pt"),
    ],
)
def test_a_truncated_checkpoint_is_a_short_error(tmp_path, write, file, share):
    path = write(tmp_path / file)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(UserError, match=f"{file} is .*truncated"):
        load("adaface_r50_casia", path)


@pytest.mark.parametrize("zipped", [True, False])
def test_a_pickle_that_names_code_is_refused_and_not_run(tmp_path, zipped):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    content = {"state_dict": checkpoints.resnet_weights(False), "callbacks": MakesFolder()}
    torch.save(content, tmp_path / "a.ckpt", _use_new_zipfile_serialization=zipped)
    with pytest.raises(UserError, match=r"a\.ckpt names code \(\w+\.mkdir\)"):
        load("elasticface_cos_r50_casia", tmp_path / "a.ckpt")
    assert not (tmp_path / "ran").exists()


def test_the_format_before_torch_1_6_gives_the_tensors_that_were_saved(tmp_path):
    shared = torch.randn(4, 6)
    kinds = torch.float64, torch.float16, torch.bfloat16, torch.int64, torch.int32, torch.int16, torch.int8, torch.bool
    saved = {"whole": shared, "part": shared[1:, 2::2].T, "none": torch.empty(0, 3), "one": torch.tensor(7)}
    saved |= {"learnt": nn.Parameter(torch.randn(3)), **{str(kind): (9 * shared).to(kind) for kind in kinds}}
    torch.save({"state_dict": saved, "epoch": 3}, tmp_path / "a.pt", _use_new_zipfile_serialization=False)
    torch.testing.assert_close(read_checkpoint(tmp_path / "a.pt"), saved, rtol=0, atol=0)


def test_objects_beside_the_weights_are_never_built(tmp_path):
    class SavesArray:
        def __reduce__(self):
            import numpy

            return numpy.save, (str(tmp_path / "ran.npy"), [1])

    torch.save({"state_dict": checkpoints.resnet_weights(False), "score": SavesArray()}, tmp_path / "a.ckpt")
    assert load("elasticface_cos_r50_casia", tmp_path / "a.ckpt")(PIXELS).shape == (2, 32)
    assert not (tmp_path / "ran.npy").exists()


def test_a_whole_pickled_module_is_refused_with_the_cure(tmp_path):
    torch.save(nn.Linear(2, 2), tmp_path / "a.pt")
    with pytest.raises(UserError, match=r"whole pickled module.*state_dict\(\)"):
        load("elasticface_cos_r50_casia", tmp_path / "a.pt")
