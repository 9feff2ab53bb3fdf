"""Build torchvision's classification models."""

from pathlib import Path
from typing import Any

import torchvision
from torch import nn

from faceaudit.errors import UserError
from faceaudit.models.checkpoints import head_width, load_checkpoint
from faceaudit.models.libraries.carried import Carried
from faceaudit.models.libraries.transforms import preprocessing_of
from faceaudit.models.spec import ModelSpec


def build(spec: ModelSpec, *, pretrained: bool, head: bool) -> nn.Module:
    """Return a torchvision model, with its last linear layer if `head` asks for that."""
    source = spec.architecture.removeprefix("torchvision:")
    name, published = _published(source)
    try:
        network = torchvision.models.get_model(name, weights=None if spec.weights else published, **spec.options)
    except (TypeError, ValueError, OSError) as error:
        raise UserError(
            f"torchvision could not make {source}: {str(error).splitlines()[0]}. Check its options; "
            f"without a network, name a local copy as torchvision:{source}:CHECKPOINT"
        ) from error
    layers = [(key, layer) for key, layer in network.named_modules() if isinstance(layer, nn.Linear)]
    if not layers:
        raise UserError(f"torchvision's {name} ends in no linear layer; build it in a module:function")
    key, last = layers[-1]
    if not head:
        network.set_submodule(key, nn.Identity())
    elif spec.weights:
        network.set_submodule(key, nn.Linear(last.in_features, head_width(Path(spec.weights), key)))
    if pretrained and spec.weights:
        load_checkpoint(network, Path(spec.weights), skip=() if head else [key])
    return network


def carried(name: str, revision: str) -> Carried:
    """Return the transform of a model's published weights."""
    return Carried(preprocessing=preprocessing_of(_published(name)[1].transforms()))


def _published(source: str) -> tuple[str, Any]:
    """Return the model's name and its published weights, given `NAME` or `NAME.WEIGHTS`."""
    name, _, tag = source.partition(".")
    if name.lower() not in torchvision.models.list_models(torchvision.models):
        raise UserError(f"torchvision has no classification model '{name}'; torchvision.models.list_models() has names")
    known = torchvision.models.get_model_weights(name).__members__
    if tag and tag.upper() not in known:
        raise UserError(f"torchvision's {name} has no weights '{tag}'; it has {', '.join(known)}")
    return name, known[tag.upper() or "DEFAULT"]
