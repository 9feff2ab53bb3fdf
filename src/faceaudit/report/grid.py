"""Summarise the results of a grid of classifiers, with one row for each architecture, loss and data set."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit


def with_architecture(table: pd.DataFrame) -> pd.DataFrame:
    """Split `model`, such as `vit_m/A+T`, into `architecture` and `loss`. A given model's loss is empty."""
    parts = table["model"].astype("str").str.partition("/").reindex(columns=[0, 2])
    return table.assign(architecture=parts[0], loss=parts[2])


def over_seeds(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Return the mean `value` of each key's seeds, with a 95% interval for the seeds as well as the faces.

    All seeds see the same faces, so their margin does not shrink with more seeds. It is added in quadrature to
    Student's margin for the mean of the seeds. One seed keeps its own interval.
    """
    runs = rows.groupby(keys, sort=False)
    means = runs[["value", "low", "high"]].mean()
    value, seeds = means["value"], (stdtrit(runs["value"].count() - 1, 0.975) * runs["value"].sem()).fillna(0)
    return means.assign(
        low=value - np.hypot(value - means["low"], seeds), high=value + np.hypot(means["high"] - value, seeds)
    )


def summarise(metrics: pd.DataFrame, by: str) -> pd.DataFrame:
    """Return the means over seeds: `accuracy`, `disparity`, and each class's accuracy as `of CLASS`.

    `low` and `high` bound the disparity, as `over_seeds` does. Where the classes are not female and male, the gap
    between the best and the worst stands for it.
    """
    keys = ["model", "dataset"]
    overall = metrics[(metrics["by"] == "all") & (metrics["metric"] == "accuracy")]
    grouped = metrics[metrics["by"] == by]
    metric, least = ("disparity", -1) if (grouped["metric"] == "disparity").any() else ("gap", 0)
    uneven = over_seeds(grouped[grouped["metric"] == metric], keys).clip(least, 1)
    classes = grouped[(grouped["metric"] == "accuracy") & (grouped["group"] != "all")]
    classes = classes.assign(group="of " + classes["group"].str.casefold())
    summary = (
        overall.groupby(keys, sort=False)
        .agg(accuracy=("value", "mean"))
        .join(uneven.rename(columns={"value": "disparity"}))
        .join(classes.pivot_table(index=keys, columns="group", values="value"))
    )
    return with_architecture(summary.reset_index())


def mean_shifts(shifts: pd.DataFrame) -> pd.DataFrame:
    """Return the means over seeds, with the `margin` of the shift's 95% interval, as `over_seeds` gives it.

    The first loss, whose shift is that between two seeds, is called `new seed`.
    """
    table = with_architecture(shifts).assign(group=shifts["group"].str.casefold())
    table["loss"] = table["loss"].where(table["model"] != table["reference"], "new seed")
    keys = ["architecture", "loss", "dataset", "group"]
    means = table.groupby(keys, sort=False)[["shift", "aligned_shift", "standard_error"]].mean()
    shift, margin = table["shift"], 1.96 * table["standard_error"]
    limits = over_seeds(table.assign(value=shift, low=shift - margin, high=shift + margin), keys)
    return means.assign(margin=limits["high"] - limits["value"]).reset_index()
