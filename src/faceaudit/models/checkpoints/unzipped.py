"""Read the format in which torch saved before 1.6, and which it now opens only by running the code that a file names.

Such a file is five pickles: a mark, a version, facts about the machine, the content, and the order of its storages.
Each storage follows as its length and its bytes.
"""

import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any, BinaryIO

import torch
from torch import Tensor

_MARK = 0x1950A86A20F9469CFC6C
_TYPES = {
    "torch.FloatStorage": torch.float32,
    "torch.DoubleStorage": torch.float64,
    "torch.HalfStorage": torch.float16,
    "torch.BFloat16Storage": torch.bfloat16,
    "torch.LongStorage": torch.int64,
    "torch.IntStorage": torch.int32,
    "torch.ShortStorage": torch.int16,
    "torch.CharStorage": torch.int8,
    "torch.ByteStorage": torch.uint8,
    "torch.BoolStorage": torch.bool,
}


class _TensorsOnly(pickle.Unpickler):
    """An unpickler that imports nothing. Its tensors are views of `storages`, which are filled later."""

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file, encoding="utf-8")
        self.storages: dict[str, Tensor] = {}

    def find_class(self, module: str, name: str) -> Any:
        match named := f"{module}.{name}":
            case "collections.OrderedDict":
                return OrderedDict
            case "torch._utils._rebuild_tensor" | "torch._utils._rebuild_tensor_v2":
                return lambda storage, offset, shape, strides, *_: storage[offset:].as_strided(shape, strides)
            case "torch._utils._rebuild_parameter":
                return lambda tensor, *_: tensor
        if named not in _TYPES:
            raise pickle.UnpicklingError(f"GLOBAL {named} is not allowed")
        return named

    def persistent_load(self, saved: Any) -> Tensor:
        _, kind, key, _, length, view = saved
        if key not in self.storages:
            self.storages[key] = torch.empty(length, dtype=_TYPES[kind])
        return self.storages[key][view[1] :] if view else self.storages[key]


def read_unzipped(path: Path) -> Any:
    """Return a file's dictionaries, lists, numbers and tensors. Anything else raises, as does a damaged file."""
    with path.open("rb") as file:
        if _TensorsOnly(file).load() != _MARK:
            raise ValueError("no file of torch")
        for _ in ("version", "machine"):
            _TensorsOnly(file).load()
        reader = _TensorsOnly(file)
        content, order = reader.load(), _TensorsOnly(file).load()
        if sorted(order) != sorted(reader.storages):
            raise ValueError("other storages are listed than are used")
        for storage in map(reader.storages.__getitem__, order):
            length = int.from_bytes(file.read(8), "little")
            if length != len(storage) or file.readinto(storage.view(torch.uint8).numpy()) != storage.nbytes:
                raise EOFError
    return content
