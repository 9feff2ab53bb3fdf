"""Run the .pt2 files of torch.export. Loading one can run code from it, as torch's own documentation warns."""

import logging
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.export.passes import move_to_device_pass

from faceaudit.data.images.framing import Size, as_size
from faceaudit.errors import UserError
from faceaudit.models.base import named_outputs
from faceaudit.models.inference.arrays import as_type, in_batches_of
from faceaudit.models.kinds import refuse_other_kinds


class ExportedNetwork(nn.Module):
    """An exported program as a module that takes any number of images. Its weights cannot be trained.

    Attributes:
        size: Of the images that it takes, or None if that is free.
    """

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path, program = path, _read(path)
        inputs = [node.meta["val"] for node in program.graph.nodes if node.name in program.graph_signature.user_inputs]
        if len(program.graph_signature.user_inputs) != 1 or inputs[0].ndim != 4 or str(inputs[0].shape[1]) != "3":
            raise UserError(f"{path} takes other inputs; export it with one, of images (batch, 3, height, width)")
        if any(map(_is_training, program.graph.nodes)):
            raise UserError(f"{path} was exported in training mode; call model.eval() and export it again")
        batch, _, *sides = inputs[0].shape
        self.input_type: torch.dtype = inputs[0].dtype
        self.takes_bytes = self.input_type == torch.uint8
        self.size: Size | None = as_size(sides) if all(isinstance(side, int) for side in sides) else None
        limits = None if isinstance(batch, int) else program.range_constraints[batch.node.expr]
        self._batches = (int(limits.lower), int(min(limits.upper, 1024))) if limits else (batch, batch)
        self._keywords = program.call_spec.in_spec.child(1).context
        self._modules_by_device: dict[torch.device, nn.Module] = {}

    def __deepcopy__(self, memo: dict[int, Any]) -> "ExportedNetwork":
        return self  # It never changes.

    def forward(self, x: Tensor) -> dict[str, Tensor]:
        if x.device not in self._modules_by_device:
            moved = move_to_device_pass(_read(self.path), x.device)  # It changes a program, and a copy is not sound.
            self._modules_by_device[x.device] = moved.module().requires_grad_(False)
        module, (least, most) = self._modules_by_device[x.device], self._batches

        def run(images: Tensor) -> dict[str, Tensor]:
            return named_outputs(module(**dict.fromkeys(self._keywords, images)) if self._keywords else module(images))

        parts = list(map(run, in_batches_of(min(max(len(x), least), most), as_type(x.contiguous(), self.input_type))))
        return {name: torch.cat([part[name] for part in parts])[: len(x)].float() for name in parts[0]}


def _read(path: Path) -> torch.export.ExportedProgram:
    refuse_other_kinds(path)
    logging.getLogger("torch.export").setLevel(logging.ERROR)  # It prints a traceback before it raises its own error.
    try:
        with path.open("rb") as file:
            return torch.export.load(file)
    except Exception as error:  # A damaged archive can raise nearly any type.
        raise UserError(
            f"{path} is missing, truncated or not a file of torch.export.save that torch {torch.__version__} reads; "
            "fetch it again, or export it again"
        ) from error


def _is_training(node: Any) -> bool:
    """Return whether a node is a dropout or a batch norm in training mode."""
    names = [argument.name for argument in node.target._schema.arguments] if hasattr(node.target, "_schema") else []
    given = dict(zip(names, node.args, strict=False)) | node.kwargs
    return bool(given.get("training") or (given.get("train") and given.get("p")))
