"""Train attribute classifiers of one architecture, one for each of several losses."""

import copy
import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import nn

from faceaudit.errors import UserError
from faceaudit.models.classifier import Classifier
from faceaudit.models.load import build_classifier
from faceaudit.models.spec import ModelSpec
from faceaudit.training import distributed
from faceaudit.training.batches import Examples
from faceaudit.training.checkpoint import Checkpoint, digest, digest_crops
from faceaudit.training.features import encode
from faceaudit.training.learner import Learner, is_static
from faceaudit.training.loop import Diverged, Fitted, fit
from faceaudit.training.losses import ClassifierLoss
from faceaudit.training.search import Recipe, best_recipe
from faceaudit.training.settings import LossWeights, Schedule, Search

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Trained:
    """A classifier as it was at its best validation epoch.

    Attributes:
        loss: The loss's name.
        spec: What rebuilds the model; a search may have changed its `alpha`.
        chosen: The `learning_rate`, loss weights and, if any, `alpha` that were used, and the `epoch` that was kept.
    """

    loss: str
    model: Classifier
    spec: ModelSpec
    curves: pd.DataFrame
    validation_accuracy: float
    chosen: dict[str, float]


def train_classifiers(
    spec: ModelSpec,
    classes: Sequence[str],
    crops: np.ndarray,
    rows: np.ndarray,
    labels: np.ndarray,
    is_validation: np.ndarray,
    schedule: Schedule,
    losses: Mapping[str, LossWeights],
    search: Search,
    *,
    frozen: bool,
    hidden: bool = False,
    seed: int,
    device: torch.device | str,
    state: Path,
) -> Iterator[Trained]:
    """Train one classifier for each of `losses`. All start from the same weights and see the same batches.

    Args:
        crops: The crop store, uint8 (N, size, size, 3).
        rows: Its training and validation rows. Test rows have no place here.
        labels: For each of `rows`, a position in `classes`.
        is_validation: For each of `rows`, whether it serves to choose the epoch and judge the search's trials.
        frozen: Train only the layers after the encoder. It then runs once for each image, and all the classifiers
            share it.
        hidden: Add two layers to the encoder, not one. A metric loss needs that if the encoder is frozen.
        state: A folder for resumable state, which the caller removes when it has saved the models. What had finished
            before a kill is not trained again.

    Yields:
        Each classifier as soon as it is finished, on the CPU.
    """
    rows, labels = np.asarray(rows, np.int64), np.asarray(labels, np.int64)
    is_validation = np.asarray(is_validation, bool)
    _check_split(classes, labels, is_validation)
    device = distributed.join(device)
    images = digest_crops(crops, rows)
    settings = digest(list(classes), frozen, seed, images, labels, is_validation, *["hidden"] * hidden)

    if frozen:
        search = search.model_copy(update={"over": tuple(name for name in search.over if name != "alpha")})
    start = _build(spec, classes, frozen, seed, hidden)
    if frozen:
        folder = state / f"features-{digest(spec, schedule.precision, seed, images)[:16]}"
        crops, rows = encode(start.encoder, crops, rows, schedule, device, folder), np.arange(len(rows))
    trainer = _Trainer(spec, start, Examples(crops, rows, labels, is_validation, device), seed, state, settings)

    for name, weights in losses.items():
        recipe = best_recipe(Recipe(spec, schedule, weights), search, partial(trainer.score, f"{name} (trial)"), seed)
        model, fitted = trainer.train(name, recipe, trainer.checkpoint("model", recipe))
        chosen = recipe.values() | {"epoch": fitted.epoch}
        yield Trained(name, model, recipe.spec, fitted.curves, fitted.validation_accuracy, chosen)


@dataclass(frozen=True)
class _Trainer:
    """The starting model, the data and the state folder that all losses and search trials share."""

    spec: ModelSpec
    start: Classifier
    examples: Examples
    seed: int
    state: Path
    settings: str

    def checkpoint(self, kind: str, recipe: Recipe) -> Checkpoint:
        return Checkpoint(self.state / f"{kind}-{digest(recipe)[:16]}.pt", digest(self.settings, recipe))

    def train(self, name: str, recipe: Recipe, checkpoint: Checkpoint) -> tuple[Classifier, Fitted]:
        model = self._untrained(recipe.spec)
        network = model.neck if model.frozen else nn.Sequential(model.encoder, model.neck)
        criterion = ClassifierLoss(model.head, recipe.weights, self.seed)
        static = model.frozen or is_static(recipe.spec)
        learner = Learner(network, criterion, self.examples, recipe.schedule, static=static)
        fitted = fit(learner, checkpoint, name=name, seed=self.seed, keep_best=True)
        return model.eval(), fitted

    def score(self, name: str, recipe: Recipe) -> float:
        """Return a trial's validation accuracy, or zero if it diverges. Only that figure stays on disk."""
        record, checkpoint = self.checkpoint("score", recipe), self.checkpoint("trial", recipe)
        accuracy = record.load()
        if accuracy is None:
            try:
                accuracy = self.train(name, recipe, checkpoint)[1].validation_accuracy
            except Diverged:
                accuracy = 0.0
            record.save(accuracy)
            checkpoint.remove()
        logger.info("%s: validation accuracy %.4f with %s", name, accuracy, recipe.values())
        return accuracy

    def _untrained(self, spec: ModelSpec) -> Classifier:
        start = self.start
        if spec != self.spec:
            return _build(spec, start.classes, start.frozen, self.seed)
        return copy.deepcopy(start, {id(start.encoder): start.encoder} if start.frozen else {})


def _build(spec: ModelSpec, classes: Sequence[str], frozen: bool, seed: int, hidden: bool = False) -> Classifier:
    torch.manual_seed(seed)
    return build_classifier(spec, classes, frozen=frozen, hidden=hidden)


def _check_split(classes: Sequence[str], labels: np.ndarray, is_validation: np.ndarray) -> None:
    if len(classes) < 2:
        raise UserError(f"a classifier needs at least two classes, and has only {list(classes)}")
    counts = np.bincount(labels[~is_validation], minlength=len(classes))
    for name, count in zip(classes, counts, strict=True):
        if not count:
            raise UserError(f"no training image has the class '{name}'; check the labels, or leave that class out")
    if not is_validation.any():
        raise UserError("no image is left for validation, which chooses the epoch; raise the validation fraction")
