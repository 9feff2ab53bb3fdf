"""Draw the figures of a verification audit."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.collections import PolyCollection
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from faceaudit.report.figures import style
from faceaudit.report.wording import percent

_KINDS: dict[str, dict[str, Any]] = {
    "impostor": {"facecolor": "#777777", "alpha": 0.75, "linewidth": 0, "antialiased": False},
    "genuine": {"facecolor": "#0173b2", "alpha": 0.65, "linewidth": 0, "antialiased": False},
}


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


def distributions(distributions: pd.DataFrame, metrics: pd.DataFrame, groups: pd.DataFrame, by: str) -> Figure:
    """Return a panel for each model, with a row of two histograms for each group and a line at the threshold."""
    table = distributions[(distributions["by"] == by) & (distributions["group"] != "all")]
    if table.empty:
        return style.note("No pair has a score and lies within one group.")
    metrics = metrics[metrics["by"] == by]
    names = [name for name in metrics.loc[metrics["metric"] == "fmr", "group"].unique() if name in set(table["group"])]
    models, rows = list(table["model"].unique()), table["group"].map({name: row for row, name in enumerate(names)})
    peaks = table.groupby(["model", "group", "pairs"])["count"].transform("max")
    # A bin that is not empty stays visible, since the errors lie in the tails.
    table = table.assign(base=rows + 0.45, top=rows + 0.45 - (0.85 * table["count"] / peaks).clip(lower=0.04))
    width, height = 7 if len(models) == 1 else style.WIDTH, min(40, 0.4 + 0.36 * len(names))
    figure, axes = style.panels(models, columns=3, height=height, width=width, sharey=True)
    for panel, model in zip(axes, models, strict=True):
        for kind, bins in table[table["model"] == model].groupby("pairs"):
            x, y = bins[["score_from", "score_from", "score_to", "score_to"]], bins[["base", "top", "top", "base"]]
            panel.add_collection(PolyCollection(list(np.stack([x, y], axis=2)), **_KINDS[kind]))
        for threshold in metrics.loc[
            (metrics["model"] == model) & (metrics["metric"] == "threshold"), "value"
        ].dropna():
            panel.axvline(threshold, color="k", lw=1)
        panel.autoscale_view()
        panel.set_yticks(range(len(names)), style.labels(panel, names))
        panel.set_ylim(len(names) - 0.45, -0.55)
        panel.tick_params(axis="y", length=0, gridOn=False)
    style.label(axes, "Score", "")
    kinds = [("different people", Patch(**_KINDS["impostor"])), ("one person", Patch(**_KINDS["genuine"]))]
    style.legend(figure, {}, [*kinds, ("threshold", Line2D([], [], color="k", lw=1))])
    return figure


def det(det: pd.DataFrame, metrics: pd.DataFrame, groups: pd.DataFrame, by: str) -> Figure:
    """Return a figure of each group's detection error trade-off (DET) curve, with a point at the model's threshold."""
    det, metrics = det[det["by"] == by], metrics[metrics["by"] == by]
    if not ((det["fmr"] > 0) & (det["fnmr"] > 0) & (det["group"] != "all")).any():
        return style.note("No group has a threshold at which it makes both kinds of error.")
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
    if table.loc[table["group_a"] != table["group_b"], "value"].isna().all():
        return style.note("There are no pairs across two groups.")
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
