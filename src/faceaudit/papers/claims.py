"""The papers' main claims, each tested on a run's own results.

A claim is a set of cases, each of which agrees with it significantly, disagrees significantly, or neither, after
Bonferroni's correction for their number. It says that something holds for `some`, `most` or `all` of them.
"""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from statistics import NormalDist
from typing import Literal

import numpy as np
import pandas as pd

from faceaudit.report.grid import mean_shifts, summarise, with_architecture

Claim = tuple[str, str, str]
"""Its words, its verdict and the evidence."""

_BY_SIZE = ("lbfc", "vit_face", "instructblip")


def judge(claim: str, extent: Literal["some", "most", "all"], signs: pd.Series, cases: str) -> Claim:
    """Give a verdict on cases whose sign is 1 where they agree with the claim, -1 where they disagree, else 0."""
    total, agree, disagree = len(signs), int((signs > 0).sum()), int((signs < 0).sum())
    if not total:
        return claim, "inconclusive", f"This run has no {cases}."
    if extent == "some":
        verdict = "supported" if agree else "inconclusive"
        return claim, verdict, f"Significant in {agree} of {total} (cases: {cases})."
    contradicted = disagree > 0 if extent == "all" else 2 * disagree > total
    supported = agree == total if extent == "all" else 2 * agree > total
    verdict = "contradicted" if contradicted else "supported" if supported else "inconclusive"
    return claim, verdict, f"Significantly for it: {agree} of {total}; against it: {disagree} (cases: {cases})."


def _error(rows: pd.DataFrame) -> pd.Series:
    """The standard error behind a 95% interval."""
    return (rows["high"] - rows["low"]) / (2 * 1.96)


def _signs(effect: pd.Series, error: pd.Series) -> pd.Series:
    z = NormalDist().inv_cdf(1 - 0.025 / max(len(effect), 1))
    return np.sign(effect).where(effect.abs() > z * error, 0)


def _interval_signs(rows: pd.DataFrame, column: str = "difference") -> pd.Series:
    return _signs(rows[column], _error(rows))


def frequency_claims(
    comparison: pd.DataFrame,
    frequency: pd.DataFrame,
    band_tests: pd.DataFrame,
    band_differences: pd.DataFrame,
    left_out: Mapping[str, str],
) -> Iterator[Claim]:
    """Test "Frequency Matters" on the tables of one data set and one grouping."""

    def unseen(table: pd.DataFrame) -> pd.DataFrame:
        groups = table["model"].map({model: group.casefold() for model, group in left_out.items()})
        return table[(table["group"].str.casefold() == groups.astype("str")).to_numpy(dtype=bool)]

    biased = "models trained without a group"
    signs = -_interval_signs(unseen(comparison[comparison["metric"] == "accuracy"]))
    yield judge("Leaving a group out of training lowers the accuracy on that group.", "all", signs, biased)

    signs = band_tests.groupby("model")["significant"].any().astype(int)
    yield judge("Different frequencies matter for different groups.", "most", signs, "explained models")

    pooled = frequency[(frequency["group"] == "all") & (frequency["pairs"] == "all")].dropna(subset="importance")
    low = pooled["band"] < (pooled.groupby("model")["band"].transform("max") + 1) // 2
    # The sum of the bands' errors bounds the error of their sum.
    halves = pooled.assign(lead=pooled["importance"].where(low, -pooled["importance"]), error=_error(pooled))
    halves = halves.groupby("model")[["lead", "error"]].sum()
    signs = _signs(halves["lead"], halves["error"])
    yield judge("The lower half of the bands matters more than the upper.", "all", signs, "explained models")

    tests = band_tests.assign(sign=np.sign(band_tests["difference"]).where(band_tests["significant"], 0))
    upper = tests["band"] >= (tests.groupby("model")["band"].transform("max") + 1) // 2
    for group, bands, name in (("African", tests["band"] <= 1, "The two lowest"), ("Asian", upper, "High")):
        signs = np.sign(
            tests[bands & (tests["group"].str.casefold() == group.casefold())].groupby("model")["sign"].sum()
        )
        claim = f"{name} bands matter more for {group} faces than for others."
        yield judge(claim, "most", signs, f"models explained on {group} faces")

    changes = unseen(band_differences)
    claim = "On the group it never saw, a biased model relies more on the lowest band than the baseline does."
    yield judge(claim, "most", _interval_signs(changes[changes["band"] == 0]), biased)

    # In the band where the baseline sets that group furthest from the others, does the biased model move it further?
    apart = band_tests.loc[band_tests["model"] == "baseline", ["group", "band", "difference"]].dropna()
    apart = apart.sort_values("difference", key=abs).drop_duplicates("group", keep="last")
    moved = changes.merge(apart.rename(columns={"difference": "apart"}))
    claim = "Bias widens the difference in importance between the unseen group and the others."
    yield judge(claim, "most", _interval_signs(moved) * np.sign(moved["apart"]), biased)


def disparity_claims(
    metrics: pd.DataFrame, comparison: pd.DataFrame, shifts: pd.DataFrame, by: str, families: Mapping[str, str]
) -> Iterator[Claim]:
    """Test "Disparity-Accuracy Trade-offs". `families` names the network behind each trained architecture."""
    comparison = with_architecture(comparison).query("loss != ''")
    accuracy = comparison[(comparison["by"] == "all") & (comparison["metric"] == "accuracy")]
    disparity = comparison[(comparison["by"] == by) & (comparison["metric"] == "disparity")]
    against_first = "comparisons with an architecture's first loss"
    yield judge("The loss changes the accuracy.", "some", _interval_signs(accuracy).abs(), against_first)
    yield judge("The loss changes the disparity.", "some", _interval_signs(disparity).abs(), against_first)
    signs = _interval_signs(accuracy[accuracy["loss"] == "A"])
    yield judge("Adding ArcFace always raises the accuracy.", "all", signs, "comparisons of A with the first loss")

    summary = summarise(metrics, by).query("loss != ''")
    if not (metrics["metric"] == "disparity").any():
        summary = summary.iloc[:0]
    directions = summary.assign(sign=_interval_signs(summary, "disparity")).groupby("model")["sign"]
    flips = ((directions.max() > 0) & (directions.min() < 0)).astype(int)[directions.size() > 1]
    claim = "One model favours men on one data set and women on another."
    yield judge(claim, "some", flips, "models tested on several data sets")
    for dataset, name, sign in (("farface", "women", 1), ("celebset", "men", -1)):
        signs = sign * _interval_signs(summary[summary["dataset"] == dataset], "disparity")
        yield judge(
            f"On {dataset}, every model is less accurate for {name}.", "all", signs, f"models tested on {dataset}"
        )

    overall = with_architecture(metrics[(metrics["by"] == "all") & (metrics["metric"] == "accuracy")])
    steps = "steps from a smaller to a larger family of models on one data set"
    yield judge("Larger models are more accurate.", "most", _growth(overall, overall["value"], families), steps)
    yield judge(
        "Larger models are less disparate.", "most", -_growth(summary, summary["disparity"].abs(), families), steps
    )

    table = mean_shifts(shifts).query("loss != 'new seed'").set_index(["architecture", "loss", "dataset"])
    both = table[table["group"] == "female"].join(table[table["group"] == "male"].add_suffix("_male"), how="inner")
    signs = _signs(both["shift"] - both["shift_male"], np.hypot(both["standard_error"], both["standard_error_male"]))
    yield judge("Women's embeddings shift more than men's when the loss changes.", "most", signs, against_first)


def _growth(rows: pd.DataFrame, values: pd.Series, families: Mapping[str, str]) -> pd.Series:
    """The sign of each step in a family's mean value, from one family to the next larger, on each data set."""
    table = rows.assign(value=values, error=_error(rows), family=rows["architecture"].map(dict(families)))
    effects, errors = [], []
    for _, own in table.groupby("dataset"):
        means = own.groupby("family")[["value", "error"]].mean()
        for small, large in pairwise(means.loc[family] for family in _BY_SIZE if family in means.index):
            effects.append(large["value"] - small["value"])
            errors.append(np.hypot(large["error"], small["error"]))
    return _signs(pd.Series(effects, dtype=float), pd.Series(errors, dtype=float))
