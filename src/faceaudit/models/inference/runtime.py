"""Choose a device and a precision, and prepare a model for fast inference in batches."""

import copy
import logging
import os
import re
from pathlib import Path
from typing import Literal

import torch
from torch import Tensor, nn

from faceaudit.data.images.framing import Size, sides
from faceaudit.errors import UserError
from faceaudit.models.base import CompiledNetwork, FaceModel, Precision, Runner, probe_images, without_tf32
from faceaudit.models.classifier import Classifier
from faceaudit.models.inference.tuning import optimise, scaled_batch

logger = logging.getLogger(__name__)

_BATCH_OF_ENGINES = 256
_NO_MEMORY = "{} has too little free memory for this model; free some, or use another device"
_DRIVER = Path("/proc/driver/nvidia/version")
_OLDEST_DRIVERS = {"12": 525, "13": 580}  # for each major version of CUDA
_OLDER_BUILD = "install the cu126 wheels of torch and torchvision, which serve sm_50 to sm_90"


def choose_device(name: str) -> torch.device:
    """Return the device called `auto`, `cpu`, `cuda` or `cuda:N`. A job that was promised a GPU never gets the CPU."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name):
        raise UserError(f"unknown device '{name}'; use auto, cpu, cuda or cuda:N")
    if name == "cpu":
        return torch.device("cpu")
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if name == "auto" and not count:
        given = os.environ.get("SLURM_JOB_GPUS") or os.environ.get("SLURM_STEP_GPUS")
        if given or os.environ.get("SLURM_GPUS_ON_NODE", "0") != "0":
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


def _why_no_gpu() -> str:
    """Return what may keep torch from a GPU, with the versions of its CUDA and of the driver, and the cure."""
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
    if device.type == "cuda":
        return "float16" if torch.cuda.get_device_capability(device) >= (7, 0) else None
    return "bfloat16" if torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported() else None


@without_tf32()
def prepare(
    model: FaceModel | Classifier,
    device: torch.device,
    precision: Precision = "float32",
    *,
    passes: int = 0,
    state: Path | None = None,
) -> Runner:
    """Return a function that computes the outputs of `model` as fast as possible. `model` is not changed.

    The function takes RGB crops on `device`, (batch, 3, size, size), of any type, number and strides, and returns
    float32 rows on `device`. It chooses its own batch size, and lowers it when the GPU runs out of memory.

    Args:
        precision: The type of the operands of convolutions and matrix products. float32 never means TF32.
        passes: How many images will come, to decide whether a slower start-up pays off.
        state: The job's folder for partial results, which keeps a timed choice for a resumed job.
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
            run, batch_size = optimise(model, probe_images(size).to(device), precision, passes, state)
    except torch.OutOfMemoryError as error:
        raise UserError(_NO_MEMORY.format(device)) from error
    return _Batched(run, size, batch_size)


class _Batched:
    """A runner that splits its images into nearly equal batches. `batch_size` is for 112 px, and is scaled."""

    def __init__(self, run: Runner, size: Size, batch_size: int) -> None:
        self.run = run
        self.shape = (3, *sides(size))
        self.batch_size = scaled_batch(batch_size, sides(size))

    @torch.no_grad()
    @without_tf32()
    def __call__(self, pixels: Tensor) -> Tensor:
        if pixels.shape[1:] != self.shape:
            raise ValueError(
                f"expected crops shaped (batch, {', '.join(map(str, self.shape))}), got {tuple(pixels.shape)}"
            )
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
