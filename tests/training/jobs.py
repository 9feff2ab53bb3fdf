"""Run small trainings on planted data, from a test or as `python -m tests.training.jobs FOLDER JOB...`."""

import logging
import os
import signal
import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn

from faceaudit.models.catalogue import resolve
from faceaudit.training import distributed
from faceaudit.training.classifier import train_classifiers
from faceaudit.training.learner import Learner
from faceaudit.training.settings import LossWeights, Margin, Schedule, Search
from faceaudit.training.verifier import train_verifier

SIZE = 16
EVERYTHING = LossWeights(triplet=0.7, arcface=0.1, cosface=0.2)
# One epoch that two processes must reproduce closely, though 15 images do not divide evenly between them.
UNEVEN = {"batch_size": 15, "epochs": 1, "precision": "float32"}


def small_network(dropout=0.0):
    """Return a network without batch norm, so that its gradient does not depend on how a batch is divided."""
    layers = nn.Conv2d(3, 4, 4, stride=4), nn.Tanh(), nn.Flatten(), nn.Dropout(dropout), nn.Linear(64, 16)
    return nn.Sequential(*layers)


def small_spec(**options):
    return resolve("tests.training.jobs:small_network", options=options, color="rgb", mean=127.5, std=64, size=SIZE)


def iresnet_spec():
    """Return a spec with batch norm and dropout, so narrow that it must not train channels-last on a CPU."""
    options = {"width": 4, "blocks": (1, 1, 1, 1), "embedding": 16, "dropout": 0.1}
    return resolve("iresnet18", options=options, size=SIZE)


def planted(classes, count, size=SIZE, noise=30):
    """Return crops that are each a class's own coarse pattern plus noise, and their labels."""
    random = np.random.default_rng(0)
    patterns = random.uniform(70, 185, (classes, 4, 4, 3)).repeat(size // 4, 1).repeat(size // 4, 2)
    labels = np.arange(count) % classes
    return (patterns[labels] + random.normal(0, noise, (count, size, size, 3))).clip(0, 255).astype(np.uint8), labels


def verifier(state, *, spec=None, crops=None, margin=None, seed=0, device="cpu", **schedule):
    planted_crops, labels = planted(6, 66)
    schedule = Schedule(**{"learning_rate": 0.02, "epochs": 3, "batch_size": 16, "drops": (7,)} | schedule)
    crops = planted_crops if crops is None else crops
    spec, margin = spec or iresnet_spec(), margin or Margin()
    return train_verifier(spec, crops, np.arange(66), labels, schedule, margin, seed=seed, device=device, state=state)


def classifiers(
    state, losses=None, *, spec=None, search=None, frozen=False, hidden=False, noise=30, device="cpu", **schedule
):
    spec = spec or small_spec(dropout=0.2)
    crops, labels = planted(2, 90, spec.preprocessing.size, noise)
    rows = np.arange(5, 90)
    schedule = Schedule(**{"optimizer": "adamw", "learning_rate": 0.01, "epochs": 3, "batch_size": 16} | schedule)
    losses = losses or {"CE": LossWeights(), "all": EVERYTHING}
    data = crops, rows, labels[rows], rows >= 69
    options = {"frozen": frozen, "hidden": hidden, "seed": 0, "device": device, "state": state}
    return list(train_classifiers(spec, ["a", "b"], *data, schedule, losses, search or Search(), **options))


def outcome(model, curves):
    return {"weights": model.state_dict(), "curves": torch.tensor(curves.to_numpy())}


JOBS = {
    "verifier": lambda state: [outcome(*verifier(state))],
    "classifiers": lambda state: [outcome(each.model, each.curves) for each in classifiers(state)],
    "plain verifier": lambda state: [outcome(*verifier(state, spec=small_spec(), **UNEVEN))],
    "plain classifiers": lambda state: [
        outcome(each.model, each.curves)
        for frozen in (False, True)
        for each in classifiers(state / str(frozen), spec=small_spec(), frozen=frozen, optimizer="sgd", **UNEVEN)
    ],
    "dropout in the head": lambda state: [
        outcome(each.model, each.curves)
        for each in classifiers(state, spec=resolve("lbfc", options={"width": 6}, size=64), batch_size=15, epochs=1)
    ],
}


def die_during_step(count):
    step, steps = Learner.step, iter(range(1, count + 1))

    def mortal(*arguments):
        step(*arguments)
        if next(steps) == count:
            os.kill(os.getpid(), signal.SIGKILL)

    Learner.step = mortal


if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO)
    torch.set_num_threads(1)
    if "DIE_DURING_STEP" in os.environ:
        die_during_step(int(os.environ["DIE_DURING_STEP"]))
    folder = Path(sys.argv[1])
    for name in sys.argv[2:]:
        torch.save(JOBS[name](folder / name), folder / f"{name} {distributed.rank()}.pt")
