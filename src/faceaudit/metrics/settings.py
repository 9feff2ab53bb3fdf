"""Define an audit's statistical settings, without importing numpy or pandas, so that planning stays quick."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt

from faceaudit.settings import Settings

Fraction = Annotated[float, Field(gt=0, lt=1)]


class Statistics(Settings):
    """How an audit measures and judges.

    Attributes:
        fmr: The false match rate to which the threshold is fitted, on all impostor pairs. By default the smallest of
            0.001, 0.01 and 0.1 at which the median group expects 30 false matches, else 0.1.
        threshold: A threshold to use instead of a fitted one.
        tolerance: How much higher than the best group's a group's error rate may be: 0.25 allows 1.25 times.
        resamples: How many times the people are resampled.
        tar_at: The false match rates at which the true accept rate is reported.
        seed: Fixes the resamples, and the folds of a list that has none.
        audit_anyway: Give verdicts even where the set-up is broken.
    """

    fmr: Fraction | None = None
    threshold: float | None = None
    tolerance: NonNegativeFloat = 0.25
    resamples: int = Field(default=1000, ge=100, le=100_000)
    tar_at: tuple[Fraction, ...] = (0.01, 0.001, 0.0001)
    seed: NonNegativeInt = 0
    audit_anyway: bool = False


DEFAULTS = Statistics()
