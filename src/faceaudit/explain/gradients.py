"""Attribute a classifier's decision to pixels by captum's integrated gradients (Sundararajan, Taly and Yan, 2017)."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from captum.attr import IntegratedGradients
from torch import Tensor

from faceaudit.models.outputs import are_probabilities

_GREY = 127.5
_STEPS = (32, 128, 512, 2048)
_TOLERANCE = 0.05
_BATCH = 16


@dataclass(frozen=True)
class Attribution:
    """The pixels' contributions to the class predicted for one face.

    Attributes:
        values: Each pixel's share of the class's log-odds, summed over colours: (height, width).
        error: How far their sum misses the change in log-odds from a grey image to the face, as a fraction of it.
    """

    predicted: int
    values: np.ndarray
    error: float
    steps: int


def attribute(classifier: Callable[[Tensor], Tensor], pixels: Tensor) -> Attribution:
    """Return the attribution of the predicted class's log-odds to the pixels of a crop, (3, size, size) in 0..255.

    The path starts at mid-grey. Steps are added until the attributions sum to the change in output within 5%;
    they go through the network 16 at a time, so memory does not grow with their number.
    """
    face = pixels[None].float()
    grey = torch.full_like(face, _GREY)
    with torch.no_grad():
        ends = classifier(torch.cat([face, grey])).cpu().numpy()
    predicted, ends_in_softmax = int(ends[0].argmax()), are_probabilities(ends)

    def log_odds(images: Tensor) -> Tensor:
        logits = classifier(images)
        if ends_in_softmax:
            logits = logits.clamp_min(torch.finfo(logits.dtype).tiny).log()
        others = torch.cat([logits[:, :predicted], logits[:, predicted + 1 :]], dim=1)
        return logits[:, predicted] - others.logsumexp(dim=1)

    with torch.no_grad():
        change = float(log_odds(face) - log_odds(grey))
    for steps in _STEPS:
        values = IntegratedGradients(log_odds).attribute(face, grey, n_steps=steps, internal_batch_size=_BATCH)
        error = abs(float(values.sum()) - change) / max(abs(change), 1e-12)
        if error <= _TOLERANCE:
            break
    return Attribution(predicted, values[0].sum(dim=0).float().detach().cpu().numpy(), error, steps)
