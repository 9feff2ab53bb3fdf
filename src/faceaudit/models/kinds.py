"""Recognise model files of the kinds that faceaudit does not load, and say how to convert them. Imports no torch."""

import zipfile
from contextlib import suppress
from pathlib import Path

from faceaudit.errors import UserError

_TORCHSCRIPT = (
    "a TorchScript file. In torch 2.14 or older, load it with torch.jit.load, and export it with "
    "torch.onnx.export(model, (images,), 'model.onnx', dynamo=False)"
)
_KERAS = "a Keras model. Convert it with keras.saving.load_model(FILE).export('model.onnx', format='onnx')"
_TF2ONNX = "Convert it with `python -m tf2onnx.convert {} --output model.onnx`"
_SAVED_MODEL = f"a TensorFlow SavedModel. {_TF2ONNX.format('--saved-model FOLDER')}"
_FROM_SOURCE = "Export the model that it was made from to ONNX"
_BY_START = {
    (4, b"TFL3"): f"a TFLite model. {_TF2ONNX.format('--tflite FILE')}",
    (0, b"\x89HDF"): _KERAS,
    (0, b"GGUF"): f"a GGUF file. {_FROM_SOURCE}",
    (0, b"version https://git-lfs"): "a Git LFS pointer in place of the model. Run `git lfs pull`",
    (0, b"<!DOCTYPE html"): "a web page in place of the model. Download the raw file",
}
_BY_MEMBER = {
    "constants.pkl": _TORCHSCRIPT,
    "model.weights.h5": _KERAS,
}
_BY_SUFFIX = {
    ".pb": f"a TensorFlow graph. {_TF2ONNX.format('--graphdef FILE --inputs NAME:0 --outputs NAME:0')}",
    ".caffemodel": "a Caffe model. Convert it to ONNX, with its .prototxt, for instance with caffe2onnx",
    ".params": "an MXNet model. Convert it with mxnet.onnx.export_model",
    ".pdmodel": "a Paddle model. Convert it with paddle2onnx",
    **dict.fromkeys((".mlmodel", ".mlpackage"), f"a Core ML model. {_FROM_SOURCE}"),
    **dict.fromkeys((".engine", ".trt", ".plan"), f"a TensorRT engine. {_FROM_SOURCE}"),
}
_MODULE = (
    "a whole pickled module, which names code. Save its weights alone, with torch.save(model.state_dict(), path), "
    "and give them as ARCHITECTURE:CHECKPOINT; or export it with torch.export.save or torch.onnx.export"
)


def refuse_other_kinds(path: Path) -> None:
    """Raise a UserError that names the kind of a file which could not be loaded, if it is a known one."""
    with suppress(OSError, zipfile.BadZipFile):
        if kind := _kind(path):
            raise UserError(f"faceaudit does not load {path}: it is {kind}") from None


def _kind(path: Path) -> str | None:
    if path.name == "saved_model.pb" or (path / "saved_model.pb").exists():
        return _SAVED_MODEL
    if path.exists() and path.suffix.lower() in _BY_SUFFIX:
        return _BY_SUFFIX[path.suffix.lower()]
    with path.open("rb") as file:
        start = file.read(64)
    for (offset, mark), kind in _BY_START.items():
        if start[offset:].startswith(mark):
            return kind
    with zipfile.ZipFile(path) as archive:
        members = {name.rpartition("/")[2]: name for name in archive.namelist()}
        if "archive_format" in members:
            return None if path.suffix == ".pt2" else "a torch.export file. Give it alone, with the suffix .pt2"
        for name, kind in _BY_MEMBER.items():
            if name in members:
                return kind
        # Every torch module pickles this attribute, and no state dict does.
        return _MODULE if "data.pkl" in members and b"_forward_hooks" in archive.read(members["data.pkl"]) else None
