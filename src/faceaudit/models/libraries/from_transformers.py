"""Build the image models of transformers, by their name on the Hub or from a folder. No code of theirs is run."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from faceaudit.errors import UserError
from faceaudit.models.libraries.carried import Carried
from faceaudit.models.libraries.transforms import preprocessing_of
from faceaudit.models.spec import ModelSpec
from faceaudit.telemetry import switch_off_telemetry


class _Output(nn.Module):
    """A transformers model, reduced to its `logits`, its `pooler_output` or its class token."""

    def __init__(self, model: Any, output: str) -> None:
        super().__init__()
        self.model, self.output = model, output

    def forward(self, x: Tensor) -> Tensor:
        outputs = getattr(self.model, "get_image_features", self.model)(pixel_values=x, return_dict=True)
        return (outputs.last_hidden_state[:, 0] if self.output == "token" else outputs[self.output]).flatten(1)


def build(spec: ModelSpec, *, pretrained: bool, head: bool) -> nn.Module:
    """Return a classifier if `head` asks for one, and else what its last layer takes, or a backbone's pooled output."""
    name = spec.weights or spec.architecture.removeprefix("transformers:")
    if unknown := spec.options.keys() - {"revision"}:
        raise UserError(f"a transformers model has no option '{unknown.pop()}'; it has only 'revision'")
    with _explained(name):
        from transformers import AutoConfig, AutoModel, AutoModelForImageClassification

        classifies = _classifies(AutoConfig.from_pretrained(name, trust_remote_code=False, **spec.options))
        model, loading = (AutoModelForImageClassification if classifies else AutoModel).from_pretrained(
            name, dtype=torch.float32, trust_remote_code=False, output_loading_info=True, **spec.options
        )
    # transformers gives random weights to the layers that a checkpoint lacks.
    missing = sorted(loading["missing_keys"])
    if needed := [key for key in missing if not key.startswith("pooler.")]:
        raise UserError(f"{name} lacks {len(needed)} of its model's tensors (first: {needed[0]})")
    if model.main_input_name != "pixel_values" and not hasattr(model, "get_image_features"):
        raise UserError(f"{name} is a {type(model).__name__}, which takes no images")
    if head and not classifies:
        raise UserError(f"{name} is a backbone, with no outputs for classes; give a model that was saved with its head")
    if classifies and not head:
        heads = [key for key, _ in model.named_children() if "classifier" in key]
        if len(heads) != 1:
            raise UserError(f"{name} has no single classifier to take off; save its backbone alone")
        model.set_submodule(heads[0], nn.Identity())
    return _Output(model, "logits" if classifies else "token" if missing else "pooler_output")


def carried(name: str, revision: str) -> Carried:
    """Return a model's image processor, its class names, and for a model on the Hub the commit that has them."""
    with _explained(name):
        from huggingface_hub import hf_hub_download
        from transformers import AutoConfig, AutoImageProcessor

        pinned = {}
        if not Path(name).is_dir():
            pinned["revision"] = Path(hf_hub_download(name, "config.json", revision=revision or None)).parent.name
        config = AutoConfig.from_pretrained(name, trust_remote_code=False, **pinned)
        preprocessing = {}
        if pinned or any(Path(name).glob("*processor_config.json")):
            processor = AutoImageProcessor.from_pretrained(name, trust_remote_code=False, **pinned)
            preprocessing = preprocessing_of(lambda image: processor(image, return_tensors="pt")["pixel_values"][0])
    classes = [str(label) for _, label in sorted(config.id2label.items())] if _classifies(config) else []
    named = len(classes) > 1 and not classes[0].startswith("LABEL_")
    return Carried(preprocessing=preprocessing, classes=tuple(classes) if named else None, options=pinned)


def _classifies(config: Any) -> bool:
    return any("ForImageClassification" in name for name in config.architectures or ())


@contextmanager
def _explained(name: str) -> Iterator[None]:
    switch_off_telemetry()
    from transformers.utils import logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise UserError(f"transformers could not load {name}: {' '.join(str(error).split())[:300]}") from error
