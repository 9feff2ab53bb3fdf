"""Correct importances that were computed in 16 bits, using a sample that is also computed in float32.

Rounding raises the small changes of high bands, and rounded weights are a slightly different network. Both move the
mean importances by an amount that a sample shows, far more surely than it shows the means themselves.
"""

from collections.abc import Callable

import numpy as np

BUDGET = 0.002
"""How far a band's corrected mean importance may lie from float32's."""
PILOT = 32
_SURENESS = 2.5  # standard errors within the budget
_ROWS_TO_FIT, _ROUNDS = 100_000, 20


def sample_size(exact: np.ndarray, fast: np.ndarray) -> float:
    """Return how many float32 cases keep the corrected error within `BUDGET`, estimated from cases computed both ways.

    It is infinite if 16 bits lose a case that float32 explains.
    """
    if (np.isnan(fast) & ~np.isnan(exact)).any():
        return np.inf
    return float(np.ceil((_SURENESS * np.nan_to_num(exact - fast).std(axis=0).max() / BUDGET) ** 2))


def correct(fast: np.ndarray, pilot: np.ndarray, exact_of: Callable[[int, int], np.ndarray]) -> None:
    """Rescale each band of `fast` in place, so that its mean is float32's. The sample grows as far as that needs.

    Args:
        fast: Importances (cases, ..., bands) in a random order of the cases.
        pilot: Those of its first cases in float32.
        exact_of: Computes the cases from one position to another in float32.
    """
    exact = pilot
    while len(exact) < (needed := min(sample_size(exact, fast[: len(exact)]), len(fast))):
        exact = np.concatenate([exact, exact_of(len(exact), int(min(needed + PILOT // 4, len(fast))))])
    count = len(exact)
    if count < len(fast):
        errors = np.nan_to_num(exact - fast[:count])
        drift, noise = errors.mean(axis=0), errors.var(axis=0).sum(axis=-1, keepdims=True) / count
        # A drift that is mostly the sample's own noise is shrunk, so as not to add that noise.
        drift *= np.maximum(1 - noise / np.maximum((drift**2).sum(axis=-1, keepdims=True), 1e-30), 0)
        fast *= _factors(np.nan_to_num(fast[:_ROWS_TO_FIT]), drift)
        fast /= fast.sum(axis=-1, keepdims=True)
    fast[:count] = exact


def _factors(values: np.ndarray, drift: np.ndarray) -> np.ndarray:
    """Return a factor for each band that moves the mean by `drift`, once each row sums to 1 again."""
    target, factors = np.maximum(values.mean(axis=0) + drift, 1e-9), np.ones_like(drift)
    for _ in range(_ROUNDS):
        scaled = values * factors
        means = (scaled / np.maximum(scaled.sum(axis=-1, keepdims=True), 1e-30)).mean(axis=0)
        factors *= np.divide(target, means, out=np.ones_like(means), where=means > 0)
    return factors
