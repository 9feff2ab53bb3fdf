"""Audit a verification model from the scores of its pairs."""

from collections.abc import Mapping, Sequence

import pandas as pd

from faceaudit.errors import Fault
from faceaudit.metrics.findings import Findings, metrics_table, typed_table
from faceaudit.metrics.frames import check_models
from faceaudit.metrics.settings import DEFAULTS, Statistics
from faceaudit.metrics.uncertainty.comparisons import judged_tables
from faceaudit.metrics.verifier import VerifierAudit


def verification_metrics(
    pairs: pd.DataFrame,
    by: str | Sequence[str],
    statistics: Statistics = DEFAULTS,
    *,
    faces: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Measure a verification model for each group, with 95% intervals from resampling the people.

    For each group, and pooled under the group `all`:

    - `fmr` and `fnmr` at one `threshold` for all groups and groupings: `statistics.threshold`, else the one fitted to
      `statistics.fmr` on all impostor pairs.
    - `accuracy`: each fold at the best threshold for the group's other folds, with genuine and impostor pairs weighed
      equally. Under `all` it is the plain mean of the groups.
    - Those three `_with_failures`, where a pair without a score is rejected; `failure_to_detect`; `several_faces`.
    - `eer`, `auc`, and `tar` at each FMR of `statistics.tar_at`, all on the group's own curve.

    Each group's `fmr`, `fnmr` and `accuracy` has a verdict against the best group, in which failed genuine pairs count
    as errors. A model that is no better than chance, or accepts or rejects nearly everything, gets none.

    Across the groups, under `all`: `std`, `ser`, `gap`, `disparity` (male minus female) and `worst_error` of the
    accuracies; `fdr`, `garbe`, `inequity_rate`, `fmr_max_geomean`, `fnmr_max_geomean`, `worst_fmr` and `worst_fnmr`.

    Args:
        pairs: One row per pair: `score` (higher is more alike, NaN where a face failed), `genuine`, attributes as `X`
            or as `X_a` and `X_b`, and optionally `identity_a`, `identity_b`, `fold` and `score_mirrored`. Without
            identities the intervals assume independent pairs. float32 scores meet a threshold rounded to float32.
        by: The attributes to report, such as `["gender", "gender+race"]`. A pair is in a group when both faces are.
        statistics: The operating point, the tolerance and the seed.
        faces: One row per face, with `failed`, the attributes and optionally `identity`, for `failure_to_detect`.

    Returns:
        The columns `by`, `group`, `metric`, `operating_point`, `value`, `low`, `high`, `errors`, `total`, `verdict`,
        `note`, `reference_group`, `ratio`, `ratio_low`, `ratio_high`, `differs` and `data_needed`.
        Rates are fractions. An undefined value is NaN, and its note says why.

    Raises:
        UserError: If a column is missing or holds something that it cannot.

    Example:
        >>> metrics = verification_metrics(pairs, ["gender"], Statistics(threshold=0.36))
        >>> metrics.query("metric == 'fmr'")[["group", "value", "low", "high", "verdict"]]
    """
    findings = VerifierAudit(pairs, faces, by, statistics, None, None, extras=False).findings
    return metrics_table({"": findings}).drop(columns="model")


def audit_verification(
    models: Mapping[str, pd.DataFrame],
    by: str | Sequence[str],
    statistics: Statistics = DEFAULTS,
    *,
    faces: Mapping[str, pd.DataFrame] | None = None,
    faults: Mapping[str, Fault | None] | None = None,
    thresholds: Mapping[str, float | None] | None = None,
) -> dict[str, pd.DataFrame]:
    """Measure several verification models, and compare each with the first on the same resamples.

    Args:
        models: Each model's pairs, as for `verification_metrics`. Models are paired through the names of the people,
            or through the order of the rows where there are no identities.
        faces: Each model's faces, for `failure_to_detect`.
        faults: What is already known to be broken in a model's set-up.
        thresholds: The models' own thresholds, which go before the operating point of `statistics`.

    Returns:
        Tables that begin with a `model` column:

        - `metrics`: as from `verification_metrics`.
        - `det`: `by`, `group`, `threshold`, `fmr`, `fnmr`; at most 300 points of each curve.
        - `cross_group`: `by`, `group_a`, `group_b`, `value`, `low`, `high`, `errors`, `total`; the FMR at the common
          threshold between any two groups that have impostor pairs, in both orders.
        - `even_model`: `by`, `metric` (`std`, `ser`), `median`, `high` (the 95th percentile), `note`; what a model
          with the same error in every group would show at this sample size.
        - `comparison`: `reference`, `by`, `group`, `metric`, `operating_point`, `difference` (the model minus the
          reference), `low`, `high`, and for the judged rates a `verdict`: better, worse or undecided.
        - `resamples`: the judged rates as `faceaudit gate` compares them with another audit's.
        - `setup`: `problem`, `cure`, `judged`; a row for each model whose set-up is broken.
    """
    check_models(models)
    findings: dict[str, Findings] = {}
    det, cross_group, even_model, broken = [], [], [], dict(faults or {})
    fmr = None  # Where it is chosen from the counts, the first model's serves all.
    for model, pairs in models.items():
        threshold = (thresholds or {}).get(model)
        own = statistics if threshold is None else statistics.model_copy(update={"threshold": threshold})
        audit = VerifierAudit(pairs, (faces or {}).get(model), by, own, fmr, broken.get(model), extras=True)
        findings[model], broken[model], fmr = audit.findings, audit.fault, audit.fmr
        det += [(str(model), *row) for row in audit.det]
        cross_group += [(str(model), *row) for row in audit.cross_group]
        even_model += [(str(model), *row) for row in audit.even_model]
        del audit  # its arrays are as long as the pairs
    return {
        "metrics": metrics_table(findings),
        "det": typed_table(det, "det"),
        "cross_group": typed_table(cross_group, "cross_group", errors="Int64", total="Int64"),
        "even_model": typed_table(even_model, "even_model"),
        **judged_tables(findings, broken, statistics),
    }
