"""Draw the default figure of an audit."""

import pandas as pd
from matplotlib.figure import Figure

from faceaudit.metrics.catalogue import METRICS
from faceaudit.report.figures import style
from faceaudit.report.runs import run_names

_FAILURES = ("failure_to_detect", "no_estimate")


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
