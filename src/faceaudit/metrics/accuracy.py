"""Measure verification accuracy by cross-validation, the protocol of LFW and RFW."""

import numpy as np
import pandas as pd

from faceaudit.metrics.curves import Curve, threshold_between
from faceaudit.metrics.findings import Finding
from faceaudit.metrics.frames import refuse_rows, split_by_code
from faceaudit.metrics.uncertainty.resampling import People, Sample, balanced_mean

FOLDS = 10


def assign_folds(pairs: pd.DataFrame, people: People, order: np.ndarray) -> np.ndarray:
    """Return each pair's fold, from 0: the list's own, else ten seeded by person, else ten seeded by pair.

    Args:
        order: The rows sorted by their content, so that the folds do not depend on the order of the table.
    """
    if "fold" in pairs and pairs["fold"].nunique() > 1:
        folds = pd.factorize(pairs["fold"])[0]
        refuse_rows(pairs["fold"], folds < 0, "give every pair a fold, or drop the column")
        return folds.astype(np.min_scalar_type(-folds.max() - 2))
    random = np.random.default_rng(people.statistics.seed)
    dealt = random.permutation((np.arange(len(people.blocks)) % FOLDS).astype(np.int8))
    if not people.anonymous:
        return dealt[people.first]
    folds = np.empty_like(dealt)
    folds[order] = dealt
    return folds


def cross_validated_error(curve: Curve, scores: np.ndarray, folds: np.ndarray) -> tuple[Finding, Finding]:
    """Measure one minus the accuracy, with each fold judged at the best threshold for the other folds.

    Genuine and impostor pairs weigh equally. The thresholds minimise the error, so refitting them would not change it
    to first order, and the resamples leave them as they are.

    Args:
        scores, folds: One entry per row of the frame.

    Returns:
        The error on the scored pairs, and the error if a genuine pair that failed counts as one.
    """
    if curve.missing_note:
        return (Finding(note=curve.missing_note),) * 2
    kinds = curve.genuine, curve.impostor
    genuine, impostor = (scores[kind.rows] for kind in kinds)
    genuine_folds, impostor_folds = (folds[kind.rows] for kind in kinds)
    for kind, own in zip(kinds, (genuine_folds, impostor_folds), strict=True):
        if own.min() == own.max():
            return (Finding(note=f"All {kind.name} are in one fold, which leaves none to fit its threshold on."),) * 2

    thresholds = _thresholds(genuine, genuine_folds, impostor, impostor_folds)
    rejected, accepted = genuine < thresholds[genuine_folds], impostor >= thresholds[impostor_folds]
    false_matches = curve.impostor.sample.mean(accepted)

    def error(sample: Sample, wrong: np.ndarray) -> Finding:
        errors = int(wrong.sum() + accepted.sum()) if len(wrong) == len(accepted) else None
        return Finding.from_mean(balanced_mean(sample.mean(wrong), false_matches), errors, len(wrong) + len(accepted))

    scored = error(curve.genuine.sample, rejected)
    return scored, error(*curve.genuine.with_failures(rejected)) if len(curve.genuine.failed) else scored


def _thresholds(
    genuine: np.ndarray, genuine_folds: np.ndarray, impostor: np.ndarray, impostor_folds: np.ndarray
) -> np.ndarray:
    """Return for each fold the highest of the best thresholds for the others, midway between two of their scores."""
    count = int(max(genuine_folds.max(), impostor_folds.max())) + 1
    held_genuine = [np.sort(part) for part in split_by_code(genuine_folds, genuine, count)]
    held_impostor = [np.sort(part) for part in split_by_code(impostor_folds, impostor, count)]

    # Raising a threshold costs nothing until it passes a genuine score, so only those can be best.
    candidates = np.unique(genuine)
    all_rejected = np.searchsorted(np.sort(genuine), candidates)
    all_refused = np.searchsorted(np.sort(impostor), candidates)
    thresholds = np.empty(count, genuine.dtype)
    for fold in range(count):
        genuines, impostors = len(genuine) - len(held_genuine[fold]), len(impostor) - len(held_impostor[fold])
        rejected = all_rejected - np.searchsorted(held_genuine[fold], candidates)
        refused = all_refused - np.searchsorted(held_impostor[fold], candidates)
        gain = np.where(rejected < genuines, refused * genuines - rejected * impostors, -1)
        best = len(gain) - 1 - int(gain[::-1].argmax())
        others = (part for held in (held_genuine, held_impostor) for other, part in enumerate(held) if other != fold)
        below = [part[position - 1] for part in others if (position := np.searchsorted(part, candidates[best]))]
        thresholds[fold] = threshold_between(max(below, default=genuine.dtype.type(-np.inf)), candidates[best])
    return thresholds
