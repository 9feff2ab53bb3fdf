"""Read published checkpoints without running any code that they name."""

import logging
import pickle
import re
import zipfile
from collections import Counter, OrderedDict
from collections.abc import Collection
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from faceaudit.errors import UserError
from faceaudit.models.base import Network, Weights
from faceaudit.models.checkpoints.unzipped import read_unzipped
from faceaudit.models.kinds import refuse_other_kinds

logger = logging.getLogger(__name__)

# What trainers save beside the weights: callbacks, arguments, scores and paths.
_BOOKKEEPING = re.compile(
    r"(pytorch_lightning|lightning|lightning_fabric|torchmetrics|argparse|omegaconf|easydict|pathlib|numpy|typing)\..+"
    r"|collections\.defaultdict|builtins\.(dict|list|tuple|int|float|str|bool)"
)
# DataParallel, torch.compile, AdaFace's Lightning module and CVLface's wrappers.
_WRAPPERS = ("module.", "_orig_mod.", "model.", "net.")


class _Placeholder:
    """A placeholder for a pickled object, so that the object's own class is never imported or called."""

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


def load_checkpoint(network: nn.Module, path: Path, skip: Collection[str] = ()) -> None:
    """Load a state dict, a Lightning file or safetensors, without the layers named in `skip`.

    The network's tensors may lie under a prefix, beside others such as a head's.
    """
    expected = {key for key in network.state_dict() if not key.endswith("num_batches_tracked")}
    weights = unwrap(read_checkpoint(path), expected)

    def under(prefix: str) -> Weights:
        inner = {key.removeprefix(prefix): value for key, value in weights.items() if key.startswith(prefix)}
        inner = {key: value for key, value in inner.items() if not any(key.startswith(f"{name}.") for name in skip)}
        return network.adapt(inner) if isinstance(network, Network) else inner

    prefix = ""
    if not expected <= under("").keys():
        counts = Counter(key[: dot.end()] for key in weights for dot in re.finditer(r"\.", key))
        found = [one for one, count in counts.items() if count >= len(expected) and expected <= under(one).keys()]
        if len(found) > 1:
            raise UserError(
                f"{path} holds the network under each of {' and '.join(found)}; save the one to audit alone"
            )
        if found:
            [prefix] = found
            if others := sorted({key.partition(".")[0] for key in weights if not key.startswith(prefix)}):
                logger.warning("%s: the tensors under '%s' are used, and not %s", path, prefix, ", ".join(others))
    load_weights(network, under(prefix), path)


def head_width(path: Path, layer: str) -> int:
    """Return how many outputs the classifier `layer` has in a checkpoint."""
    weights = read_checkpoint(path)
    if not (found := [key for key in weights if f".{key}".endswith(f".{layer}.weight")]):
        raise UserError(f"{path} has no classifier '{layer}.weight'; build a head of your own in a module:function")
    return len(weights[min(found, key=len)])


def read_checkpoint(path: Path) -> Weights:
    """Return the tensors of a safetensors or torch file by name. Those of an inner dictionary get its key in front."""
    if not path.is_file():
        refuse_other_kinds(path)
        raise UserError(f"the checkpoint {path} does not exist or is not a file; check its path")
    if path.suffix == ".safetensors":
        return read_safetensors(path)
    content = _read_pickle(path)
    for key in ("state_dict", "model_state_dict", "model"):
        if isinstance(content, dict) and isinstance(content.get(key), dict):
            content = content[key]
    if not (weights := _tensors(content)):
        raise UserError(f"{path} holds no state dict; save the weights with torch.save(model.state_dict(), path)")
    return weights


def _tensors(content: Any) -> Weights:
    found: Weights = {}
    for key, value in content.items() if isinstance(content, dict) else ():
        inner = {f"{key}.{name}": tensor for name, tensor in _tensors(value).items()}
        found |= {str(key): value} if isinstance(value, Tensor) else inner
    return found


def read_safetensors(path: Path, prefixes: tuple[str, ...] = ("",)) -> Weights:
    """Return the tensors whose names start with one of `prefixes`. The others are not read."""
    try:
        with safe_open(path, framework="pt") as file:
            return {key: file.get_tensor(key) for key in file.offset_keys() if key.startswith(prefixes)}
    except (OSError, SafetensorError) as error:
        raise UserError(f"{path} is missing, truncated or not a safetensors file; fetch it again") from error


def unwrap(weights: Weights, expected: Collection[str]) -> Weights:
    """Return `weights` without the prefixes of wrapper modules, or the margin head that AdaFace saves too."""
    for prefix in _WRAPPERS:
        inner = {key: value for key, value in weights.items() if prefix != "model." or not key.startswith("head.")}
        if inner and all(key.startswith(prefix) and key not in expected for key in inner):
            return unwrap({key.removeprefix(prefix): value for key, value in inner.items()}, expected)
    return weights


def load_weights(module: nn.Module, weights: Weights, source: Path, *, assign: bool = False) -> None:
    """Load `weights` into `module`. A missing, extra or misshapen tensor is an error that names `source`."""
    expected = module.state_dict()
    # Batch norm's counters affect no result, and old checkpoints have none.
    weights = {key: value for key, value in expected.items() if key.endswith("num_batches_tracked")} | weights
    problems = {
        "missing": [key for key in expected if key not in weights],
        "extra": [key for key in weights if key not in expected],
        "of another shape": [
            f"{key} is {tuple(weights[key].shape)}, not {tuple(value.shape)}"
            for key, value in expected.items()
            if key in weights and weights[key].shape != value.shape
        ],
    }
    if found := [f"{len(keys)} {kind} (first: {keys[0]})" for kind, keys in problems.items() if keys]:
        raise UserError(
            f"the tensors in {source} do not fit {type(module).__name__}: {'; '.join(found)}. "
            "Check the architecture, its options and the size"
        )
    module.load_state_dict(weights, assign=assign)


def _read_pickle(path: Path) -> Any:
    try:
        if not zipfile.is_zipfile(path):
            return read_unzipped(path)
        names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
        stand_ins: list[Any] = [
            (OrderedDict if name.lower().endswith("dict") and name != "collections.defaultdict" else _Placeholder, name)
            for name in names
            if _BOOKKEEPING.fullmatch(name)
        ]
        with torch.serialization.safe_globals(stand_ins):
            return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # A damaged pickle can raise nearly any type.
        refuse_other_kinds(path)
        if isinstance(error, pickle.UnpicklingError) and (code := re.search(r"GLOBAL (\S+)", str(error))):
            raise UserError(
                f"{path} names code ({code[1]}), and faceaudit runs no code from a checkpoint; "
                "save the weights alone, with torch.save(model.state_dict(), path)"
            ) from error
        raise UserError(
            f"{path} is truncated, or not a state dict saved by torch; fetch it again, or save the weights with "
            "torch.save(model.state_dict(), path)"
        ) from error
