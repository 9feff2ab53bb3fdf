"""Measure demographic bias on DataFrames, with intervals from resampling people.

A **pairs frame** has one row per comparison of two faces:

- `score`: a similarity, NaN where a face of the pair failed. A pair matches when its score is at least the threshold.
- `genuine`: whether both faces show one person.
- Attributes, each as one column `X` or as `X_a` and `X_b`, null where unlabelled. A pair is in a group when both
  its faces are.
- Optionally `identity_a` and `identity_b`, `fold`, and `score_mirrored` (used for `accuracy` only).
- Optionally `for_accuracy` and `for_rates`: False where a pair is not to count in `accuracy`, or in anything else.

A **faces frame** has one row per face, with `failed`, attributes and optionally `identity` and `several_faces`.

`by` lists the attributes to report, such as `["gender", "gender+race"]`, where `+` makes an intersection. Rows whose
`by` and `group` are both `all` cover everything. Under any other `by`, the group `all` holds the pooled rates and the
measures across groups; a group that is itself called "all" is reported as "all (group)".
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from faceaudit.metrics.classification import audit_classification, classification_metrics
    from faceaudit.metrics.disparities import summarise_accuracies
    from faceaudit.metrics.frequency import audit_frequency
    from faceaudit.metrics.settings import Statistics
    from faceaudit.metrics.shift import embedding_shift
    from faceaudit.metrics.verification import audit_verification, verification_metrics

__all__ = [
    "Statistics",
    "audit_classification",
    "audit_frequency",
    "audit_verification",
    "classification_metrics",
    "embedding_shift",
    "summarise_accuracies",
    "verification_metrics",
]

# Searched in this order on first use, so that reading a study's settings imports neither numpy nor pandas.
_MODULES = ("settings", "shift", "disparities", "frequency", "verification", "classification")


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    modules = (import_module(f"{__name__}.{module}") for module in _MODULES)
    return next(getattr(module, name) for module in modules if hasattr(module, name))


def __dir__() -> list[str]:
    return __all__
