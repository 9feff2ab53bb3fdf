"""Load a model that a user gives for an audit. An ONNX model is loaded without torch."""

from __future__ import annotations

from collections.abc import Container
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from faceaudit.errors import UserError
from faceaudit.models.catalogue import ARCHITECTURES
from faceaudit.models.inference.compiled import CompiledModel
from faceaudit.models.selection import as_specified, listed, output_shapes, select_fitting
from faceaudit.models.spec import ModelSpec

if TYPE_CHECKING:
    from faceaudit.models.base import FaceModel

type Given = FaceModel | CompiledModel

_MOST_AGES = 127
EMBEDDING = range(2, 2**31)
"""The widths that an embedding may have."""


def load_given(spec: ModelSpec, widths: Container[int] = EMBEDDING, *, head: bool = False) -> Given:
    """Return a model to audit, which gives the raw rows of one output: that of `spec`, or the one of fitting width."""
    size = spec.preprocessing.seen
    model: Given
    if spec.architecture == "onnx" and spec.weights:
        from faceaudit.models.onnx.network import OnnxNetwork

        model = CompiledModel(as_specified(OnnxNetwork.read(Path(spec.weights), size), spec), spec.preprocessing)
    else:
        from faceaudit.models.load import load_model

        model = load_model(spec, head=head)
    if spec.output is None and spec.architecture not in (*ARCHITECTURES, "trained"):
        model.network = select_fitting(model.network, size, widths)
    return model if isinstance(model, CompiledModel) else model.eval()


def load_estimator(spec: ModelSpec, ages: np.ndarray) -> Given:
    """Return an age estimator, whose output is one value or has one for each age, up to most of the true `ages`."""
    widths = {1, *range(max(int(np.median(ages)), 12), _MOST_AGES)}
    model = load_given(spec, widths, head=True)
    shapes = output_shapes(model.network, spec.preprocessing.seen)
    if (width := prod(next(iter(shapes.values())))) not in widths:
        raise UserError(
            f"The model gives {width} values for a face, which are neither an age nor the scores of the ages 0, 1, 2 "
            f"and so on. If they are age bands, audit it with classify. {listed(shapes)}"
        )
    return model
