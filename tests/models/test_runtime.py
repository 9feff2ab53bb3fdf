import copy
from functools import partial
from operator import attrgetter

import pytest
import torch
from torch import nn

from faceaudit.errors import UserError
from faceaudit.models.base import FaceModel, probe_images
from faceaudit.models.catalogue import GENDERS, resolve
from faceaudit.models.inference import runtime, tuning
from faceaudit.models.inference.arrays import as_batch
from faceaudit.models.inference.folding import fold_batch_norm
from faceaudit.models.inference.runtime import choose_device, half_precision, means_cpu, prepare
from faceaudit.models.inference.winograd import WinogradConv2d
from faceaudit.models.load import build_classifier, load_model
from faceaudit.models.spec import Preprocessing
from tests import checkpoints
from tests.checkpoints import IRESNET_OPTIONS, VIT_FACE_OPTIONS

CPU = torch.device("cpu")
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
CROPS = as_batch(torch.randint(256, (70, 32, 32, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(1)))


def error(rows, expected):
    return ((rows.cpu() - expected).norm(dim=1) / expected.norm(dim=1)).max()


def wrapped(*layers):
    return FaceModel(nn.Sequential(*layers), Preprocessing(color="rgb", mean=127.5, std=127.5, size=32)).eval()


def resnet(folder, options=IRESNET_OPTIONS):
    path = checkpoints.write_adaface(folder / "a.ckpt", 32, options)
    return load_model(resolve("adaface_r50_casia", weights=str(path), options=options, size=32))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("precision", "budget"), [("float32", 1e-5), ("float16", 5e-3), ("bfloat16", 4e-2)])
@pytest.mark.parametrize("kind", ["resnet", "vit"])
def test_prepared_equals_plain_and_leaves_the_model_alone(tmp_path, kind, precision, budget, device):
    torch.manual_seed(0)
    vit = resolve("vit_face", options=VIT_FACE_OPTIONS, size=32)
    model = resnet(tmp_path) if kind == "resnet" else build_classifier(vit, "abcdefgh", frozen=False)
    crops = CROPS if precision == "float32" else CROPS[:3]
    expected, before = model(crops), copy.deepcopy(model.train().state_dict())
    run = prepare(model, torch.device(device), precision)
    rows = run(crops.to(device))
    assert (rows.dtype, rows.device.type, rows.requires_grad) == (torch.float32, device, False)
    assert (0 if precision == "float32" else 1e-5) <= error(rows, expected) < budget
    assert error(run(crops[2:3].float().contiguous().to(device)), expected[2:3]) < budget
    assert run(crops[:0].to(device)).shape == (0, expected.shape[1])
    assert all(module.training for module in model.modules())
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize("size", [3, 5])
@pytest.mark.parametrize("shape", [(1, 1), (3, 3), (6, 6), (7, 7), (14, 14), (27, 27), (9, 31), (6, 57)])
def test_winograd_and_its_gradients_equal_the_direct_convolution(shape, size):
    conv, x = nn.Conv2d(6, 5, size, padding=size // 2), torch.randn(3, 6, *shape, requires_grad=True)
    with torch.inference_mode():
        WinogradConv2d(conv)(x)
    found, expected, weights = WinogradConv2d(conv)(x), conv(x), torch.randn(3, 5, *shape)
    assert error(found.flatten(1), expected.flatten(1)) < 2e-5
    if size == 3:
        torch.testing.assert_close(found, expected, atol=5e-5, rtol=0)
    for ours, direct in zip(
        *(torch.autograd.grad(out, (x, conv.weight, conv.bias), weights) for out in (found, expected)), strict=True
    ):
        assert (ours - direct).norm() < 2e-5 * direct.norm()


@pytest.mark.parametrize("capability", ["AVX2", "AVX512", "DEFAULT"])
@pytest.mark.parametrize("kind", ["iresnet", "other"])
def test_an_untimed_job_gets_winograd_only_with_avx2_and_the_same_results(tmp_path, monkeypatch, kind, capability):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: capability)
    model = resnet(tmp_path, {"width": 32, "blocks": [1, 1, 1, 1], "embedding": 16})
    if kind == "other":
        model = wrapped(nn.Conv2d(3, 96, 4, 4), nn.ReLU(), nn.BatchNorm2d(96), nn.Conv2d(96, 96, 3, padding=1))
    run, calls, forward = prepare(model, CPU, passes=100), [], WinogradConv2d.forward
    monkeypatch.setattr(WinogradConv2d, "forward", lambda self, x: calls.append(1) or forward(self, x))
    rows = run(CROPS[:11])
    assert bool(calls) == (capability == "AVX2")
    assert error(rows, model(CROPS[:11])) < 1e-5
    assert error(run(CROPS[10:11]), rows[10:]) < 1e-5


@pytest.mark.parametrize(
    ("rates", "chosen"),
    [((10, 9, 9), "Winograd"), ((10, 10.3, 9), "Winograd"), ((10, 12, 9), "channels last"), ((0, 9, 12), "plain")],
)
def test_a_long_job_takes_the_clearly_fastest_form_and_resumes_with_it(tmp_path, monkeypatch, rates, chosen):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX2")
    model, timings = resnet(tmp_path, {"width": 32, "blocks": [1, 1, 1, 1], "embedding": 16}), iter(rates)
    monkeypatch.setattr(tuning, "_images_a_second", lambda *_: next(timings))  # A second timing would raise.
    first, resumed = (prepare(model, CPU, passes=10**6, state=tmp_path / "state")(CROPS) for _ in range(2))
    assert [file.read_text() for file in (tmp_path / "state").iterdir()] == [chosen]
    assert torch.equal(first, resumed)
    assert torch.equal(first, prepare(model, CPU, passes=100)(CROPS)) == (chosen == "Winograd")
    assert error(first, model(CROPS)) < 1e-5


def test_only_batch_norms_that_follow_a_layer_are_folded(tmp_path):
    folded = fold_batch_norm(resnet(tmp_path), probe_images(32))
    left = {name for name, module in folded.network.named_modules() if isinstance(module, nn.BatchNorm2d)}
    assert left == {"layer1.0.bn1", "layer2.0.bn1", "layer2.1.bn1", "layer3.0.bn1", "layer4.0.bn1", "bn2"}


class Awkward(nn.Module):
    """Uses a convolution's output twice, and flattens with `view`."""

    def __init__(self):
        super().__init__()
        self.stem, self.conv, self.norm = nn.Conv2d(3, 96, 8, 8), nn.Conv2d(96, 96, 3, padding=1), nn.BatchNorm2d(96)
        self.norm.running_var.fill_(9)

    def forward(self, x):
        x = self.conv(self.stem(x))
        return (self.norm(x) + x).view(len(x), -1)


def test_a_network_that_no_fast_form_suits_still_runs(monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX2")
    model = wrapped(Awkward())
    assert error(prepare(model, CPU, passes=10_000)(CROPS), model(CROPS.contiguous())) < 1e-6


def test_a_wrong_size_is_a_short_error():
    with pytest.raises(UserError, match="fails on images of 32 px"):
        prepare(wrapped(nn.Flatten(), nn.Linear(3 * 64 * 64, 2)), CPU)


def test_running_out_of_memory_lowers_the_batch_size():
    room = [5]

    class Hungry(nn.Flatten):
        def forward(self, x):
            if len(x) > room[0]:
                raise torch.OutOfMemoryError
            return super().forward(x)

    run = prepare(wrapped(Hungry()), CPU)
    assert torch.equal(run(CROPS), (CROPS.flatten(1) - 127.5) / 127.5)
    room[0] = 0
    with pytest.raises(UserError, match="too little free memory"):
        run(CROPS)


@pytest.mark.parametrize("chosen", ["cudnn.conv", "cudnn.rnn", "cuda.matmul", "mkldnn.matmul"])
def test_tf32_is_off_during_a_pass_and_restored_after_whatever_the_user_has_set(request, chosen):
    seen = set()

    def precisions():
        return torch.backends.cudnn.conv.fp32_precision, torch.backends.cuda.matmul.fp32_precision

    class Watching(nn.Flatten):
        def forward(self, x):
            seen.add(precisions())
            return super().forward(x)

    kind = attrgetter(chosen)(torch.backends)
    request.addfinalizer(partial(setattr, kind, "fp32_precision", kind.fp32_precision))
    kind.fp32_precision = "ieee" if "cudnn" in chosen else "tf32"
    before = precisions()
    prepare(wrapped(Watching()), CPU)(CROPS)
    assert (seen, precisions()) == ({("ieee", "ieee")}, before)


@pytest.mark.gpu
def test_the_compiled_model_equals_the_plain_one(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(tuning, "_FLOPS_TO_COMPILE", 0)
    model, device = resnet(tmp_path), choose_device("cuda")
    run = prepare(model, device, half_precision(device), passes=1)
    for count in (70, 33, 2):
        assert error(run(CROPS[:count].to(device)), model(CROPS[:count])) < 5e-3
    assert "uncompiled" not in caplog.text


@pytest.mark.parametrize("device", DEVICES)
def test_instructblip_runs_in_half_precision(tmp_path, device):
    spec = resolve("instructblip", weights=str(checkpoints.write_tiny_instructblip(tmp_path)), size=32)
    model = build_classifier(spec, GENDERS, frozen=True).encoder
    assert error(prepare(model, torch.device(device), "float16")(CROPS[:3].to(device)), model(CROPS[:3])) < 1e-2


@pytest.fixture
def gpus(monkeypatch):
    for name in ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_GPUS_ON_NODE"):
        monkeypatch.delenv(name, raising=False)

    def pretend(count, card=(9, 0)):
        monkeypatch.setattr(torch.version, "cuda", "13.0")
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80", "sm_86", "sm_90", "sm_120"])
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: card)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "The card")
        monkeypatch.setattr(torch.cuda, "is_available", lambda: count > 0)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: count)

    return pretend


@pytest.mark.parametrize(
    ("count", "name", "expected"),
    [(0, "auto", "cpu"), (2, "auto", "cuda:0"), (2, "cuda:1", "cuda:1"), (2, "cpu", "cpu")],
)
def test_the_device_is_chosen(gpus, count, name, expected):
    gpus(count)
    assert choose_device(name) == torch.device(expected)


@pytest.mark.parametrize(
    ("count", "name", "message"), [(0, "cuda", "finds no CUDA"), (2, "cuda:2", "finds 2 CUDA"), (1, "gpu", "unknown")]
)
def test_an_absent_device_is_an_error(gpus, count, name, message):
    gpus(count)
    with pytest.raises(UserError, match=message):
        choose_device(name)


@pytest.mark.parametrize(("variable", "value"), [("SLURM_JOB_GPUS", "0"), ("SLURM_GPUS_ON_NODE", "1")])
def test_a_job_that_was_given_a_gpu_never_carries_on_without(gpus, monkeypatch, variable, value):
    gpus(0)
    monkeypatch.setenv(variable, value)
    for choose in (choose_device, means_cpu):
        with pytest.raises(UserError, match="Slurm gave this job a GPU"):
            choose("auto")
    assert choose_device("cpu") == CPU


@pytest.mark.parametrize("sign", ["version", "dxg"])
def test_torch_is_asked_for_a_gpu_only_where_there_may_be_one(gpus, monkeypatch, tmp_path, sign):
    gpus(1)
    monkeypatch.setattr(runtime, "_DRIVER", tmp_path / "version")
    monkeypatch.setattr(runtime, "_DEVICE_FILES", [tmp_path / "dxg"])
    assert (means_cpu("auto"), means_cpu("cuda")) == (True, False)
    (tmp_path / sign).touch()
    assert (means_cpu("auto"), means_cpu("cpu")) == (False, True)


def test_a_card_that_torch_has_no_code_for_is_refused_with_the_build_that_has(gpus):
    gpus(1, (8, 9))
    assert choose_device("auto").type == "cuda"
    gpus(1, (7, 0))
    with pytest.raises(UserError, match=r"The card is sm_70.*CUDA 13\.0.*sm_75.*cu126"):
        choose_device("auto")
    gpus(1, (13, 0))
    with pytest.raises(UserError, match="a later CUDA"):
        choose_device("auto")


def test_an_old_driver_is_named_and_never_passed_over_in_silence(gpus, monkeypatch, tmp_path, caplog):
    gpus(0)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(runtime, "_DRIVER", tmp_path / "version")
    assert (choose_device("auto"), caplog.text) == (CPU, "")
    (tmp_path / "version").write_text("NVRM version: NVIDIA UNIX x86_64 Kernel Module  535.104.05  Sat Aug 19 2023")
    assert choose_device("auto") == CPU
    assert "runs on the CPU" in caplog.text
    with pytest.raises(UserError, match=r"CUDA 13\.0, which needs driver 580, and the driver is 535\.104\.05.*cu126"):
        choose_device("cuda")


@pytest.mark.parametrize(("native", "expected"), [(False, None), (True, "bfloat16")])
def test_a_cpu_uses_16_bits_only_where_they_are_native(monkeypatch, native, expected):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: native)
    monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: False)
    assert half_precision(CPU) == expected
