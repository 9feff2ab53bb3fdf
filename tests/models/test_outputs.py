"""The choice of a model's output, and how it becomes probabilities of classes."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from faceaudit.errors import UserError
from faceaudit.models.catalogue import resolve
from faceaudit.models.ensemble import Ensemble
from faceaudit.models.entry import class_positions
from faceaudit.models.given import load_given
from faceaudit.models.inference.runtime import prepare
from faceaudit.models.outputs import log_probabilities
from tests.models.test_onnx import CPU, FLAT, PIXELS, write

RAW = {"color": "rgb", "mean": 0, "std": 1, "size": 4}
# Each output's ONNX nodes, its declared shape, and the same in torch.
OUTPUTS = {
    "map": ("map = Relu(x)", "N,3,4,4", torch.relu),
    "flat": ("flat = Flatten(x)", "N,48", lambda x: x.flatten(1)),
    "means": ("means = ReduceMean<axes=[2,3], keepdims=0>(x)", "N,3", lambda x: x.mean((2, 3))),
    "top": ("top = ReduceMax<axes=[1,2,3], keepdims=0>(x)", "N", lambda x: x.amax((1, 2, 3))),
}


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.fixture
def of_function(monkeypatch):
    def spec(function, **settings):
        monkeypatch.setitem(sys.modules, "theirs", SimpleNamespace(build=lambda: Function(function)))
        return resolve("theirs:build", **RAW, **settings)

    monkeypatch.setattr(sys, "path", sys.path.copy())
    return spec


@pytest.fixture(params=["onnx", "dict"])
def with_outputs(request, tmp_path, of_function):
    def spec(*names, output=None):
        if request.param == "dict":
            return of_function(lambda x: {name: OUTPUTS[name][2](x) for name in names}, output=output)
        declared = ", ".join(f"float[{OUTPUTS[name][1]}] {name}" for name in names)
        body = " ".join(OUTPUTS[name][0] for name in names)
        return resolve(str(write(tmp_path, f"(float[N,3,4,4] x) => ({declared}) {{ {body} }}")), output=output, **RAW)

    return spec


@pytest.mark.parametrize(
    ("names", "output", "expected"),
    [
        (("map", "flat"), None, FLAT),
        (("flat", "top"), None, FLAT),
        (("means", "flat"), "flat", FLAT),
        (("means", "flat"), "1:2:5", FLAT[:, 2:5]),
        (("means", "flat"), "flat:-2:", FLAT[:, -2:]),
        (("flat", "top"), "1", FLAT.amax(1, keepdim=True)),
    ],
)
def test_the_output_that_is_named_or_alone_fits(with_outputs, names, output, expected):
    torch.testing.assert_close(prepare(load_given(with_outputs(*names, output=output)), CPU)(PIXELS), expected)


@pytest.mark.parametrize("output", [None, "2", "embedding", "0:3:9"])
def test_an_ambiguous_or_wrong_choice_lists_the_outputs(with_outputs, output):
    with pytest.raises(UserError, match=r"0 or means \(3\), 1 or flat \(48\).*--output"):
        load_given(with_outputs("means", "flat", output=output))


def test_a_tuple_is_counted(of_function):
    torch.testing.assert_close(load_given(of_function(lambda x: (x, None, x.flatten(1)), output="1"))(PIXELS), FLAT)


def probabilities(spec, positions=None):
    crops = PIXELS.movedim(1, 3).numpy().astype(np.uint8)
    scores = Ensemble.given(spec, ["a", "b"], CPU, crops, positions).runner()(PIXELS)
    return np.exp(log_probabilities(scores[:, 0].numpy()))


@pytest.mark.parametrize("last", [torch.sigmoid, lambda logit: logit], ids=["sigmoid", "logit"])
@pytest.mark.parametrize("positions", [None, (1, 0)])
def test_a_single_output_scores_the_models_second_class(of_function, last, positions):
    """These logits lie within 0..1 on every face, and must still not pass for probabilities."""
    second = torch.sigmoid(FLAT[:, 0] / 255)
    expected = torch.stack([1 - second, second], 1)[:, positions or (0, 1)]
    found = probabilities(of_function(lambda x: last(x.flatten(1)[:, 0] / 255)), positions)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_an_age_beside_the_genders_is_no_class(of_function):
    def row(x):
        return x.flatten(1)[:, :3] / 100

    with pytest.raises(UserError, match=r"3 values.*such as an age.*N:START:STOP"):
        probabilities(of_function(row))
    for spec in (lambda: of_function(row, output="0:0:2"), lambda: of_function(lambda x: row(x).split(2, 1))):
        np.testing.assert_allclose(probabilities(spec()), row(PIXELS)[:, :2].softmax(1), atol=1e-6)


def test_classes_are_matched_by_name():
    assert class_positions(["Sad", "calm", "glad"], ["glad", "sad", "calm"], "m") == (2, 0, 1)
    assert class_positions(["A", "B"], ["a", "b"], "m") is class_positions(None, ["a", "b"], "m") is None
    with pytest.raises(UserError, match="are man, woman, and the classes are female, male"):
        class_positions(["man", "woman"], ["female", "male"], "m")
