"""Describe every metric once, for the report's tables, sentences and figures."""

from typing import Literal, NamedTuple


class Metric(NamedTuple):
    """How a metric is named and read.

    Attributes:
        label: Its heading in a table or figure.
        scope: `group` for a group's main rates, `further` for its other measures, and `across` for one value that
            covers all groups.
        meaning: One plain sentence on what it measures.
        unit: `fraction`, which is shown in percent; `number`; or a word that follows the number, such as `years`.
        error: For a metric that gets verdicts, what a sentence calls the error rate that is judged.
        errs: What a model does when it makes that error, as in "it ... twice as often".
    """

    label: str
    scope: Literal["group", "further", "across"]
    meaning: str
    higher_is_better: bool | None = False
    unit: str = "fraction"
    error: str | None = None
    errs: str | None = None


def with_failures(metric: str) -> str:
    """Return the metric on which another is judged, in which failures count as errors.

    A failed comparison is never a false match, so counting failures would lower the FMR of the group that suffers them.
    """
    return f"{metric}_with_failures" if metric in ("fnmr", "accuracy") else metric


METRICS = {
    "fmr": Metric(
        "False matches",
        "group",
        "The false match rate (FMR) is the share of pairs of different people (impostor pairs) that are taken for one.",
        error="false match rate",
        errs="mistakes two people for one",
    ),
    "fnmr": Metric(
        "False non-matches",
        "group",
        "The false non-match rate (FNMR) is the share of pairs of one person (genuine pairs) that are taken for two.",
        error="false non-match rate",
        errs="fails to recognise a person",
    ),
    "accuracy": Metric(
        "Accuracy",
        "group",
        "The share of answers that are right, for a verifier at the threshold that suits each group best.",
        True,
        error="error rate",
        errs="is wrong",
    ),
    "error": Metric("Errors", "group", "The share of faces that get the wrong class.", error="error rate"),
    "fnir": Metric(
        "Misses",
        "group",
        "FNIR: the share of searches for an enrolled person that do not name that person first, at the threshold.",
        error="miss rate",
        errs="misses an enrolled person",
    ),
    "fpir": Metric(
        "False hits",
        "group",
        "FPIR: the share of searches for someone who is not enrolled that name somebody.",
        error="false hit rate",
        errs="names the wrong person for a stranger",
    ),
    "rank_1": Metric(
        "Rank-1 rate",
        "group",
        "The share of searches for an enrolled person in which that person comes first, at any score.",
        True,
    ),
    "mae": Metric(
        "Mean absolute error",
        "group",
        "The mean absolute error (MAE) is how many years an estimate is off, on average.",
        unit="years",
        error="mean absolute error",
    ),
    "challenge_fpr": Metric(
        "Minors who pass",
        "group",
        "The share of minors who are estimated old enough to escape an age check.",
        error="share of minors who pass",
        errs="lets a minor pass",
    ),
    "challenge_fnr": Metric(
        "Adults who are challenged",
        "group",
        "The share of adults who are estimated young enough to be asked for proof of age.",
        error="share of adults who are challenged",
        errs="challenges an adult",
    ),
    "no_estimate": Metric(
        "No estimate",
        "group",
        "The share of faces that get no estimate.",
        error="share without an estimate",
        errs="gives no estimate",
    ),
    "failure_to_detect": Metric(
        "Failed images", "group", "The share of images that could not be read, showed no face or got no output."
    ),
    "eer": Metric(
        "EER", "further", "The equal error rate is the error at the threshold where both kinds are as common."
    ),
    "auc": Metric(
        "AUC",
        "further",
        "The chance that a right match or class outscores a wrong one: 1 is perfect, and 0.5 a guess.",
        True,
        "number",
    ),
    "tar": Metric(
        "TAR",
        "further",
        "The true accept rate is the share of genuine pairs accepted when the group is held to the stated FMR.",
        True,
    ),
    "fmr_with_failures": Metric("FMR with failures", "further", "The FMR if failed comparisons count as rejected."),
    "fnmr_with_failures": Metric("FNMR with failures", "further", "The FNMR if failed comparisons count as rejected."),
    "accuracy_with_failures": Metric(
        "Accuracy with failures",
        "further",
        "The accuracy if a failed image gets the wrong class, or is rejected.",
        True,
    ),
    "several_faces": Metric(
        "Images with several faces", "further", "The share of images in which one face had to be chosen."
    ),
    "mean_error": Metric(
        "Mean error",
        "further",
        "The estimate minus the true age, on average: above zero, faces are taken for older.",
        None,
        "years",
    ),
    "mae_at_equal_ages": Metric(
        "MAE at equal ages",
        "further",
        "The MAE if a group and its reference had the same mix of true ages.",
        unit="years",
    ),
    "challenge_fpr_at_equal_ages": Metric(
        "Minors who pass, at equal ages",
        "further",
        "That share if the minors of a group and its reference had the same ages.",
    ),
    "challenge_fnr_at_equal_ages": Metric(
        "Adults challenged, at equal ages",
        "further",
        "That share if the adults of a group and its reference had the same ages.",
    ),
    "photo_mean": Metric("Mean", "further", "The mean of one measure of photo quality.", None, "number"),
    "matches_lost": Metric(
        "Matches lost",
        "further",
        "The share of a group's clean matches that a corruption would undo, if all groups had the same clean scores.",
        error="share of matches lost",
    ),
    "fnmr_change": Metric(
        "Change in FNMR", "further", "The FNMR under a corruption, minus that of the same pairs clean."
    ),
    "fmr_change": Metric("Change in FMR", "further", "The FMR under a corruption, minus that of the same pairs clean."),
    "fine_detail": Metric(
        "Reliance on fine detail",
        "further",
        "The share of a genuine pair's importance that lies in the high bands.",
        None,
    ),
    "blur_drop": Metric(
        "Fall in score under blur",
        "further",
        "How far a genuine pair's score falls when one face is blurred, at equal clean scores.",
        unit="number",
    ),
    "blur_correlation": Metric(
        "Correlation of the two",
        "further",
        "Above zero, those of a group's pairs that rely more on fine detail fall further under blur.",
        None,
        "number",
    ),
    "unmatched": Metric(
        "Unmatched",
        "group",
        "The share of a group's cases that have no match among those that it is compared with.",
    ),
    "threshold": Metric(
        "Threshold", "across", "The score at which two faces begin to count as one person.", None, "number"
    ),
    "disparity": Metric(
        "Disparity (male minus female accuracy)",
        "across",
        "Above zero the model does better on men, and below on women.",
        None,
    ),
    "gap": Metric("Best minus worst accuracy", "across", "How far apart the two most different groups are."),
    "std": Metric("STD of the accuracies", "across", "How far a group's accuracy typically lies from their mean."),
    "ser": Metric(
        "Skewed error ratio (SER)", "across", "How many times as often the worst group errs as the best.", unit="number"
    ),
    "worst_error": Metric("Worst group's error", "across", "One minus the lowest accuracy of any group."),
    "worst_fmr": Metric("Worst group's FMR", "across", "The highest false match rate of any group."),
    "worst_fnmr": Metric("Worst group's FNMR", "across", "The highest false non-match rate of any group."),
    "fdr": Metric(
        "Fairness discrepancy rate (1 is even)",
        "across",
        "One minus the mean of the widest gaps in FMR and in FNMR, so it is near 1 wherever errors are rare.",
        True,
        "number",
    ),
    "garbe": Metric(
        "GARBE (0 is even)",
        "across",
        "How unequally both errors are shared out, up to 1 if one group bears them all.",
        unit="number",
    ),
    "inequity_rate": Metric(
        "Inequity rate (1 is even)",
        "across",
        "The worst group's rate over the best's, as the geometric mean of both errors.",
        unit="number",
    ),
    "fmr_max_geomean": Metric(
        "Worst FMR over the geometric mean",
        "across",
        "How many times a typical group's FMR the worst group has.",
        unit="number",
    ),
    "fnmr_max_geomean": Metric(
        "Worst FNMR over the geometric mean",
        "across",
        "How many times a typical group's FNMR the worst group has.",
        unit="number",
    ),
}
