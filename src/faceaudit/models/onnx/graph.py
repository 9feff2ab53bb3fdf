"""Read, inspect and repair ONNX graphs. Imports no torch."""

from collections.abc import Iterator
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx import external_data_helper, numpy_helper

from faceaudit.data.images.framing import Size, as_size
from faceaudit.errors import UserError
from faceaudit.models.kinds import refuse_other_kinds

_INPUT_TYPES = (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16, onnx.TensorProto.DOUBLE, onnx.TensorProto.UINT8)


def read_onnx(path: Path, *, weights: bool = True) -> onnx.ModelProto:
    """Return the model at `path`, reduced to one input, the image.

    Older exporters list weights among the inputs, and quantisers leave the names of those that they replace. That
    stops engines from optimising the model, or from running it at all.

    Args:
        weights: Whether to read weights that are kept in files beside the model.
    """
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except (OSError, DecodeError, ValueError, onnx.checker.ValidationError) as error:
        refuse_other_kinds(path)
        raise UserError(f"{path} is missing, truncated or not an ONNX model; fetch it again ({error})") from error
    graph = model.graph
    if not graph.output or not model.opset_import:
        refuse_other_kinds(path)
        raise UserError(f"{path} is truncated or not an ONNX model; fetch it again")
    defined = {tensor.name for tensor in graph.initializer} | {name for node in graph.node for name in node.output}
    used = {name for node in graph.node for name in node.input}
    for value in [value for value in graph.input if value.name in defined or value.name not in used]:
        graph.input.remove(value)
    model.ir_version = max(model.ir_version, 4)  # Before version 4, weights had to be inputs.

    if len(graph.input) != 1 or graph.input[0].type.tensor_type.elem_type not in _INPUT_TYPES or not _is_image(model):
        found = ", ".join(onnx.helper.printable_value_info(value).lstrip("%") for value in graph.input[:3])
        raise UserError(
            f"{path} takes {found or 'no input'}; export it with one input of colour images, as floats or uint8, "
            "(batch, 3, height, width) or (batch, height, width, 3)"
        )
    for tensor in _external_tensors(model.graph) if weights else ():
        _load_external(tensor, path)
    return model


def onnx_input_size(path: Path) -> Size | None:
    """Return the size of the images that an ONNX model takes, or None if it takes any."""
    return input_size(read_onnx(path, weights=False))


def external_files(path: Path) -> set[str]:
    """Return the names of the files, relative to the model's folder, in which it keeps weights."""
    tensors = _external_tensors(read_onnx(path, weights=False).graph)
    return {entry.value for tensor in tensors for entry in tensor.external_data if entry.key == "location"}


def _external_tensors(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    yield from filter(external_data_helper.uses_external_data, [*graph.initializer, *(one.t for one in attributes)])
    for attribute in attributes:
        yield from _external_tensors(attribute.g)


def _load_external(tensor: onnx.TensorProto, model: Path) -> None:
    """Read a tensor from its file. onnx follows no link, but in a Hub cache both model and weights are links."""
    [location] = (entry for entry in tensor.external_data if entry.key == "location")
    named = model.parent / location.value
    file = named.resolve()
    if not any(file.is_relative_to(folder) for folder in (model.parent.resolve(), model.resolve().parent)):
        raise UserError(f"{model} keeps weights in {named}, which leads out of its folder; copy both into one folder")
    location.value = file.name
    try:
        external_data_helper.load_external_data_for_tensor(tensor, str(file.parent))
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        raise UserError(f"{model} keeps weights in {named}; put a whole copy of that file there ({error})") from error


def with_output(model: onnx.ModelProto, name: str) -> onnx.ModelProto:
    """Return a copy with only the named output."""
    single = onnx.ModelProto()
    single.CopyFrom(model)
    del single.graph.output[:]
    single.graph.output.append(next(output for output in model.graph.output if output.name == name))
    return single


def input_size(model: onnx.ModelProto) -> Size | None:
    """Return the size of the model's input, or None if a side is free."""
    return as_size(_sides(model)) if all(_sides(model)) else None


def takes_bytes(model: onnx.ModelProto) -> bool:
    """Return whether the model's input is uint8."""
    return model.graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.UINT8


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
    return is_channels_last(model) or shape[1] in (3, None)
