"""Draw the figures of the frequency explanation."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from faceaudit.report.figures import style

_STRIPES: dict[str, Any] = {"facecolor": "none", "edgecolor": "#222222", "hatch": "//////", "linewidth": 0.4}


def _means(frequency: pd.DataFrame, by: str) -> pd.DataFrame:
    rows = (frequency["by"] == by) & (frequency["pairs"] == "all") & (frequency["group"] != "all")
    return frequency[rows].dropna(subset="importance")


def _panels(titles: list[str], columns: int, width: int, y: str) -> tuple[Figure, list[Axes]]:
    figure, axes = style.panels(titles, columns=columns, height=2.8 if len(titles) == 1 else 2.1, sharey=True)
    for panel in axes:
        panel.xaxis.set_major_locator(MaxNLocator(20, integer=True, steps=[1, 2, 5, 10]))
        panel.margins(x=0.02)
        panel.grid(False, axis="x")
    style.label(axes, f"Frequency band ({width} cycles per image wide)", y)
    return figure, axes


def _lines(table: pd.DataFrame, groups: pd.DataFrame, by: str, models: list[str], width: int, y: str) -> Figure:
    """Return a line of `value` for each model and group, shaded from `low` to `high`."""
    looks = style.group_looks(groups, by, table["group"])
    figure, axes = _panels(models, 2, width, y)
    for panel, model in zip(axes, models, strict=True):
        for group, look in looks.items():
            rows = table[(table["model"] == model) & (table["group"] == group)]
            panel.plot(rows["band"], rows["value"], **vars(look), markersize=4)
            panel.fill_between(rows["band"], rows["low"], rows["high"], color=look.color, alpha=0.15, lw=0)
    style.legend(figure, looks)
    return figure


def _bars(
    table: pd.DataFrame, groups: pd.DataFrame, by: str, models: list[str], width: int, striped: list[str]
) -> Figure:
    """Return bars of the means, with whiskers from `low` to `high` and a star where `significant`."""
    looks = style.group_looks(groups, by, table["group"])
    figure, axes = _panels(models, 1, width, "Mean importance")
    step = 0.84 / max(len(looks), 1)
    table = table.assign(x=table["band"] + step * (table["group"].factorize()[0] - (len(looks) - 1) / 2))
    for panel, model in zip(axes, models, strict=True):
        rows, baseline = table[table["model"] == model], table[table["model"] == "baseline"]
        panel.bar(rows["x"], rows["importance"], step, color=[looks[group].color for group in rows["group"]], lw=0)
        panel.vlines(rows["x"], rows["low"], rows["high"], color="k", lw=0.8, zorder=3)
        if model in striped:
            panel.bar(baseline["x"], baseline["importance"], step, **_STRIPES)
        for row in rows[rows["significant"].eq(True)].itertuples():
            panel.text(row.x, row.high, "*", ha="center", va="baseline")
        panel.margins(y=0.1)
        style.in_percent(panel.yaxis)
    style.legend(figure, looks, [("baseline", Patch(**_STRIPES))] if set(models) & set(striped) else [])
    return figure


def ranking(frequency: pd.DataFrame, groups: pd.DataFrame, by: str, models: list[str], width: int) -> Figure:
    """Return a figure of the groups' ranks in each band, by mean importance."""
    table = _means(frequency, by)
    ranks = table.groupby(["model", "band"])["importance"].rank(ascending=False)
    figure = _lines(table.assign(value=ranks, low=np.nan, high=np.nan), groups, by, models, width, "Rank")
    for panel in figure.axes:
        panel.set_ylim(table["group"].nunique() + 0.4, 0.59)
        panel.yaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def nominal(frequency: pd.DataFrame, groups: pd.DataFrame, by: str, models: list[str], width: int) -> Figure:
    """Return a figure of each group's mean importance in each band, with intervals, on a logarithmic scale."""
    table = _means(frequency, by).rename(columns={"importance": "value"})
    figure = _lines(table, groups, by, models, width, "Mean importance")
    values = table.loc[table["value"] > 0, "value"]
    for panel in figure.axes if len(values) else ():
        panel.set(yscale="log", ylim=(values.min() / 1.5, values.max() * 1.5))
        style.in_percent(panel.yaxis)
    return figure


def importance(
    frequency: pd.DataFrame,
    band_tests: pd.DataFrame,
    groups: pd.DataFrame,
    by: str,
    models: list[str],
    width: int,
    striped: list[str],
) -> Figure:
    """Return bars of mean band importance, with intervals and stars. The `striped` models also show the baseline."""
    table = _means(frequency, by).merge(band_tests[["model", "by", "group", "band", "significant"]], how="left")
    return _bars(table, groups, by, models, width, striped)


def spread(
    frequency: pd.DataFrame, band_spread: pd.DataFrame, groups: pd.DataFrame, by: str, models: list[str], width: int
) -> Figure:
    """Return bars of mean band importance, with whiskers of one standard deviation between pairs."""
    table = _means(frequency, by).merge(band_spread.drop(columns="seed"))
    table = table.assign(low=np.maximum(table["importance"] - table["std"], 0), high=table["importance"] + table["std"])
    return _bars(table.assign(significant=False), groups, by, models, width, [])


def difference(band_differences: pd.DataFrame, groups: pd.DataFrame, by: str, width: int) -> Figure:
    """Return a figure of each model's band importance minus its reference's, for each group, with intervals."""
    table = band_differences[band_differences["by"] == by].rename(columns={"difference": "value"})
    if table.empty:
        return style.note("The models' inputs have different numbers of bands.")
    table = table.assign(model=table["model"] + " minus " + table["reference"], **100 * table[["value", "low", "high"]])
    figure = _lines(table, groups, by, list(table["model"].unique()), width, "Change (points)")
    for panel in figure.axes:
        panel.axhline(0, color=style.GREY, lw=0.8, zorder=1)
    return figure
