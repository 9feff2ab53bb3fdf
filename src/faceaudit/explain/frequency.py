"""Compute the importance of frequency bands (Huber, Boutros and Damer, arXiv 2501.16896, equations 3 to 5)."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from faceaudit.explain.bands import Bands
from faceaudit.explain.correction import PILOT, correct, sample_size
from faceaudit.explain.masks import band_masks, without_each_band
from faceaudit.models.given import Given
from faceaudit.models.inference.passes import distinct, infer, on_each_view
from faceaudit.models.inference.runtime import Runner, half_precision, prepare
from faceaudit.models.outputs import log_odds, similarities

logger = logging.getLogger(__name__)

# 16 bits are tried from so many images a case on, and given up if the float32 sample would need this share of them.
_FEWEST_IMAGES, _LARGEST_SAMPLE = 256, 0.5

# From the outputs of the distinct images, each case's rows among them, and the cases' numbers, to the cases' scores.
_Score = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Importance:
    """Relative importances with the bands last, NaN where no band changes the score; and the precision used."""

    values: np.ndarray
    precision: str


def explain_pairs(
    model: Given,
    crops: np.ndarray,
    pairs: np.ndarray,
    bands: Bands,
    *,
    device: torch.device,
    genuine: np.ndarray | None = None,
    state: Path | None = None,
) -> Importance:
    """Measure how much each pair's similarity changes when a band is removed from both faces.

    Each distinct face goes through the model once per band, however many pairs use it.

    Args:
        crops: uint8 RGB (faces, size, size, 3), usually a memory-mapped store.
        pairs: Rows of `crops`, (pairs, 2).
        genuine: Which pairs are genuine. Each kind then gets its own correction of 16 bits.
        state: A folder for partial results, from which a killed run goes on.

    Returns:
        Values (pairs, bands) whose rows sum to 1.

    Example:
        >>> explain_pairs(model, crops, np.array([[0, 1], [0, 2]]), Bands(), device=torch.device("cpu")).values.shape
        (2, 14)
    """

    def score(outputs: np.ndarray, members: np.ndarray, _: np.ndarray) -> np.ndarray:
        return similarities(outputs, members[:, 0], members[:, 1])

    kinds = np.zeros(len(pairs), bool) if genuine is None else genuine
    return _explain(partial(prepare, model, device), score, crops, pairs, kinds, bands, device, state)


def explain_classes(
    runner_at: Callable[..., Runner],
    crops: np.ndarray,
    rows: np.ndarray,
    labels: np.ndarray,
    bands: Bands,
    *,
    device: torch.device,
    state: Path | None = None,
) -> Importance:
    """Measure how much the log-odds of each face's true class change when a band is removed.

    Args:
        runner_at: Takes a precision, `passes` and `state`; returns a function from pixels to (batch, models, classes).
        labels: The number of the true class, for each of `rows`.

    Returns:
        Values (rows, models, bands).
    """

    def score(outputs: np.ndarray, members: np.ndarray, cases: np.ndarray) -> np.ndarray:
        return log_odds(outputs[members[:, 0]], labels[cases])

    return _explain(runner_at, score, crops, rows[:, None], labels, bands, device, state)


def _explain(
    runner_at: Callable[..., Runner],
    score: _Score,
    crops: np.ndarray,
    members: np.ndarray,
    kinds: np.ndarray,
    bands: Bands,
    device: torch.device,
    state: Path | None,
) -> Importance:
    masks = band_masks(crops.shape[1:3], bands).to(device)
    views = 1 + len(masks)
    images = len(distinct(members, len(crops))[0])
    runner = cache(runner_at)

    def importance(cases: np.ndarray, precision: str, part: str) -> np.ndarray:
        passes = images * views if part == "all" or precision != "float32" else 0
        work = on_each_view(
            lambda pixels: runner(precision, passes=passes, state=state)(pixels),
            partial(without_each_band, masks=masks),
        )
        rows, local = distinct(members[cases], len(crops))
        folder = (state or Path(temporary)) / f"{precision}-{part}"
        outputs = infer(work, crops, rows, views=views, device=device, folder=folder, title="Masking bands")
        reference = score(outputs(0), local, cases)
        change = np.empty((*reference.shape, len(masks)), dtype=np.float32)
        for band in range(len(masks)):
            change[..., band] = np.abs(score(outputs(1 + band), local, cases) - reference)
        with np.errstate(invalid="ignore"):
            change /= change.sum(axis=-1, keepdims=True)
        return change

    def corrected(half: str) -> np.ndarray | None:
        """Return the importances from 16-bit passes, or None if correcting them would cost more than they save."""
        order = np.random.default_rng(0).permutation(len(members))
        strata = [order[kinds[order] == kind] for kind in np.unique(kinds)]
        most = _LARGEST_SAMPLE * images / members.shape[1]
        if PILOT * len(strata) > most:
            return None
        first = np.concatenate([cases[:PILOT] for cases in strata])
        ends = np.cumsum([min(len(cases), PILOT) for cases in strata[:-1]], dtype=int)
        exact, fast = (np.split(importance(first, precision, "pilot"), ends) for precision in ("float32", half))
        needed = sum(min(sample_size(*both), len(cases)) for cases, *both in zip(strata, exact, fast, strict=True))
        logger.info("%s needs about %.0f cases in float32 to correct it, and at most %.0f repay", half, needed, most)
        if needed > most:
            return None
        values = importance(np.arange(len(members)), half, "all")
        for kind, (cases, pilot) in enumerate(zip(strata, exact, strict=True)):
            own = values[cases]
            correct(own, pilot, partial(exact_part, cases, kind))
            values[cases] = own
        return values

    def exact_part(cases: np.ndarray, kind: int, start: int, stop: int) -> np.ndarray:
        return importance(cases[start:stop], "float32", f"{kind}-{start}-{stop}")

    with TemporaryDirectory() as temporary:
        half = half_precision(device) if bands.precision == "auto" else None
        if half and images >= _FEWEST_IMAGES * members.shape[1] and (values := corrected(half)) is not None:
            return Importance(values, half)
        return Importance(importance(np.arange(len(members)), "float32", "all"), "float32")
