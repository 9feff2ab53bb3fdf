"""Check that a verifier's first output has the shape of an embedding."""

from math import prod

import torch

from faceaudit.errors import Fault
from faceaudit.models.base import CompiledNetwork, FaceModel, probe_images


def shape_fault(model: FaceModel) -> Fault | None:
    """Return a fault that lists the model's outputs, if its first is a single value or a feature map."""
    if isinstance(model.network, CompiledNetwork):
        shapes = model.network.output_shapes()
        cure = "onnx.utils.extract_model writes a copy with the outputs that you name."
    else:
        with torch.no_grad():
            outputs = model.network(model.normalise(probe_images(model.preprocessing.size)))
        outputs = outputs if isinstance(outputs, tuple | list) else [outputs]
        shapes = {f"output {n}": tuple(o.shape[1:]) for n, o in enumerate(outputs) if isinstance(o, torch.Tensor)}
        cure = "A module:function model can wrap it and return that alone."
    first = next(iter(shapes.values()))
    if first is None or (prod(first) > 1 and prod(first) == max(first)):
        return None
    listed = ", ".join(
        f"{name} ({'unknown' if shape is None else 'x'.join(map(str, shape)) or 1})" for name, shape in shapes.items()
    )
    kind = "a feature map" if prod(first) > 1 else "a single value, such as a norm"
    return Fault(
        f"The model's first output is {kind}, not an embedding. Its outputs are {listed}.",
        f"Make the embedding its first output. {cure}",
    )
