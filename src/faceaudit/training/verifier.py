"""Train a verification model with ElasticFace."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch

from faceaudit.errors import UserError
from faceaudit.models.base import FaceModel
from faceaudit.models.load import load_model
from faceaudit.models.spec import ModelSpec
from faceaudit.training import distributed
from faceaudit.training.batches import Examples
from faceaudit.training.checkpoint import Checkpoint, digest, digest_crops
from faceaudit.training.learner import Learner, is_static
from faceaudit.training.loop import fit
from faceaudit.training.losses import MarginLoss, random_centres
from faceaudit.training.settings import Margin, Schedule

HELD_OUT_SHARE = 0.02
MOST_HELD_OUT = 5000


def train_verifier(
    spec: ModelSpec,
    crops: np.ndarray,
    rows: np.ndarray,
    identities: np.ndarray,
    schedule: Schedule,
    margin: Margin,
    *,
    seed: int,
    device: torch.device | str,
    state: Path,
) -> tuple[FaceModel, pd.DataFrame]:
    """Train `spec` to tell people apart, with the ElasticFace loss of Boutros et al. (2022).

    Args:
        crops: The crop store, uint8 (N, size, size, 3).
        rows: Which of its rows to learn from.
        identities: The person in each of `rows`, numbered from 0.
        state: A folder for resumable state, which the caller removes when it has saved the model.

    Returns:
        The model after its last epoch, on the CPU, and the curves. Their validation accuracy is the share of the
        `hold_out` images that lie nearest to their own person's centre.
    """
    rows, identities = np.asarray(rows, np.int64), np.asarray(identities, np.int64)
    if not 2 <= (people := len(np.unique(identities))) < len(rows):
        raise UserError(
            f"the training set has {len(rows)} images of {people} people; "
            "training needs at least two people, and some with several images"
        )
    if spec.architecture == "onnx":
        raise UserError(f"{spec.weights} is an ONNX file, whose weights cannot be trained; name an architecture")
    device = distributed.join(device)
    torch.manual_seed(seed)
    model = load_model(spec)
    criterion = MarginLoss(random_centres(int(identities.max()) + 1, model.count_features(), seed), margin)
    examples = Examples(crops, rows, identities, hold_out(identities, seed), device)
    learner = Learner(model, criterion, examples, schedule, static=is_static(spec))
    settings = digest(spec, schedule, margin, seed, digest_crops(crops, rows), identities)
    checkpoint = Checkpoint(state / "verifier.pt", settings)
    return model, fit(learner, checkpoint, name=spec.architecture, seed=seed, keep_best=False).curves


def hold_out(identities: np.ndarray, seed: int) -> np.ndarray:
    """Return a mask of 2% of the images, 5,000 at most, for validation. Every person keeps an image to train on."""
    order = np.random.default_rng(seed).permutation(len(identities))
    _, first_of_each = np.unique(identities[order], return_index=True)
    count = min(int(np.ceil(HELD_OUT_SHARE * len(identities))), MOST_HELD_OUT)
    held_out = np.zeros(len(identities), bool)
    held_out[np.delete(order, first_of_each)[:count]] = True
    return held_out
