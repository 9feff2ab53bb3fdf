"""Run the training loop, with validation, checkpoints and progress reports."""

import logging
import math
import time
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from torch import Tensor

from faceaudit.errors import UserError
from faceaudit.models.base import without_tf32
from faceaudit.models.inference.allocator import keeping_freed_memory
from faceaudit.progress import Progress
from faceaudit.training import distributed
from faceaudit.training.checkpoint import Checkpoint
from faceaudit.training.learner import Learner
from faceaudit.training.settings import Schedule

logger = logging.getLogger(__name__)

STEPS_BETWEEN_CHECKS = 100
CURVES = ["epoch", "step", "loss", "learning_rate", "validation_loss", "validation_accuracy"]


class Diverged(UserError):
    """The error that the loss is no longer finite."""


class Fitted(NamedTuple):
    """The curves, one row an epoch, and the epoch (from 1) whose weights were kept, with its validation accuracy."""

    curves: pd.DataFrame
    epoch: int
    validation_accuracy: float


@dataclass
class _Progress:
    step: int = 0
    curves: list[dict[str, float]] = field(default_factory=list)
    kept_epoch: int = 0
    kept_weights: dict[str, Tensor] = field(default_factory=dict)


def fit(learner: Learner, checkpoint: Checkpoint, *, name: str, seed: int, keep_best: bool) -> Fitted:
    """Train to the end of the schedule, resuming from `checkpoint`, and return the curves and the kept epoch.

    The learner's modules end on the CPU, in eval mode.

    Args:
        name: What messages call this training.
        keep_best: End with the weights of the best validation accuracy, not the last. The loss breaks ties.

    Raises:
        Diverged: Within 100 steps of a loss that is not finite. Such a state is never saved.
    """
    examples, schedule = learner.examples, learner.schedule
    _check_batch_size(examples.batch_size(schedule.batch_size), name)
    per_epoch = examples.steps_per_epoch(schedule.batch_size)
    steps = per_epoch * schedule.epochs
    progress = _resume(learner, checkpoint, name, steps)

    reporter = _Reporter(name, progress.step, steps)
    exact = without_tf32() if learner.precision == "float32" else nullcontext()
    with keeping_freed_memory(learner.device), exact, closing(learner), reporter.bar:
        for epoch in range(len(progress.curves), schedule.epochs):
            for batch in examples.epoch(seed, epoch, schedule.batch_size, skip=progress.step - epoch * per_epoch):
                rate = learning_rate(schedule, progress.step)
                learner.step(batch, rate, step_seed(seed, progress.step))
                progress.step += 1
                reporter.bar.update()
                saves = checkpoint.is_due() and progress.step % per_epoch
                if saves or progress.step % STEPS_BETWEEN_CHECKS == 0:
                    _require_finite(learner.loss_sum.item(), name, progress.step, rate)
                if saves:
                    checkpoint.save({"progress": vars(progress), "learner": learner.state_dict()})
                    reporter.say(progress.step, f"saved step {progress.step} of {steps}")

            loss = _require_finite(learner.loss_sum.item() / per_epoch, name, progress.step, rate)
            learner.loss_sum.zero_()
            validation_loss, accuracy = learner.validate()
            _require_finite(validation_loss, name, progress.step, rate)
            row = epoch + 1, progress.step, loss, rate, validation_loss, accuracy
            progress.curves.append(dict(zip(CURVES, row, strict=True)))
            scores = f"loss {loss:.4f}, validation accuracy {accuracy:.4f}"
            reporter.say(progress.step, f"epoch {epoch + 1} of {schedule.epochs}, {scores}")

            if (
                (max(progress.curves, key=_validation_score) is progress.curves[-1])
                if keep_best
                else progress.step == steps
            ):
                progress.kept_epoch = epoch + 1
                progress.kept_weights = {key: value.clone() for key, value in learner.modules.state_dict().items()}
            if progress.step == steps:
                checkpoint.save({"progress": vars(progress)})
            elif checkpoint.is_due():
                checkpoint.save({"progress": vars(progress), "learner": learner.state_dict()})

    learner.modules.load_state_dict(progress.kept_weights)
    kept = progress.curves[progress.kept_epoch - 1]
    return Fitted(pd.DataFrame(progress.curves), progress.kept_epoch, kept["validation_accuracy"])


def learning_rate(schedule: Schedule, step: int) -> float:
    """Return the learning rate after `step` steps."""
    return schedule.learning_rate / 10 ** sum(step >= drop for drop in schedule.drops)


def step_seed(seed: int, step: int) -> int:
    """Return the seed of one step, so that no generator's state has to be saved."""
    return int(np.random.SeedSequence(seed, spawn_key=(step,)).generate_state(1)[0])


def _validation_score(epoch: dict[str, float]) -> tuple[float, float]:
    return epoch["validation_accuracy"], -epoch["validation_loss"]


def _resume(learner: Learner, checkpoint: Checkpoint, name: str, steps: int) -> _Progress:
    saved = checkpoint.load()
    if saved is None:
        return _Progress()
    progress = _Progress(**saved["progress"])
    if progress.step < steps:
        learner.load_state_dict(saved["learner"])
    if distributed.is_main():
        logger.info("%s: resuming from step %d of %d", name, progress.step, steps)
    return progress


def _require_finite(loss: float, name: str, step: int, rate: float) -> float:
    if not math.isfinite(loss):
        raise Diverged(
            f"{name}: the loss became {loss} by step {step}; lower learning_rate (now {rate:g}), "
            "or set precision to float32"
        )
    return loss


def _check_batch_size(size: int, name: str) -> None:
    if size < 2 * distributed.world_size():
        raise UserError(
            f"{name}: a batch of {size} gives fewer than two images to each of {distributed.world_size()} "
            "processes; raise batch_size, or use fewer GPUs"
        )


class _Reporter:
    """A progress bar on a terminal; elsewhere, such as in a job's log, lines that give the time left."""

    def __init__(self, name: str, done: int, steps: int) -> None:
        self.name, self.done_before, self.steps = name, done, steps
        self.started = time.monotonic()
        self.bar = Progress(
            desc=name, initial=done, total=steps, unit="step", disable=not distributed.is_main() or None
        )

    def say(self, step: int, message: str) -> None:
        if not self.bar.disable:
            self.bar.set_postfix_str(message)
        elif distributed.is_main():
            left = (time.monotonic() - self.started) * (self.steps - step) / (step - self.done_before)
            logger.info("%s: %s; %s left", self.name, message, Progress.format_interval(left))
