"""Draw the figures of a verification audit."""

import numpy as np
import pandas as pd
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from faceaudit.report.figures import style
from faceaudit.report.wording import percent


def errors(metrics: pd.DataFrame, groups: pd.DataFrame, by: str, tolerance: float) -> Figure:
    """Return a figure of each group's false match rate, false non-match rate and accuracy, with intervals."""
    metrics = metrics[metrics["by"] == by]
    looks = style.group_looks(groups, by, metrics.loc[metrics["metric"] == "fmr", "group"])
    titles = {"fmr": "False match rate", "fnmr": "False non-match rate", "accuracy": "Accuracy"}
    judged = {metric: style.as_judged(metrics, metric) for metric in titles}
    headings = [titles[metric] + ending for metric, (_, ending) in judged.items()]
    figure, axes = style.panels(headings, columns=3, height=style.dot_height(metrics, looks), sharey=True)
    for panel, (metric, (rows, _)) in zip(axes, judged.items(), strict=True):
        if metric != "accuracy":
            panel.set(xscale="log", xlim=_limits(rows[["value", "low", "high"]].to_numpy(), rows["value"].to_numpy()))
        style.dot_rows(panel, rows, looks, tolerance=tolerance)
    if metrics["model"].nunique() > 1:
        style.legend(figure, looks)
    return figure


def _limits(rates: np.ndarray, values: np.ndarray) -> tuple[float, float]:
    """Return a logarithmic range for the rates above zero, cut off where lower limits trail far below every value."""
    positive = rates[rates > 0]
    if not len(positive):
        return 1e-4, 1
    least = values[values > 0].min(initial=positive.max())
    return max(positive.min(), min(least, np.median(positive)) / 30) / 2, min(1.05, positive.max() * 1.6)


def det(det: pd.DataFrame, metrics: pd.DataFrame, groups: pd.DataFrame, by: str) -> Figure:
    """Return a figure of each group's detection error trade-off (DET) curve, with a point at the common threshold."""
    det, metrics = det[det["by"] == by], metrics[metrics["by"] == by]
    looks, models = style.group_looks(groups, by, det["group"]), list(metrics["model"].unique())
    width, height = (6.5, 3.4) if len(models) == 1 else (style.WIDTH, 2.6)
    figure, axes = style.panels(models, columns=3, height=height, width=width, sharey=True)
    rates = metrics[metrics["metric"].isin(["fmr", "fnmr"])]
    points = rates.pivot(index=["model", "group"], columns="metric", values="value")
    least = {rate: min(det.loc[det[rate] > 0, rate].min(), 0.05) / 1.5 for rate in ("fmr", "fnmr")}
    floor = pd.Series(least).fillna(1e-3)
    for panel, model in zip(axes, models, strict=True):
        panel.set(xscale="log", yscale="log", xlim=(floor["fmr"] / 1.5, 1.1), ylim=(floor["fnmr"] / 1.3, 1.1))
        for group, curve in det[(det["model"] == model) & (det["group"] != "all")].groupby("group", sort=False):
            if (model, group) in points.index:
                curve, point = curve[["fmr", "fnmr"]].clip(floor, axis=1), points.loc[model, group].clip(floor)
                panel.plot(curve["fmr"], curve["fnmr"], color=looks[group].color)
                panel.plot(point["fmr"], point["fnmr"], **vars(looks[group]), mec="w", ms=7, clip_on=False, zorder=3)
        style.in_percent(panel.xaxis)
        style.in_percent(panel.yaxis)
    style.label(axes, "False match rate", "False non-match rate")
    style.legend(figure, looks)
    return figure


def cross_group(cross_group: pd.DataFrame, groups: pd.DataFrame, by: str) -> Figure:
    """Return a heat map for each model of the false match rate between any two groups."""
    table = cross_group[cross_group["by"] == by]
    names, models = list(table["group_a"].unique()), list(table["model"].unique())
    columns = 1 if len(names) > 8 else 2 if len(names) > 4 else 3
    width = min(style.WIDTH, 3.8 + 0.7 * len(names)) if len(models) == 1 else style.WIDTH
    figure, axes = style.panels(
        models, columns=columns, height=min(12, 0.9 + 0.4 * len(names)), width=width, sharey=True
    )
    scale = PowerNorm(0.5, 0, max(table["value"].max(), 1e-9))
    for panel, model in zip(axes, models, strict=True):
        rates = table[table["model"] == model].pivot(index="group_a", columns="group_b", values="value")
        style.heat_map(panel, rates.reindex(index=names, columns=names), percent, "Blues", scale)
    return figure
