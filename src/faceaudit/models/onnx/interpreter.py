"""Run an ONNX graph node by node in torch, which is the fastest engine on a GPU."""

from typing import Any

import onnx
import torch
from torch import Tensor

from faceaudit.models.onnx.engines import fold_constants, output_rows
from faceaudit.models.onnx.operators import OPERATORS


class Torch:
    """An interpreter of the nodes that ONNX Runtime leaves after folding constants and batch norms.

    One instance serves every precision: the caller's autocast sets it, and `precision` is ignored.
    """

    def __init__(self, graph: onnx.ModelProto, shape: torch.Size, device: torch.device, precision: str) -> None:
        folded = fold_constants(graph).graph
        if unknown := {node.op_type for node in folded.node} - OPERATORS.keys():
            raise RuntimeError(f"no torch form of {', '.join(sorted(unknown))}")
        self.input, self.output = folded.input[0].name, folded.output[0].name
        self.constants: dict[str, Any] = {"": None}  # The name of an optional input that is left out.
        for stored in folded.initializer:
            value = torch.tensor(onnx.numpy_helper.to_array(stored))
            # Integers are shapes and axes, which the host needs.
            self.constants[stored.name] = _channels_last(value.to(device)) if value.is_floating_point() else value
        self.nodes = [
            (node, {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute})
            for node in folded.node
        ]
        self.last_user = {name: node.output[0] for node in folded.node for name in node.input if name != self.output}

    def __call__(self, x: Tensor) -> Tensor:
        values = self.constants | {self.input: _channels_last(x)}
        try:
            for node, attributes in self.nodes:
                values[node.output[0]] = OPERATORS[node.op_type](*(values[name] for name in node.input), **attributes)
                for name in set(node.input):
                    if self.last_user.get(name) == node.output[0]:
                        del values[name]
            return output_rows(values[self.output], len(x))
        except (TypeError, ValueError, LookupError) as error:
            raise RuntimeError(f"no torch form of its {node.op_type}: {error}") from error


def _channels_last(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x
