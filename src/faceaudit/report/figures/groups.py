"""Draw the groups' values or their ratios, for any audit."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from faceaudit.metrics.catalogue import METRICS
from faceaudit.report.figures import style
from faceaudit.report.runs import run_names

_FAILURES = ("failure_to_detect", "no_estimate")


def ratios(table: pd.DataFrame, groups: pd.DataFrame, by: str, tolerance: float) -> Figure:
    """Return a panel for each rate, with each group's ratio to its reference. Rows without one are left out."""
    rows = table[(table["by"] == by) & ((table["ratio"] > 0) | (table["ratio_low"] > 0))]
    if not len(rows):
        return style.note("No group has a ratio to another.")
    known = rows["ratio"].fillna(rows["ratio_low"])
    low, high = min(known.min() / 2, 0.7), max(known.max() * 2, 2)
    # Against a reference without errors, the point lies on the edge.
    rows = rows.assign(
        value=rows["ratio"].fillna(high), low=rows["ratio_low"].clip(low), high=rows["ratio_high"].fillna(high)
    )
    names, looks = list(rows["metric"].unique()), style.group_looks(groups, by, rows["group"])
    titles = [METRICS[name].label for name in names]
    figure, axes = style.panels(titles, columns=3, height=style.dot_height(rows, looks))
    for panel, name in zip(axes, names, strict=True):
        panel.set(xscale="log", xlim=(low, high), xlabel="Times the reference group's")
        style.dot_rows(panel, rows[rows["metric"] == name], looks)
        panel.axvline(1, color=style.GREY, lw=1)
        panel.axvline(1 + tolerance, color=style.GREY, lw=1, ls=":")
        panel.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 100 else (1,)))
        panel.xaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=NullFormatter())
    if rows["model"].nunique() > 1:
        style.legend(figure, looks)
    return figure


def values(groups: pd.DataFrame, by: str, **tables: pd.DataFrame) -> Figure:
    """Return a panel for each main rate in one table of metrics, with each group's value and interval."""
    [table] = tables.values()
    table = table.assign(model=run_names(table))[table["by"] == by]
    names = [name for name in table["metric"].unique() if METRICS[name].scope == "group"]
    names = [name for name in names if name not in _FAILURES or table.loc[table["metric"] == name, "value"].any()]
    looks = style.group_looks(groups, by, table["group"])
    titles = [METRICS[name].label + ", in years" * (METRICS[name].unit == "years") for name in names]
    figure, axes = style.panels(titles, columns=3, height=style.dot_height(table, looks), sharey=True)
    for panel, name in zip(axes, names, strict=True):
        style.dot_rows(panel, table[table["metric"] == name], looks)
    if table["model"].nunique() > 1:
        style.legend(figure, looks)
    return figure
