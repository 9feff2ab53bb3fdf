"""Read, inspect and repair ONNX graphs. Imports no torch."""

from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper

from faceaudit.errors import UserError

FLOATS = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.DOUBLE)


def read_onnx(path: Path, *, weights: bool = True) -> onnx.ModelProto:
    """Return the model at `path`, reduced to one input, the image, and one output, its first.

    Older exporters list weights among the inputs, and quantisers leave the names of those that they replace. That
    stops engines from optimising the model, or from running it at all.

    Args:
        weights: Whether to read weights that are kept in files beside the model.
    """
    try:
        model = onnx.load(path, format="protobuf", load_external_data=weights)
    except (OSError, DecodeError, ValueError, onnx.checker.ValidationError) as error:
        raise UserError(f"{path} is missing, truncated or not an ONNX model; fetch it again ({error})") from error
    graph = model.graph
    if not graph.output or not model.opset_import:
        raise UserError(f"{path} is truncated or not an ONNX model; fetch it again")
    defined = {tensor.name for tensor in graph.initializer} | {name for node in graph.node for name in node.output}
    used = {name for node in graph.node for name in node.input}
    for value in [value for value in graph.input if value.name in defined or value.name not in used]:
        graph.input.remove(value)
    del graph.output[1:]
    model.ir_version = max(model.ir_version, 4)  # Before version 4, weights had to be inputs.

    if len(graph.input) != 1 or graph.input[0].type.tensor_type.elem_type not in FLOATS or not _is_image(model):
        found = ", ".join(onnx.helper.printable_value_info(value).lstrip("%") for value in graph.input[:3])
        raise UserError(
            f"{path} takes {found or 'no input'}; export it with one floating-point input of square colour images, "
            "(batch, 3, size, size) or (batch, size, size, 3)"
        )
    return model


def onnx_input_size(path: Path) -> int | None:
    """Return the side of the images that an ONNX model takes, or None if it takes any."""
    return input_size(read_onnx(path, weights=False))


def external_files(path: Path) -> set[str]:
    """Return the names of the files, relative to the model's folder, in which it keeps weights."""
    graph = read_onnx(path, weights=False).graph
    tensors = [*graph.initializer, *(attribute.t for node in graph.node for attribute in node.attribute)]
    return {entry.value for tensor in tensors for entry in tensor.external_data if entry.key == "location"}


def output_shapes(path: Path) -> dict[str, tuple[int, ...] | None]:
    """Return the shape that each output of a readable file has for one image, or None where that is not fixed."""
    batch = fixed_batch(read_onnx(path, weights=False)) or 1
    model = onnx.shape_inference.infer_shapes(onnx.load(path, format="protobuf", load_external_data=False))
    shapes: dict[str, tuple[int, ...] | None] = {}
    for output in model.graph.output:
        sizes = [dimension.dim_value for dimension in output.type.tensor_type.shape.dim]
        own = sizes if len(sizes) == 1 and sizes[0] > batch else sizes[1:]  # It may lack the batch.
        shapes[output.name] = tuple(own) if sizes and min(own, default=1) > 0 else None
    return shapes


def input_size(model: onnx.ModelProto) -> int | None:
    """Return the side of the model's input, or None if it is free."""
    return next(filter(None, _sides(model)), None)


def fixed_batch(model: onnx.ModelProto) -> int | None:
    """Return the only batch size that the model declares, or None if it is free."""
    return _input_shape(model)[0]


def is_channels_last(model: onnx.ModelProto) -> bool:
    """Return whether the input is (batch, size, size, 3), as TensorFlow exports it."""
    shape = _input_shape(model)
    return shape[1] != 3 and shape[3] == 3


def with_free_batch(model: onnx.ModelProto) -> onnx.ModelProto:
    """Return a copy that declares any batch size. Only running it shows whether its nodes cope."""
    free = onnx.ModelProto()
    free.CopyFrom(model)
    graph, batch = free.graph, fixed_batch(model) or 1
    del graph.value_info[:]
    for value in (graph.input[0], graph.output[0]):
        if dimensions := value.type.tensor_type.shape.dim:
            dimensions[0].dim_param = "batch"

    # A traced `x.view(batch, -1)` has the batch size baked in. A zero there copies it from the input instead.
    constants = {tensor.name: tensor for tensor in graph.initializer}
    constants |= {
        node.output[0]: node.attribute[0].t
        for node in graph.node
        if node.op_type == "Constant" and node.attribute[0].name == "value"
    }
    from_image = {graph.input[0].name}
    for node in graph.node:
        if from_image.isdisjoint(node.input):
            continue
        from_image.update(node.output)
        if node.op_type == "Reshape" and node.input[-1] in constants:
            shape = numpy_helper.to_array(constants[node.input[-1]]).tolist()
            if shape and shape[0] == batch:
                node.input[-1] = f"{node.output[0]}/any_batch"
                graph.initializer.append(
                    onnx.helper.make_tensor(node.input[-1], onnx.TensorProto.INT64, [len(shape)], [0, *shape[1:]])
                )
                del node.attribute[:]
    return free


def _input_shape(model: onnx.ModelProto) -> list[int | None]:
    dimensions = model.graph.input[0].type.tensor_type.shape.dim
    return [dimension.dim_value if dimension.dim_value > 0 else None for dimension in dimensions]


def _sides(model: onnx.ModelProto) -> list[int | None]:
    return _input_shape(model)[1:3] if is_channels_last(model) else _input_shape(model)[2:]


def _is_image(model: onnx.ModelProto) -> bool:
    shape = _input_shape(model)
    if len(shape) != 4:
        return False
    return (is_channels_last(model) or shape[1] in (3, None)) and len(set(_sides(model)) - {None}) <= 1
