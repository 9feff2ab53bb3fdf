"""Check that a verifier's output has the shape of an embedding."""

from math import prod

from faceaudit.errors import Fault
from faceaudit.models.given import Given
from faceaudit.models.selection import is_vector, listed, output_shapes


def shape_fault(model: Given) -> Fault | None:
    """Return a fault if the model's output is a single value or a feature map."""
    shapes = output_shapes(model.network, model.preprocessing.seen)
    shape = next(iter(shapes.values()))
    if prod(shape) > 1 and is_vector(shape):
        return None
    kind = "a feature map" if prod(shape) > 1 else "a single value"
    return Fault(
        f"The model's output is {kind}, not an embedding. {listed(shapes)}",
        "If none is the embedding, export the model again with that among its outputs.",
    )
