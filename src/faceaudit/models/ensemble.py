"""Run several classifiers in one pass over the same crops. torch is imported only for classifiers of its own."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from faceaudit.errors import UserError
from faceaudit.models.given import Given, load_given
from faceaudit.models.inference.arrays import Array, Device, Precision, Runner, as_batch, library, noise_images, put
from faceaudit.models.inference.runtime import prepare
from faceaudit.models.selection import listed, output_shapes
from faceaudit.models.spec import ModelSpec

_SAMPLE = 64
_ROUNDING = 1e-3


class Ensemble:
    """A user's classifier, or the classifiers of one architecture. An encoder that they share runs once for all.

    Attributes:
        scores: From the output rows of a user's classifier to a score for each class.
    """

    def __init__(self, members: Sequence[Any], device: Device, scores: Runner = lambda rows: rows) -> None:
        self.members, self.device, self.scores = members, device, scores

    @classmethod
    def given(
        cls,
        spec: ModelSpec,
        classes: Sequence[str],
        device: Device,
        crops: np.ndarray | None = None,
        positions: Sequence[int] | None = None,
    ) -> Ensemble:
        """Return the ensemble of a user's classifier. Of two classes, a single output scores the model's second.

        Args:
            crops: Faces on which to see whether a single output is a probability or a logit.
            positions: Which of the model's outputs each class is, if they have another order.
        """
        widths = {len(classes), 1} if len(classes) == 2 else {len(classes)}
        model, order = load_given(spec, widths, head=True), list(positions or range(len(classes)))
        shapes = output_shapes(model.network, spec.preprocessing.seen)
        if (width := prod(next(iter(shapes.values())))) not in widths:
            raise UserError(
                f"The model gives {width} value{'s' * (width > 1)} for a face, but {len(classes)} classes are named "
                f"({', '.join(classes)}). If some values are no classes, such as an age, leave them out. "
                f"{listed(shapes)} Otherwise name one class for each value, in the model's order."
            )
        if width > 1:
            return cls([model], device, lambda rows: rows[:, order])
        both = _both_probabilities if _ends_in_sigmoid(model, crops, device) else _both_logits
        return cls([model], device, lambda rows: both(rows)[:, order])

    @classmethod
    def load(cls, paths: Sequence[Path], device: Device) -> Ensemble:
        """Return the ensemble of the trained classifiers at `paths`. A frozen encoder is loaded once."""
        from faceaudit.models.load import load_trained

        members: list[Any] = []
        for path in paths:
            members.append(load_trained(path, getattr(members[0], "encoder", None) if members else None))
        return cls(members, device)

    def runner(
        self, precision: Precision = "float32", *, passes: int = 0, embeddings: bool = False, state: Path | None = None
    ) -> Runner:
        """Return a function from pixels to (batch, members, classes), with each embedding appended if asked."""
        encoders = [getattr(member, "encoder", member) for member in self.members]
        runners = {
            encoder: prepare(
                encoder, self.device, precision, passes=passes, state=state and state / f"encoder-{number}"
            )
            for number, encoder in enumerate(dict.fromkeys(encoders))
        }
        tops = [self._top(member, embeddings) for member in self.members]

        def run(pixels: Array) -> Array:
            features = {encoder: runner(pixels) for encoder, runner in runners.items()}
            outputs = [top(features[encoder]) for top, encoder in zip(tops, encoders, strict=True)]
            return library(pixels).stack(outputs, axis=1)

        return run

    def _top(self, member: Any, embeddings: bool) -> Runner:
        if not hasattr(member, "encoder"):
            return self.scores
        neck, head = (copy.deepcopy(layer).to(self.device) for layer in (member.neck, member.head))

        def top(features: Array) -> Array:
            embedding = neck(features)
            return library(features).concat([head(embedding), embedding], axis=1) if embeddings else head(embedding)

        return top


def _ends_in_sigmoid(model: Given, crops: np.ndarray | None, device: Device) -> bool:
    """Return whether a single output stays within 0..1 on a sample of faces, and on noise far beyond their range."""
    noise = noise_images(model.preprocessing.size, 4) - 127.5
    images = [noise * 10, noise + 1000, noise - 1000]
    if crops is not None:
        images.append(as_batch(crops[:: len(crops) // _SAMPLE + 1]))
    pixels = put(np.concatenate(images, dtype=np.float32), device)
    return not _is_outside(prepare(model, device, passes=len(pixels))(pixels))


def _is_outside(values: Array) -> bool:
    return bool((abs(values - 0.5) > 0.5 + _ROUNDING).any())


def _both_probabilities(second: Array) -> Array:
    if _is_outside(second):
        raise UserError("The model's single output looked like a probability, but leaves 0..1; end it in a sigmoid.")
    return library(second).concat([1 - second, second], axis=1).clip(0, 1)


def _both_logits(second: Array) -> Array:
    return library(second).concat([-second / 2, second / 2], axis=1)
