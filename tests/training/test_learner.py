import copy

import numpy as np
import pytest
import torch
from torch import nn

from faceaudit.models.base import FaceModel
from faceaudit.models.catalogue import ARCHITECTURES, resolve
from faceaudit.models.load import build_classifier
from faceaudit.models.spec import ModelSpec
from faceaudit.training import learner
from faceaudit.training.batches import Examples, network_input
from faceaudit.training.checkpoint import Checkpoint
from faceaudit.training.loop import fit
from faceaudit.training.losses import ClassifierLoss, MarginLoss, random_centres
from faceaudit.training.settings import LossWeights, Margin, Schedule

PREPROCESSING = ARCHITECTURES["iresnet18"]


def test_only_our_own_code_is_compiled_unasked():
    ours = ["iresnet34", "ir50", "lbfc", "vit_face", "fairface_resnet34"]
    for name in [*ours, "instructblip", "trained", "timm:resnet18", "module:function"]:
        assert learner.is_static(ModelSpec(architecture=name, preprocessing=PREPROCESSING)) == (name in ours)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("iresnet18", {"width": 4, "blocks": [1, 1, 1, 1]}),
        ("lbfc", {"width": 6, "extra": True, "residual": True, "alpha": 0.3}),
        ("vit_face", {"depth": 1, "dim": 16, "heads": 2}),
    ],
)
def test_a_step_is_one_graph_that_needs_no_value_on_the_host(name, options):
    """What compiling and replaying on a GPU rely on. Tensors on the meta device have no values to fetch."""
    spec = ModelSpec(architecture=name, preprocessing=resolve(name, size=64).preprocessing, options=options)
    model = build_classifier(spec, ["a", "b"], frozen=False).train()
    criterion = ClassifierLoss(model.head, LossWeights(triplet=1, arcface=1, cosface=1), 0).to("meta")
    network, rows = nn.Sequential(model.encoder, model.neck).to("meta"), np.arange(4)
    batch = next(
        Examples(np.zeros((4, 64, 64, 3), np.uint8), rows, rows % 2, rows < 0, torch.device("meta")).epoch(0, 0, 4)
    )
    embed = torch.compile(network, fullgraph=True, backend="eager")
    criterion(embed(network_input(batch.inputs, torch.channels_last, batch.flips)), batch).backward()
    assert all(weight.grad is not None for weight in network.parameters() if weight.requires_grad)


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_a_state_is_resumed_in_another_memory_layout(monkeypatch, optimizer):
    crops, rows = np.random.default_rng(0).integers(0, 256, (8, 4, 4, 3), np.uint8), np.arange(8)
    examples = Examples(crops, rows, rows % 2, np.zeros(8, bool), torch.device("cpu"))
    schedule = Schedule(optimizer=optimizer, learning_rate=0.01, epochs=1, precision="float32")

    def start(layout):
        monkeypatch.setattr(learner, "_layout", lambda *_: layout)
        network, loss = FaceModel(nn.Conv2d(3, 4, 3), PREPROCESSING), MarginLoss(random_centres(2, 16, 0), Margin())
        return learner.Learner(network, loss, examples, schedule, static=True)

    torch.manual_seed(0)
    unbroken, resumed = start(torch.contiguous_format), start(torch.channels_last)
    first, second = examples.epoch(0, 0, 4)
    unbroken.step(first, 0.01, 0)
    resumed.load_state_dict(copy.deepcopy(unbroken.state_dict()))
    for one in (unbroken, resumed):
        one.step(second, 0.01, 1)
    torch.testing.assert_close(resumed.modules.state_dict(), unbroken.modules.state_dict())


@pytest.mark.parametrize(("processes", "mode"), [("1", "reduce-overhead"), ("2", "default")])
def test_only_a_single_process_asks_for_cuda_graphs_and_each_step_is_marked(monkeypatch, processes, mode):
    events = []
    monkeypatch.setenv("WORLD_SIZE", processes)
    monkeypatch.setattr(torch, "compile", lambda network, **options: events.append(options["mode"]) or network)
    monkeypatch.setattr(torch.compiler, "cudagraph_mark_step_begin", lambda: events.append("mark"))
    with torch._dynamo.config.patch(suppress_errors=False):  # Restores what compiling sets.
        run = learner._compile(events.append)
    run("first")
    run("second")
    assert events == [mode, "mark", "first", "mark", "second"]


def test_training_in_float32_never_rounds_to_tf32(tmp_path):
    crops, rows, seen = np.zeros((8, 4, 4, 3), np.uint8), np.arange(8), set()
    network, loss = FaceModel(nn.Conv2d(3, 4, 3), PREPROCESSING), MarginLoss(random_centres(2, 16, 0), Margin())
    for register in (network.network.register_forward_hook, network.network.weight.register_hook):
        register(lambda *_: seen.add(torch.backends.cudnn.conv.fp32_precision))
    examples = Examples(crops, rows, rows % 2, rows < 2, torch.device("cpu"))
    schedule = Schedule(learning_rate=0.01, epochs=1, precision="float32")
    one = learner.Learner(network, loss, examples, schedule, static=False)
    fit(one, Checkpoint(tmp_path / "state.pt", ""), name="small", seed=0, keep_best=False)
    assert (seen, torch.backends.cudnn.conv.fp32_precision) == ({"ieee"}, "tf32")
