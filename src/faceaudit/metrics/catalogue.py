"""Describe every metric once, for the report's tables, sentences and figures."""

from typing import Literal, NamedTuple


class Metric(NamedTuple):
    """How a metric is named and read.

    Attributes:
        label: Its heading in a table or figure.
        scope: `group` for a group's main rates, `further` for its other measures, and `across` for one value that
            covers all groups.
        error: For a metric that gets verdicts, what a sentence calls the error rate that is judged.
    """

    label: str
    scope: Literal["group", "further", "across"]
    higher_is_better: bool | None = False
    unit: Literal["fraction", "number"] = "fraction"
    error: str | None = None


def with_failures(metric: str) -> str:
    """Return the metric on which another is judged, in which failures count as errors.

    A failed comparison is never a false match, so counting failures would lower the FMR of the group that suffers them.
    """
    return f"{metric}_with_failures" if metric in ("fnmr", "accuracy") else metric


METRICS = {
    "fmr": Metric("False matches", "group", error="false match rate"),
    "fnmr": Metric("False non-matches", "group", error="false non-match rate"),
    "accuracy": Metric("Accuracy", "group", True, error="error rate"),
    "failure_to_detect": Metric("Failed images", "group"),
    "eer": Metric("EER", "further"),
    "auc": Metric("AUC", "further", True, "number"),
    "tar": Metric("TAR", "further", True),
    "fmr_with_failures": Metric("FMR with failures", "further"),
    "fnmr_with_failures": Metric("FNMR with failures", "further"),
    "accuracy_with_failures": Metric("Accuracy with failures", "further", True),
    "several_faces": Metric("Images with several faces", "further"),
    "threshold": Metric("Threshold", "across", None, "number"),
    "disparity": Metric("Disparity (male minus female accuracy)", "across", None),
    "gap": Metric("Best minus worst accuracy", "across"),
    "std": Metric("STD of the accuracies", "across"),
    "ser": Metric("Skewed error ratio (SER)", "across", unit="number"),
    "worst_error": Metric("Worst group's error", "across"),
    "worst_fmr": Metric("Worst group's FMR", "across"),
    "worst_fnmr": Metric("Worst group's FNMR", "across"),
    "fdr": Metric("Fairness discrepancy rate (1 is even)", "across", True, "number"),
    "garbe": Metric("GARBE (0 is even)", "across", unit="number"),
    "inequity_rate": Metric("Inequity rate (1 is even)", "across", unit="number"),
    "fmr_max_geomean": Metric("Worst FMR over the geometric mean", "across", unit="number"),
    "fnmr_max_geomean": Metric("Worst FNMR over the geometric mean", "across", unit="number"),
}
