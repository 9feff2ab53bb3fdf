"""Build the network that a model's specification names."""

import importlib
import inspect
import sys
from pathlib import Path

from torch import nn

from faceaudit.errors import UserError
from faceaudit.models.architectures.iresnet import AdaFaceResNet, IResNet
from faceaudit.models.architectures.lbfc import LeviHassner
from faceaudit.models.architectures.vit_face import ViTFace
from faceaudit.models.catalogue import checked_options
from faceaudit.models.checkpoints import load_checkpoint
from faceaudit.models.spec import ModelSpec
from faceaudit.telemetry import switch_off_telemetry


def build_network(spec: ModelSpec, *, pretrained: bool = True) -> nn.Module:
    """Return the network of `spec`. Without `pretrained`, weights are neither read nor downloaded if avoidable."""
    name, size, options = spec.architecture, spec.preprocessing.size, checked_options(spec)
    network: nn.Module
    if name == "onnx":
        from faceaudit.models.onnx.network import OnnxNetwork

        return OnnxNetwork(_required_weights(spec), size)
    if name == "instructblip":
        from faceaudit.models.architectures.instructblip import InstructBlip

        return InstructBlip(_required_weights(spec), options)
    if name.startswith("timm:"):
        return _from_timm(spec, pretrained)
    if ":" in name:
        network = _from_function(spec)
    elif name == "fairface_resnet34":
        from faceaudit.models.architectures.fairface import FairFaceResNet

        network = FairFaceResNet(options)
    elif name == "lbfc":
        network = LeviHassner(size, options)
    elif name == "vit_face":
        network = ViTFace(size, options)
    elif options is not None:
        layout = IResNet if name.startswith("iresnet") else AdaFaceResNet
        network = layout(int("".join(filter(str.isdigit, name))), size, options)
    else:
        raise UserError(f"unknown architecture '{name}'; see faceaudit.models.catalogue.ARCHITECTURES")
    if pretrained and spec.weights:
        load_checkpoint(network, Path(spec.weights))
    return network


def _required_weights(spec: ModelSpec) -> Path:
    if not spec.weights:
        raise UserError(f"an {spec.architecture} model cannot be built without its weights; set 'weights'")
    return Path(spec.weights)


def _from_timm(spec: ModelSpec, pretrained: bool) -> nn.Module:
    """Return a timm backbone without its classifier, unless the option `num_classes` keeps it."""
    switch_off_telemetry()
    import timm

    name = spec.architecture.removeprefix("timm:")
    options = {"num_classes": 0, "pretrained": True, **spec.options}
    options["pretrained"] = options["pretrained"] and pretrained and not spec.weights
    try:
        if timm.is_model(name) and getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False):
            options.setdefault("img_size", spec.preprocessing.size)
        network = timm.create_model(name, **options)
    except (RuntimeError, TypeError, OSError) as error:
        raise UserError(
            f"timm could not make {name}: {str(error).splitlines()[0]} Check its name and options; "
            f"without a network, name a local copy as timm:{name}:CHECKPOINT"
        ) from error
    if pretrained and spec.weights:
        heads = () if options["num_classes"] else network.pretrained_cfg.get("classifier") or ()
        load_checkpoint(network, Path(spec.weights), skip=[heads] if isinstance(heads, str) else heads)
    return network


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
