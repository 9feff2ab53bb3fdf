"""Build timm's models."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from torch import nn

from faceaudit.errors import UserError
from faceaudit.models.checkpoints import head_width, load_checkpoint
from faceaudit.models.libraries.carried import Carried
from faceaudit.models.libraries.transforms import preprocessing_of
from faceaudit.models.spec import ModelSpec
from faceaudit.telemetry import switch_off_telemetry


def build(spec: ModelSpec, *, pretrained: bool, head: bool) -> nn.Module:
    """Return a timm model. It has its classifier if `head` or the option `num_classes` asks for that."""
    name = spec.architecture.removeprefix("timm:")
    options = {**({} if head else {"num_classes": 0}), "pretrained": True, **spec.options}
    options["pretrained"] = options["pretrained"] and pretrained and not spec.weights
    with _explained(name):
        import timm

        if timm.is_model(name) and getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False):
            options.setdefault("img_size", spec.preprocessing.seen)
        network = timm.create_model(name, **options)
    if pretrained and spec.weights:
        heads = network.pretrained_cfg.get("classifier") or []
        heads = [heads] if isinstance(heads, str) else heads
        if heads and "num_classes" not in options:
            network.reset_classifier(head_width(Path(spec.weights), heads[0]))
        load_checkpoint(network, Path(spec.weights), skip=() if network.num_classes else heads)
    return network


def carried(name: str, revision: str) -> Carried:
    """Return the transform that timm evaluates a model with, and the class names that a model on the Hub has."""
    with _explained(name):
        import timm

        settings = timm.create_model(name, pretrained=False).pretrained_cfg
    transform = timm.data.create_transform(**timm.data.resolve_data_config(pretrained_cfg=settings))
    return Carried(preprocessing=preprocessing_of(transform), classes=settings.get("label_names"))


@contextmanager
def _explained(name: str) -> Iterator[None]:
    switch_off_telemetry()
    try:
        yield
    except (RuntimeError, TypeError, OSError) as error:
        raise UserError(
            f"timm could not make {name}: {str(error).splitlines()[0]} Check its name and options; "
            f"without a network, name a local copy as timm:{name}:CHECKPOINT"
        ) from error
