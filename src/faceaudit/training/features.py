"""Run a frozen encoder once over the training images, and cache its features."""

import logging
from pathlib import Path

import numpy as np
import torch

from faceaudit.files import atomic
from faceaudit.models.base import FaceModel
from faceaudit.models.inference.allocator import keeping_freed_memory
from faceaudit.models.inference.arrays import as_batch
from faceaudit.models.inference.runtime import half_precision, prepare
from faceaudit.progress import Progress
from faceaudit.training import distributed
from faceaudit.training.batches import stream
from faceaudit.training.settings import Schedule

logger = logging.getLogger(__name__)

SHARD_ROWS = 512


def encode(
    encoder: FaceModel, crops: np.ndarray, rows: np.ndarray, schedule: Schedule, device: torch.device, folder: Path
) -> np.ndarray:
    """Return the float32 (len(rows), D) features of `crops[rows]`.

    They are kept in `folder`, in shards, so that a killed job encodes no image again and several processes can
    divide the work. The folder's name must change with the encoder and the crops.
    """
    shards = {folder / f"{start}.npy": rows[start : start + SHARD_ROWS] for start in range(0, len(rows), SHARD_ROWS)}
    missing = [path for path in list(shards)[distributed.share(len(shards))] if not path.exists()]
    if missing:
        todo = np.concatenate([shards[path] for path in missing])
        logger.info("encoding %d images with the frozen encoder", len(todo))
        precision = (half_precision(device) or "float32") if schedule.precision == "auto" else schedule.precision
        # The passes of the whole job, not of what is left, so that a resumed job rounds alike.
        run = prepare(encoder, device, precision, passes=len(rows) // distributed.world_size(), state=folder)
        parts = zip(missing, stream(crops, todo, SHARD_ROWS, device), strict=True)
        with keeping_freed_memory(device):
            for path, pixels in Progress(parts, "features", len(missing), disable=not distributed.is_main() or None):
                with atomic(path) as scratch:
                    np.save(scratch, run(as_batch(pixels)).cpu().numpy())
    distributed.barrier()
    return np.concatenate([np.load(path) for path in shards])
