"""From `--model` and its options to a study's entries, and from `check-model --save` back to `--model`."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from click.testing import CliRunner
from PIL import Image

from faceaudit.cli import main
from faceaudit.cli.models import classes_of, model_entries
from faceaudit.errors import UserError
from tests.models.test_onnx import write

RAW = {"color": "rgb", "mean": [0], "std": [1]}
# Its first output is high for a red image, and its second for a green one.
COLOURS = """(float[N,3,6,4] x) => (float[N,2] y) <float[3,2] w = {9, 0, 0, 9, 0, 0}>
    { m = ReduceMean<axes=[2,3], keepdims=0>(x) y = MatMul(m, w) }"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (tmp_path / "models").mkdir()
    write(tmp_path / "models", COLOURS)


def entries(*models, **options):
    return model_entries({"model": models, **options})


def model_file(name, **keys):
    Path(name).write_text(yaml.safe_dump({"model": "m.onnx", **keys}))
    return name


def test_an_option_serves_the_models_that_have_no_value_of_their_own():
    found = entries("sface:models/m.onnx", "models/m.onnx", model_file("models/b.yaml", color="bgr"), **RAW)
    assert [(entry.get("color"), entry.get("std")) for entry in found.values()] == [
        (None, None),
        ("rgb", [1]),
        ("bgr", [1]),
    ]
    assert found["b"]["model"] == str(Path("models/m.onnx").absolute())
    assert found["b"]["size"] == "6x4"
    assert entries("sface", color="bgr")["sface"]["color"] == "bgr"


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        (["sface", "mobilefacenet"], {"color": "bgr"}, "--color would change nothing"),
        (["sface", "models/m.onnx"], {"size": "96"}, "--size would change nothing"),
        (["models/m.onnx", "models/m.onnx"], {}, "given twice"),
        (["models/m.onnx"], {"size": "big"}, "no size"),
        (["models/b.yaml"], {}, "is a classifier"),
    ],
)
def test_nothing_is_dropped_silently(models, options, message):
    model_file("models/b.yaml", classes=["a", "b"])
    with pytest.raises(UserError, match=message):
        entries(*models, **options)


def test_a_function_gets_the_only_size_that_it_takes_or_says_which(capsys):
    Path("sized.py").write_text(
        "from torch import nn\n"
        "def fixed(): return nn.Sequential(nn.Flatten(), nn.Linear(3 * 112 * 96, 2))\n"
        "def free(): return nn.AdaptiveAvgPool2d(1)\n"
    )
    assert entries("sized:fixed")["sized_fixed"]["size"] == "112x96"
    assert entries("sized:free")["sized_free"]["size"] == 112
    assert "gets 112x112. Give --size" in capsys.readouterr().err
    assert entries("sized:free", size="160")["sized_free"]["size"] == 160


def test_classes_come_from_the_models_or_the_option():
    one, other = model_file("models/a.yaml", classes=["x", "y"]), model_file("models/b.yaml", classes=["Y", "X"])
    assert classes_of(entries(one, other, target="t"), None) == ["x", "y"]
    with pytest.raises(UserError, match="'m' does not name its classes"):
        classes_of(entries(one, "models/m.onnx", target="t"), None)
    with pytest.raises(UserError, match="outputs of 'a' are x, y"):
        classes_of(entries(one, other, target="t"), ["p", "q"])
    for given, own in ((["y", "x"], ["x", "y"]), (["p", "q"], ["p", "q"])):
        found = entries(one, target="t")
        assert (classes_of(found, given), found["a"]["classes"]) == (given, own)


def check_model(labels, *options):
    """Check the model on red and green images, which alternate."""
    for number in range(len(labels)):
        Image.fromarray(np.full((6, 4, 3), (200, 50, 90) if number % 2 else (50, 200, 90), "u1")).save(f"{number}.png")
    pd.DataFrame({"path": [f"{n}.png" for n in range(len(labels))], "hue": labels}).to_csv("faces.csv", index=False)
    task = ("--aligned", "--target", "hue", "--classes", "green,red")
    return CliRunner().invoke(main, ["check-model", "faces.csv", "--model", "models/m.onnx", *task, *options])


@pytest.fixture
def no_detector(monkeypatch):
    def refuse(name):
        raise UserError("There is no network.")

    monkeypatch.setattr("faceaudit.cli.check.download", refuse)


def test_a_saved_set_up_works_from_another_folder_and_replaces_nothing(no_detector, tmp_path):
    saved = check_model(["green", "red"] * 15, "--save", "models/hue.yaml")
    assert saved.exit_code == 0 and "audit them with --aligned" in saved.output and "badly" not in saved.output
    assert check_model(["green", "red"] * 15, "--save", "models/hue.yaml").exit_code == 0
    text = Path("models/hue.yaml").read_text()
    other = check_model(["red", "green"] * 15, "--save", "models/hue.yaml")
    assert other.exit_code == 1 and "nothing is saved" in other.output
    assert Path("models/hue.yaml").read_text() == text

    Path("models").rename("moved")
    entry = entries("moved/hue.yaml", target="hue")["hue"]
    assert (entry["model"], entry["size"]) == (str(tmp_path / "moved/m.onnx"), "6x4")
    assert entry["classes"] == ["red", "green"]


def test_a_bad_set_up_is_saved_as_bad(no_detector):
    assert "works badly" in check_model(["green", "green", "red", "red"] * 8, "--save", "bad.yaml").output
    assert "# Even the best set-up works badly" in Path("bad.yaml").read_text()


@pytest.mark.parametrize("options", [("--threshold", "0.3", "--save", "a.yaml"), ("--save", "a.txt")])
def test_check_model_refuses_what_it_could_not_keep(options):
    result = check_model(["green", "red"], *options)
    assert result.exit_code == 1 and options[0] in result.output
