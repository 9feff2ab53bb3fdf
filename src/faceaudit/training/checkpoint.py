"""Save and load the state from which a killed training resumes."""

import hashlib
import json
import logging
import os
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel

from faceaudit.errors import UserError
from faceaudit.files import atomic
from faceaudit.training.distributed import barrier, is_main

logger = logging.getLogger(__name__)

INTERVAL_VARIABLE = "FACEAUDIT_CHECKPOINT_SECONDS"
DEFAULT_INTERVAL = 60
SAMPLED_CROPS = 64


def digest(*parts: Any) -> str:
    """Return a hash of settings, arrays and plain values."""

    def plain(part: Any) -> Any:
        if isinstance(part, BaseModel):
            return part.model_dump(mode="json")
        array = np.ascontiguousarray(part)
        return [array.dtype.str, array.shape, hashlib.sha256(array.tobytes()).hexdigest()]

    return hashlib.sha256(json.dumps(parts, default=plain, sort_keys=True).encode()).hexdigest()


def digest_crops(crops: np.ndarray, rows: np.ndarray) -> str:
    """Return a hash of `rows` and of the pixels of an even sample of them. A whole store would take minutes."""
    return digest(rows, crops[rows[:: max(1, len(rows) // SAMPLED_CROPS)]])


class Checkpoint:
    """A file of training state, which loads only under the settings that wrote it.

    Args:
        settings: The `digest` of everything that the state depends on.
    """

    def __init__(self, path: Path, settings: str) -> None:
        self.path, self.settings = path, settings
        self.interval = _interval()
        self.saved_at = time.monotonic()

    def load(self) -> Any | None:
        """Return the saved state, if there is one. All processes must call this together."""
        saved = torch.load(self.path, map_location="cpu", weights_only=True) if self.path.exists() else None
        barrier()
        if saved is None:
            return None
        if saved["settings"] != self.settings:
            logger.warning("%s was saved with other settings or data; starting afresh", self.path)
            return None
        return saved["state"]

    def is_due(self) -> bool:
        return is_main() and time.monotonic() - self.saved_at >= self.interval

    def save(self, state: Any) -> None:
        """Replace the saved state atomically. Only the main process writes."""
        if is_main():
            with atomic(self.path) as scratch, scratch.open("wb") as file:
                torch.save({"settings": self.settings, "state": state}, file)
                file.flush()
                os.fsync(file.fileno())
        self.saved_at = time.monotonic()

    def remove(self) -> None:
        if is_main():
            self.path.unlink(missing_ok=True)


def _interval() -> float:
    text = os.environ.get(INTERVAL_VARIABLE) or DEFAULT_INTERVAL
    try:
        return float(text)
    except ValueError:
        raise UserError(f"{INTERVAL_VARIABLE} is '{text}'; set it to a number of seconds, such as 60") from None
