"""Load models, and save those that faceaudit trains."""

from collections.abc import Sequence
from pathlib import Path

from safetensors.torch import save
from torch import nn

from faceaudit.data.images.framing import size_text
from faceaudit.errors import UserError
from faceaudit.files import atomic
from faceaudit.models.base import FaceModel
from faceaudit.models.catalogue import FINISHED
from faceaudit.models.checkpoints import load_weights, read_safetensors
from faceaudit.models.classifier import Classifier, attach_head
from faceaudit.models.description import Description, read_description
from faceaudit.models.networks import build_network
from faceaudit.models.selection import select
from faceaudit.models.spec import ModelSpec


def load_model(spec: ModelSpec, *, head: bool = False) -> FaceModel:
    """Return the model of `spec`, on the CPU and in eval mode.

    Its output is an embedding. Classifiers give logits instead: a user's own, one that faceaudit trained, the
    FairFace ResNet (female, male), and a library's model with its `head`.
    """
    if spec.weights and Path(spec.weights).is_file() and (ours := read_description(Path(spec.weights))):
        if spec.preprocessing.size != (size := ours.spec.preprocessing.size):
            wanted, given = size_text(size), size_text(spec.preprocessing.size)
            raise UserError(f"{spec.weights} was trained at {wanted} px, not {given}; use size {wanted}")
        trained = load_trained(Path(spec.weights))
        network = (trained.as_face_model() if isinstance(trained, Classifier) else trained).network
        if spec.architecture == "trained" and spec.output is not None:
            network = select(network, spec.preprocessing.seen, spec.output)
    elif spec.architecture == "trained":
        raise UserError(f"{spec.weights} does not exist or was not written by faceaudit; check its path")
    else:
        network = build_network(spec, head=head)
    return FaceModel(network, spec.preprocessing).eval()


def build_classifier(spec: ModelSpec, classes: Sequence[str], *, frozen: bool, hidden: bool = False) -> Classifier:
    """Load the model of `spec`, and return it with the new layers of `attach_head`."""
    if spec.architecture in FINISHED and not frozen:
        raise UserError(f"{spec.weights} is an exported model, whose weights cannot be trained; freeze the encoder")
    return attach_head(load_model(spec), spec, classes, frozen=frozen, hidden=hidden)


def save_model(model: FaceModel | Classifier, spec: ModelSpec, path: Path, metadata: dict[str, str]) -> None:
    """Write a self-describing safetensors file, atomically. `read_description` returns its `metadata`.

    A frozen encoder is left out if `spec` says where its weights come from.
    """
    classifier = model if isinstance(model, Classifier) else None
    frozen = classifier is not None and classifier.frozen
    published = spec.architecture.startswith("timm:") and spec.options.get("pretrained", True)
    holds_encoder = not (frozen and (spec.weights or published))
    description = Description(
        spec=spec.model_copy(update={"weights": spec.weights and str(Path(spec.weights).absolute())}),
        classes=classifier.classes if classifier else None,
        frozen=frozen,
        holds_encoder=holds_encoder,
        metadata=metadata,
    )
    tensors = _stored_part(model, description).state_dict()
    with atomic(path) as scratch:
        scratch.write_bytes(
            save({key: value.contiguous().to("cpu", copy=True) for key, value in tensors.items()}, description.header())
        )


def load_trained(path: Path, encoder: FaceModel | None = None) -> FaceModel | Classifier:
    """Return the model that `save_model` wrote, in eval mode.

    Args:
        encoder: The frozen encoder of a classifier, if it is loaded already. Ignored if the file holds its own.
    """
    description = read_description(path)
    if description is None:
        raise UserError(f"{path} was not written by faceaudit; name other checkpoints as ARCHITECTURE:CHECKPOINT")
    spec = description.spec
    if description.holds_encoder and spec.architecture != "trained":
        encoder = FaceModel(build_network(spec, pretrained=False), spec.preprocessing)
    elif description.holds_encoder or encoder is None:
        encoder = load_model(spec)

    model: FaceModel | Classifier = encoder
    weights = read_safetensors(path)
    if description.classes is not None:
        model = attach_head(
            encoder, spec, description.classes, frozen=description.frozen, hidden="neck.0.bias" in weights
        )
    load_weights(_stored_part(model, description), weights, path)
    return model.eval()


def _stored_part(model: FaceModel | Classifier, description: Description) -> nn.Module:
    if isinstance(model, Classifier) and not description.holds_encoder:
        return nn.ModuleDict({"neck": model.neck, "head": model.head})
    return model
