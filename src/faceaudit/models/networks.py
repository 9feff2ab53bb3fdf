"""Build the network that a model's specification names."""

import importlib
import inspect
import sys
from pathlib import Path

from torch import nn

from faceaudit.data.images.framing import sides
from faceaudit.errors import UserError
from faceaudit.models.architectures.iresnet import AdaFaceResNet, IResNet
from faceaudit.models.architectures.lbfc import LeviHassner
from faceaudit.models.architectures.vit_face import ViTFace
from faceaudit.models.catalogue import checked_options
from faceaudit.models.checkpoints import load_checkpoint
from faceaudit.models.libraries.carried import library_of
from faceaudit.models.selection import AnyNetwork, as_specified
from faceaudit.models.spec import ModelSpec


def build_network(spec: ModelSpec, *, pretrained: bool = True, head: bool = False) -> AnyNetwork:
    """Return the network of `spec`, with the output that it names.

    Args:
        pretrained: Without it, weights are neither read nor downloaded if avoidable.
        head: Whether a library's model keeps its classifier.
    """
    return as_specified(_whole_network(spec, pretrained, head), spec)


def _whole_network(spec: ModelSpec, pretrained: bool, head: bool) -> AnyNetwork:
    name, size, options = spec.architecture, spec.preprocessing.seen, checked_options(spec)
    network: nn.Module
    if name == "onnx":
        from faceaudit.models.onnx.network import OnnxNetwork

        return OnnxNetwork.read(_required_weights(spec), size)
    if name == "exported":
        from faceaudit.models.libraries.exported import ExportedNetwork

        return ExportedNetwork(_required_weights(spec))
    if name == "instructblip":
        from faceaudit.models.architectures.instructblip import InstructBlip

        return InstructBlip(_required_weights(spec), options)
    if library := library_of(name):
        builder = importlib.import_module(f"faceaudit.models.libraries.from_{library}")
        return builder.build(spec, pretrained=pretrained, head=head)
    side = sides(size)[0]  # The built-in architectures take squares.
    if ":" in name:
        network = _from_function(spec)
    elif name == "fairface_resnet34":
        from faceaudit.models.architectures.fairface import FairFaceResNet

        network = FairFaceResNet(options)
    elif name == "lbfc":
        network = LeviHassner(side, options)
    elif name == "vit_face":
        network = ViTFace(side, options)
    elif options is not None:
        layout = IResNet if name.startswith("iresnet") else AdaFaceResNet
        network = layout(int("".join(filter(str.isdigit, name))), side, options)
    else:
        raise UserError(f"unknown architecture '{name}'; see faceaudit.models.catalogue.ARCHITECTURES")
    if pretrained and spec.weights:
        load_checkpoint(network, Path(spec.weights))
    return network


def _required_weights(spec: ModelSpec) -> Path:
    if not spec.weights:
        raise UserError(f"an {spec.architecture} model cannot be built without its weights; set 'weights'")
    return Path(spec.weights)


def _from_function(spec: ModelSpec) -> nn.Module:
    """Return what the user's `module:function` builds. The module is installed, or lies in the current folder."""
    module_name, _, function_name = spec.architecture.partition(":")
    if str(Path.cwd()) not in sys.path:
        sys.path.insert(0, str(Path.cwd()))
    importlib.invalidate_caches()
    try:
        module = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        raise UserError(
            f"model '{spec.architecture}': there is no module '{error.name}'; install it, or put it in {Path.cwd()}"
        ) from error
    function = getattr(module, function_name, None)
    if not callable(function):
        raise UserError(f"model '{spec.architecture}': {module.__file__} has no function '{function_name}'")
    try:
        inspect.signature(function).bind(**spec.options)
    except TypeError as error:
        raise UserError(f"model '{spec.architecture}': {error}; its options are its keyword arguments") from error
    network = function(**spec.options)
    if not isinstance(network, nn.Module):
        raise UserError(f"model '{spec.architecture}' returned a {type(network).__name__}; return a torch.nn.Module")
    return network.cpu().float()
