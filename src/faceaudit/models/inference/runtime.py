"""Choose a device and a precision, and prepare a model for fast inference in batches.

torch is imported only for a model or a device of its own.
"""

from __future__ import annotations

import copy
import logging
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from faceaudit.data.images.framing import Size, sides
from faceaudit.errors import UserError
from faceaudit.models.inference.arrays import (
    Array,
    Device,
    Host,
    Precision,
    Runner,
    library,
    memory_errors,
    normalise,
    per_channel,
    put,
    scaled_batch,
)
from faceaudit.models.inference.compiled import CompiledModel, CompiledNetwork

if TYPE_CHECKING:
    import torch

    from faceaudit.models.base import FaceModel
    from faceaudit.models.classifier import Classifier

logger = logging.getLogger(__name__)

_BATCH_OF_ENGINES = 256
_NO_MEMORY = "{} has too little free memory for this model; free some, or use another device"
_DRIVER = Path("/proc/driver/nvidia/version")
# Where else a GPU that torch can use shows: in a sandbox, under WSL, on a Jetson, and with ROCm.
_DEVICE_FILES = tuple(Path("/dev", name) for name in ("nvidiactl", "dxg", "nvmap", "kfd"))
_OLDEST_DRIVERS = {"12": 525, "13": 580}  # for each major version of CUDA
_OLDER_BUILD = "install the cu126 wheels of torch and torchvision, which serve sm_50 to sm_90"


def means_cpu(name: str) -> bool:
    """Return whether a device's name stands for the CPU. torch is asked only if the machine may have a GPU."""
    no_sign = name == "auto" and not _promised_gpu() and not any(map(Path.exists, (_DRIVER, *_DEVICE_FILES)))
    return name == "cpu" or no_sign or choose_device(name).type == "cpu"


def choose_device(name: str) -> torch.device:
    """Return the device called `auto`, `cpu`, `cuda` or `cuda:N`. A job that was promised a GPU never gets the CPU."""
    import torch

    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise UserError(f"unknown device '{name}'; use auto, cpu, cuda or cuda:N")
    if name == "cpu":
        return torch.device("cpu")
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if name == "auto" and not count:
        if _promised_gpu():
            raise UserError(f"Slurm gave this job a GPU, but torch finds none. {_why_no_gpu()}")
        if _DRIVER.exists() and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1"):
            logger.warning("This machine has an NVIDIA driver, but the job runs on the CPU. %s", _why_no_gpu())
        return torch.device("cpu")
    index = int(name.partition(":")[2] or 0)
    if index >= count:
        cure = "Choose another device." if count else _why_no_gpu()
        raise UserError(f"the device is {name}, but torch finds {count or 'no'} CUDA device(s). {cure}")
    _require_kernels(index)
    return torch.device("cuda", index)


def _promised_gpu() -> bool:
    """Return whether Slurm gave this job a GPU."""
    given = os.environ.get("SLURM_JOB_GPUS") or os.environ.get("SLURM_STEP_GPUS")
    return bool(given) or os.environ.get("SLURM_GPUS_ON_NODE", "0") != "0"


def _why_no_gpu() -> str:
    """Return what may keep torch from a GPU, with the versions of its CUDA and of the driver, and the cure."""
    import torch

    if not (cuda := torch.version.cuda):
        return f"torch {torch.__version__} is no CUDA build: install one, or set the device to cpu."
    needed = _OLDEST_DRIVERS.get(cuda.partition(".")[0], 0)
    if not (found := _DRIVER.exists() and re.search(r"\b(\d{3,})\.[\d.]+", _DRIVER.read_text())):
        return "No NVIDIA driver is loaded: use a machine with one, or set the device to cpu."
    if int(found[1]) >= needed:
        return f"Driver {found[0]} suits CUDA {cuda}: check nvidia-smi and $CUDA_VISIBLE_DEVICES."
    return (
        f"This torch is built for CUDA {cuda}, which needs driver {needed}, and the driver is {found[0]}: update it, "
        f"{_OLDER_BUILD}, or set the device to cpu."
    )


def _require_kernels(index: int) -> None:
    """Raise UserError for a card that this build of torch has no code for, and which would fail in its first pass."""
    import torch

    major, minor = torch.cuda.get_device_capability(index)
    card, listed = 10 * major + minor, " ".join(torch.cuda.get_arch_list())
    built = [(kind, int(number)) for kind, number in re.findall(r"(sm|compute)_(\d+)", listed)]
    # Machine code runs on later cards of its own generation, and `compute` code on all later ones.
    if built and not any(number <= card and (kind == "compute" or number // 10 == major) for kind, number in built):
        cure = _OLDER_BUILD if card < max(number for _, number in built) else "install torch's build for a later CUDA"
        raise UserError(
            f"{torch.cuda.get_device_name(index)} is sm_{card}, and this torch, built for CUDA {torch.version.cuda}, "
            f"runs on {listed}: use another card, or {cure}."
        )


def half_precision(device: torch.device) -> Literal["float16", "bfloat16"] | None:
    """Return the 16-bit type that the device computes natively, and so faster than float32, if there is one."""
    import torch

    if device.type == "cuda":
        return "float16" if torch.cuda.get_device_capability(device) >= (7, 0) else None
    return "bfloat16" if torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported() else None


def prepare(
    model: FaceModel | Classifier | CompiledModel,
    device: Device,
    precision: Precision = "float32",
    *,
    passes: int = 0,
    state: Path | None = None,
) -> Runner:
    """Return a function that computes the outputs of `model` as fast as possible. `model` is not changed.

    The function takes RGB crops on `device`, (batch, 3, size, size), of any type, number and strides, and returns
    float32 rows on `device`. It chooses its own batch size, and lowers it when the GPU runs out of memory.

    Args:
        device: `Host` serves only a compiled network.
        precision: The type of the operands of convolutions and matrix products. float32 never means TF32.
        passes: How many images will come, to decide whether a slower start-up pays off.
        state: The job's folder for partial results, which keeps a timed choice for a resumed job.
    """
    device = device if isinstance(device, Host) else library(device).device(device)
    preprocessing = model.preprocessing
    try:
        with _exactly(device):
            if isinstance(network := getattr(model, "network", None), CompiledNetwork):
                engine = network.engine(device, precision, passes)
                mean, std = (per_channel(values, device) for values in (preprocessing.mean, preprocessing.std))
                run, batch_size = lambda pixels: engine(normalise(pixels, preprocessing, mean, std)), _BATCH_OF_ENGINES
            else:
                run, batch_size = _optimised(model, device, precision, passes, state)
    except memory_errors(device) as error:
        raise UserError(_NO_MEMORY.format(device)) from error
    return _Batched(run, device, preprocessing.size, batch_size)


def _optimised(model: Any, device: Any, precision: Precision, passes: int, state: Path | None) -> tuple[Runner, int]:
    """Return the runner of a model of torch, and its batch size."""
    from faceaudit.models.base import probe_images
    from faceaudit.models.classifier import Classifier
    from faceaudit.models.inference.tuning import optimise

    model = _copy_to(model.as_face_model() if isinstance(model, Classifier) else model, device).eval()
    return optimise(model, probe_images(model.preprocessing.size).to(device), precision, passes, state)


@contextmanager
def _exactly(device: Device) -> Iterator[None]:
    """Switch off gradients and TF32 on a device of torch."""
    with ExitStack() as stack:
        if not isinstance(device, Host):
            from faceaudit.models.base import without_tf32

            stack.enter_context(library(device).no_grad())
            stack.enter_context(without_tf32())
        yield


class _Batched:
    """A runner that splits its images into nearly equal batches. `batch_size` is for 112 px, and is scaled."""

    def __init__(self, run: Runner, device: Device, size: Size, batch_size: int) -> None:
        self.run, self.device = run, device
        self.shape = (3, *sides(size))
        self.batch_size = scaled_batch(batch_size, sides(size))

    def __call__(self, pixels: Array) -> Array:
        if pixels.shape[1:] != self.shape:
            raise ValueError(
                f"expected crops shaped (batch, {', '.join(map(str, self.shape))}), got {tuple(pixels.shape)}"
            )
        if not len(pixels):
            return self(put(np.zeros((1, *self.shape), np.uint8), self.device))[:0]
        arrays = library(pixels)
        split = np.array_split if arrays is np else arrays.tensor_split
        while True:
            batches = split(pixels, -(-len(pixels) // self.batch_size))
            try:
                with _exactly(self.device):
                    return arrays.concat([self.run(batch) for batch in batches])
            except memory_errors(self.device) as error:
                if len(batches[0]) == 1:
                    raise UserError(_NO_MEMORY.format(self.device)) from error
            self.batch_size = len(batches[0]) // 2
            logger.warning("Out of memory on %s; lowering the batch size to %d", self.device, self.batch_size)
            if self.device.type == "cuda":
                arrays.cuda.empty_cache()


def _copy_to(model: FaceModel, device: torch.device) -> FaceModel:
    """Return a copy of `model`, made straight on the device. Frozen weights that are there already are shared."""
    from torch import nn

    moved: dict[int, object] = {
        id(weight): nn.Parameter(weight.detach().to(device, copy=weight.requires_grad), requires_grad=False)
        for weight in model.parameters()
    }
    return copy.deepcopy(model, moved).to(device)
