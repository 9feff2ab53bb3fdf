"""The engine that runs ONNX files on a GPU. It is plain torch, so all but the device is tested on the CPU too."""

import pytest
import torch
import torchvision
from torch import nn
from torch.nn import functional as F

from faceaudit.models.base import probe_images
from faceaudit.models.catalogue import resolve
from faceaudit.models.inference.arrays import agree
from faceaudit.models.inference.runtime import prepare
from faceaudit.models.load import load_model
from faceaudit.models.onnx import interpreter
from faceaudit.models.onnx import network as onnx_network
from faceaudit.models.onnx.engines import OnnxRuntime
from faceaudit.models.onnx.graph import read_onnx, with_free_batch
from faceaudit.models.onnx.interpreter import Torch
from tests.models.test_onnx import CPU, GRAPHS, PIXELS, spec_of, write

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
pytestmark = pytest.mark.filterwarnings("ignore")  # The exporter's.


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    monkeypatch.setattr(
        onnx_network, "_candidates", lambda _, ways=onnx_network._candidates: ways(torch.device("cuda"))
    )


class Sundry(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.ZeroPad2d((0, 1, 2, 0)), nn.Conv2d(3, 6, 3, 2), nn.LeakyReLU(0.1), nn.AvgPool2d(3, 2, 1)),
            *(nn.Conv2d(6, 6, 3, padding=2, dilation=2, groups=2), nn.ReLU6(), nn.MaxPool2d(3, 2, ceil_mode=True)),
        )
        self.dense, self.prelu = nn.Linear(12, 5, bias=False), nn.PReLU(5)

    def forward(self, x):
        x = self.layers(x)
        x = torch.cat([x, x.sigmoid()], 1).permute(0, 2, 3, 1).mean((1, 2))
        return F.normalize(self.prelu(self.dense(x)))


NETWORKS = {
    "iresnet": lambda: load_model(resolve("iresnet18", size=32, options={"width": 8})),
    "adaface": lambda: load_model(resolve("ir50", size=32, options={"width": 8, "blocks": [1, 1, 1, 1]})),
    "resnet": torchvision.models.resnet18,
    "mobilenet": torchvision.models.mobilenet_v3_small,
    "sundry": Sundry,
}


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", NETWORKS)
@torch.no_grad()
def test_an_exported_network_gives_what_its_module_gives(tmp_path, monkeypatch, as_on_a_gpu, name, device):
    torch.manual_seed(0)
    network, pixels, device = NETWORKS[name]().train(), probe_images(32, 16), torch.device(device)
    inputs = pixels if name in ("iresnet", "adaface") else pixels / 64
    for _ in range(30):  # The norms get real statistics.
        network(inputs)
    torch.onnx.export(network.eval(), inputs[:1], tmp_path / "m.onnx", dynamo=False)
    model = load_model(spec_of(tmp_path / "m.onnx", 32, 0, 1 if inputs is pixels else 64))
    exact, halved = (prepare(model, device, precision) for precision in ("float32", "float16"))
    monkeypatch.delattr(OnnxRuntime, "__call__")
    assert agree(exact(pixels.to(device)).cpu(), network(inputs), 1e-4)
    assert agree(halved(pixels[:2].to(device)).cpu(), network(inputs[:2]), 0.1)


@pytest.mark.parametrize("name", GRAPHS)
def test_awkward_graphs_run_one_way_or_another(tmp_path, as_on_a_gpu, name):
    text, expected = GRAPHS[name]
    rows = prepare(load_model(spec_of(write(tmp_path, text))), CPU)(PIXELS)
    torch.testing.assert_close(rows, expected, atol=0.125 if name == "half" else 1e-4, rtol=0)


def test_a_graph_is_folded_once_for_all_precisions_and_never_runs_in_tf32(tmp_path, monkeypatch, as_on_a_gpu):
    folds, seen, fold = [], set(), interpreter.fold_constants

    def flatten(x, axis=1):
        seen.add((torch.backends.cudnn.conv.fp32_precision != "ieee", torch.is_autocast_enabled("cpu")))
        return x.flatten(axis)

    monkeypatch.setattr(interpreter, "fold_constants", lambda graph: folds.append(graph) or fold(graph))
    monkeypatch.setitem(interpreter.OPERATORS, "Flatten", flatten)
    model = load_model(spec_of(write(tmp_path, GRAPHS["free"][0])))
    halved, exact = (prepare(model, CPU, precision) for precision in ("bfloat16", "float32"))
    exact(PIXELS), model(PIXELS)
    assert seen == {(False, False)}
    halved(PIXELS)
    assert seen == {(False, False), (False, True)}
    assert len(folds) == 1


@pytest.mark.parametrize(
    ("file", "size"), [("sface.onnx", 112), ("face_recognition_sface_2021dec_int8bq.onnx", 112), ("gender-v1.onnx", 32)]
)
def test_real_models_equal_onnx_runtime(real_data, file, size):
    graph, pixels = (
        with_free_batch(read_onnx(real_data / "models" / file)),
        probe_images(size, 3) / (1 + (size == 32) * 255),
    )
    ours, theirs = (engine(graph, pixels.shape[1:], CPU, "float32")(pixels) for engine in (Torch, OnnxRuntime))
    assert agree(ours, theirs)


@pytest.mark.parametrize(
    "body", ["y = Erf(x)", 'y = MaxPool <kernel_shape = [2, 2], auto_pad = "SAME_UPPER"> (x)', "y = Transpose(x)"]
)
def test_what_it_cannot_run_is_refused(tmp_path, body):
    graph = read_onnx(write(tmp_path, f"(float[N,3,4,4] x) => (float[A,B,C,D] y) {{ {body} }}"))
    with pytest.raises(RuntimeError, match=r"no torch form|SAME_UPPER"):
        Torch(graph, PIXELS.shape[1:], CPU, "float32")(PIXELS)
