"""Every step that runs a network, on a fake GPU. It shows where the tensors are, and nothing of their values."""

from contextlib import chdir
from functools import partial

import pytest
import torch

from faceaudit.explain import frequency, gradients
from faceaudit.models.onnx import network as onnx_network
from faceaudit.steps.networks import NetworkStep
from faceaudit.steps.registry import STEPS
from faceaudit.training import losses
from tests.fake_cuda import fake_gpu
from tests.golden import cases, corruptions, further, networks

SCHEDULE = {"epochs": 1, "batch_size": 24, "precision": "auto"}
SGD, ADAMW = networks.SGD | SCHEDULE, networks.ADAMW | SCHEDULE
RESNET = "iresnet18", networks.SMALL_RESNET
RUNS = {
    "train_verifier resident": partial(networks.train_verifier, *RESNET, SGD),
    "train_verifier streamed": partial(networks.train_verifier, *RESNET, ADAMW | {"precision": "float32"}),
    "train_classifiers lbfc": partial(networks.train_classifiers, "lbfc alpha", SGD),
    "train_classifiers vit": partial(networks.train_classifiers, "vit_face cls+mean", ADAMW),
    "train_classifiers frozen": partial(networks.train_classifiers, "vit_face mean", SGD, frozen=True),
    "embed trained": partial(networks.embed, "trained"),
    "embed adaface": partial(networks.embed, "adaface"),
    "embed onnx": partial(networks.embed, "onnx"),
    "explain_verifier trained": partial(networks.explain_verifier, "trained", bands=networks.RINGS),
    "corrupt trained": corruptions.a_sample_of_probes,
    "estimate_ages onnx": further.scores_of_ages,
    "predict trained": partial(networks.predict, "lbfc residual", [0]),
    "predict given": partial(networks.predict, "vit_face mean", []),
    "explain_classifiers trained": partial(networks.explain_classifiers, "lbfc", [0], networks.RINGS),
    "attribute trained": networks.integrated_gradients,
}


@pytest.fixture
def on_gpu(tmp_path, monkeypatch):
    """Make one of the golden results' runs on the fake GPU, and return the operations that ran there."""
    monkeypatch.syspath_prepend(tmp_path)  # which also undoes what a step adds
    monkeypatch.setattr(cases, "Job", partial(cases.Job, device="cuda", threads=torch.get_num_threads()))
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
    # These two judge by values.
    monkeypatch.setattr(onnx_network, "agree", lambda rows, expected, _: rows.shape == expected.shape)
    monkeypatch.setattr(gradients, "_STEPS", (2,))
    monkeypatch.setattr("faceaudit.steps.classification.FACES_PER_CLASS", 1)

    def run(name):
        with chdir(tmp_path), fake_gpu(free_bytes=0 if "streamed" in name else 2**36) as operations:
            RUNS[name]()
        return operations

    return run


def test_no_step_with_a_network_is_left_out():
    wanted = {name for name, step in STEPS.items() if issubclass(step, NetworkStep)}
    assert {name.split()[0] for name in RUNS} == wanted


@pytest.mark.parametrize("name", RUNS)
def test_a_step_keeps_its_tensors_on_the_gpu(on_gpu, tmp_path, name):
    operations = on_gpu(name)
    assert operations & {"convolution", "conv2d", "addmm", "linear"}
    assert any("backward" in operation for operation in operations) == name.startswith(("train", "attribute"))
    assert list(tmp_path.glob("out/*.parquet"))


def test_masks_that_stay_on_the_cpu_fail(on_gpu, monkeypatch):
    mask = frequency.without_each_band
    monkeypatch.setattr(frequency, "without_each_band", lambda pixels, masks: mask(pixels, masks.cpu()))
    with pytest.raises(RuntimeError, match=r"cuda:0.*cpu|cpu.*cuda:0"):
        on_gpu("explain_verifier trained")


def test_labels_that_stay_on_the_cpu_fail(on_gpu, monkeypatch):
    logits = losses.margin_logits
    monkeypatch.setattr(losses, "margin_logits", lambda x, labels, *rest, **how: logits(x, labels.cpu(), *rest, **how))
    with pytest.raises(RuntimeError, match=r"cuda:0.*cpu|cpu.*cuda:0"):
        on_gpu("train_verifier resident")
