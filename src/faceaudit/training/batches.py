"""Load batches from the crop store onto the device.

Everything random about a batch follows from the seed and the epoch, and is drawn for the total batch. So a resumed
run, another loss and another number of processes all see the same batches.
"""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from faceaudit.models.inference.arrays import as_batch
from faceaudit.training.distributed import share

RESIDENT_SHARE = 0.65  # of the GPU's free memory
UPLOAD_ROWS = 512
READERS = 4
READ_AHEAD = 8


class Batch(NamedTuple):
    """One step's examples. The first two fields hold this process's share, the others the total batch."""

    inputs: Tensor
    flips: Tensor
    labels: Tensor
    normal: Tensor
    uniform: Tensor


def network_input(inputs: Tensor, layout: torch.memory_format, flips: Tensor | None = None) -> Tensor:
    """Return crops (batch, size, size, 3) as a model's input, mirrored where `flips` says. Features pass unchanged."""
    if inputs.ndim == 2:
        return inputs
    if flips is not None:
        inputs = torch.where(flips[:, None, None, None], inputs.flip(2), inputs)
    return as_batch(inputs).contiguous(memory_format=layout)


def stream(store: np.ndarray, rows: np.ndarray, size: int, device: torch.device) -> Iterator[Tensor]:
    """Yield `store[rows]` on the device, `size` rows at a time. Threads read a few batches ahead, and no more."""

    def read(start: int) -> Tensor:
        part = torch.from_numpy(store[rows[start : start + size]])
        if device.type != "cuda":
            return part
        with torch.cuda.device(device):
            return part.pin_memory()

    if len(rows):  # Libraries set themselves up at their first call, which threads must not race to make.
        yield read(0).to(device, non_blocking=True)
    with ThreadPoolExecutor(READERS) as pool:
        reads = (pool.submit(read, start) for start in range(size, len(rows), size))
        pending = deque(islice(reads, READ_AHEAD))
        while pending:
            pending.extend(islice(reads, 1))
            yield pending.popleft().result().to(device, non_blocking=True)


class Examples:
    """Labelled rows of a store, split into training and validation.

    Crops are copied to the GPU if they fit there, and are otherwise read from the store batch by batch. Features are
    always held on the device.

    Args:
        store: uint8 crops (N, size, size, 3), usually memory-mapped, or float32 features (N, D).
        rows: Which rows of `store` to use.
        labels, is_validation: One for each of `rows`.
    """

    def __init__(
        self, store: np.ndarray, rows: np.ndarray, labels: np.ndarray, is_validation: np.ndarray, device: torch.device
    ) -> None:
        self.store, self.rows, self.device = store, rows, device
        self.are_features = store.ndim == 2
        self.labels = labels.astype(np.int64)
        self.training, self.validation = np.flatnonzero(~is_validation), np.flatnonzero(is_validation)
        self.resident = self._upload() if self.are_features or _fits(len(rows) * store[0].nbytes, device) else None

    def batch_size(self, wanted: int) -> int:
        return min(wanted, len(self.training))

    def steps_per_epoch(self, size: int) -> int:
        """Return the number of full batches. An epoch drops the remaining examples."""
        return len(self.training) // self.batch_size(size)

    def epoch(self, seed: int, epoch: int, size: int, skip: int = 0) -> Iterator[Batch]:
        """Yield the shuffled batches of one epoch, without the first `skip`."""
        shape = self.steps_per_epoch(size), self.batch_size(size)
        own = share(shape[1])
        random = np.random.default_rng([seed, epoch])
        order = random.permutation(self.training)[: shape[0] * shape[1]].reshape(shape)
        draws = (
            random.random(shape)[:, own] < 0.5,
            self.labels[order],
            random.standard_normal(shape, dtype=np.float32),
            random.random((*shape, 2), dtype=np.float32),
        )
        inputs = self._inputs(order[skip:, own].ravel(), own.stop - own.start)
        for fields in zip(inputs, *(self._on_device(draw[skip:]) for draw in draws), strict=True):
            yield Batch(*fields)

    def validation_batches(self, size: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield inputs and labels of this process's share of the validation examples."""
        positions = self.validation[share(len(self.validation))]
        if len(positions):
            labels = self._on_device(self.labels[positions])
            yield from zip(self._inputs(positions, size), labels.split(size), strict=True)

    def _inputs(self, positions: np.ndarray, size: int) -> Iterator[Tensor]:
        if self.resident is None:
            yield from stream(self.store, self.rows[positions], size, self.device)
        else:
            yield from (self.resident[part] for part in self._on_device(positions).split(size))

    def _on_device(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.device)

    def _upload(self) -> Tensor:
        dtype = torch.float32 if self.are_features else torch.uint8
        resident = torch.empty(len(self.rows), *self.store.shape[1:], dtype=dtype, device=self.device)
        parts = stream(self.store, self.rows, UPLOAD_ROWS, self.device)
        for target, part in zip(resident.split(UPLOAD_ROWS), parts, strict=True):
            target.copy_(part)
        return resident


def _fits(size: int, device: torch.device) -> bool:
    return device.type == "cuda" and size < RESIDENT_SHARE * torch.cuda.mem_get_info(device)[0]
