"""Draw the default figure of an audit."""

import pandas as pd
from matplotlib.figure import Figure

from faceaudit.metrics.catalogue import METRICS
from faceaudit.report.figures import style
from faceaudit.report.runs import run_names


def values(groups: pd.DataFrame, by: str, **tables: pd.DataFrame) -> Figure:
    """Return a panel for each main rate in one table of metrics, with each group's value and interval."""
    [table] = tables.values()
    table = table.assign(model=run_names(table))[table["by"] == by]
    names = [name for name in table["metric"].unique() if METRICS[name].scope == "group"]
    looks = style.group_looks(groups, by, table["group"])
    titles = [METRICS[name].label for name in names]
    figure, axes = style.panels(titles, columns=3, height=style.dot_height(table, looks), sharey=True)
    for panel, name in zip(axes, names, strict=True):
        style.dot_rows(panel, table[table["metric"] == name], looks)
    if table["model"].nunique() > 1:
        style.legend(figure, looks)
    return figure
