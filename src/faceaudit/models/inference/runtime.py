"""Choose a device and a precision, and prepare a model for fast inference in batches."""

import copy
import logging
import os
import re
from typing import Literal

import torch
from torch import Tensor, nn

from faceaudit.errors import UserError
from faceaudit.models.base import CompiledNetwork, FaceModel, Precision, Runner, probe_images, without_tf32
from faceaudit.models.classifier import Classifier
from faceaudit.models.inference.tuning import optimise

logger = logging.getLogger(__name__)

_BATCH_OF_ENGINES = 256
_NO_MEMORY = "{} has too little free memory for this model; free some, or use another device"


def choose_device(name: str) -> torch.device:
    """Return the device called `auto`, `cpu`, `cuda` or `cuda:N`. A job that was promised a GPU never gets the CPU."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise UserError(f"unknown device '{name}'; use auto, cpu, cuda or cuda:N")
    if name == "cpu":
        return torch.device("cpu")
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if name == "auto" and not count:
        given = os.environ.get("SLURM_JOB_GPUS") or os.environ.get("SLURM_STEP_GPUS")
        if not given and os.environ.get("SLURM_GPUS_ON_NODE", "0") == "0":
            return torch.device("cpu")
        raise UserError(
            "Slurm gave this job a GPU, but torch finds none; check the node's driver and that torch is a CUDA build, "
            "or set the device to cpu"
        )
    index = int(name.partition(":")[2] or 0)
    if index >= count:
        raise UserError(
            f"the device is {name}, but torch finds {count or 'no'} CUDA device(s); check the driver and that torch is "
            "a CUDA build, or choose another device"
        )
    return torch.device("cuda", index)


def half_precision(device: torch.device) -> Literal["float16", "bfloat16"] | None:
    """Return the 16-bit type that the device computes natively, and so faster than float32, if there is one."""
    if device.type == "cuda":
        return "float16" if torch.cuda.get_device_capability(device) >= (7, 0) else None
    return "bfloat16" if torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported() else None


@without_tf32()
def prepare(
    model: FaceModel | Classifier, device: torch.device, precision: Precision = "float32", *, passes: int = 0
) -> Runner:
    """Return a function that computes the outputs of `model` as fast as possible. `model` is not changed.

    The function takes RGB crops on `device`, (batch, 3, size, size), of any type, number and strides, and returns
    float32 rows on `device`. It chooses its own batch size, and lowers it when the GPU runs out of memory.

    Args:
        precision: The type of the operands of convolutions and matrix products. float32 never means TF32.
        passes: How many images will come, to decide whether a slower start-up pays off.
    """
    device = torch.device(device)
    if isinstance(model, Classifier):
        model = model.as_face_model()
    size = model.preprocessing.size
    try:
        model = _copy_to(model, device).eval()
        if isinstance(model.network, CompiledNetwork):
            engine, normalise = model.network.engine(device, precision), model.normalise
            return _Batched(lambda pixels: engine(normalise(pixels)), size, _BATCH_OF_ENGINES)
        with torch.no_grad():
            run, batch_size = optimise(model, probe_images(size).to(device), precision, passes)
    except torch.OutOfMemoryError as error:
        raise UserError(_NO_MEMORY.format(device)) from error
    return _Batched(run, size, batch_size)


class _Batched:
    """A runner that splits its images into nearly equal batches. `batch_size` is for 112 px, and is scaled."""

    def __init__(self, run: Runner, size: int, batch_size: int) -> None:
        self.run = run
        self.size = size
        self.batch_size = max(1, batch_size * 112**2 // max(size, 56) ** 2)

    @torch.no_grad()
    @without_tf32()
    def __call__(self, pixels: Tensor) -> Tensor:
        if pixels.shape[1:] != (3, self.size, self.size):
            raise ValueError(f"expected crops shaped (batch, 3, {self.size}, {self.size}), got {tuple(pixels.shape)}")
        if not len(pixels):
            return self(pixels.new_zeros(1, *pixels.shape[1:]))[:0]
        while True:
            batches = pixels.tensor_split(-(-len(pixels) // self.batch_size))
            try:
                return torch.cat([self.run(batch) for batch in batches])
            except torch.OutOfMemoryError as error:
                if len(batches[0]) == 1:
                    raise UserError(_NO_MEMORY.format(pixels.device)) from error
            self.batch_size = len(batches[0]) // 2
            logger.warning("Out of memory on %s; lowering the batch size to %d", pixels.device, self.batch_size)
            torch.cuda.empty_cache()


def _copy_to(model: FaceModel, device: torch.device) -> FaceModel:
    """Return a copy of `model`, made straight on the device. Frozen weights that are there already are shared."""
    moved: dict[int, object] = {
        id(weight): nn.Parameter(weight.detach().to(device, copy=weight.requires_grad), requires_grad=False)
        for weight in model.parameters()
    }
    return copy.deepcopy(model, moved).to(device)
