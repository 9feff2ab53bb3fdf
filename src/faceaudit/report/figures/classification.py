"""Draw the figure of a classification audit."""

import pandas as pd
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from faceaudit.report.figures import style

_MOST_DOTS = 40


def accuracy(metrics: pd.DataFrame, groups: pd.DataFrame, by: str) -> Figure:
    """Return each group's accuracy under each model: as dots with intervals, or as a heat map if there are many."""
    table, ending = style.as_judged(metrics[metrics["by"] == by], "accuracy")
    if table["seed"].nunique() > 1:
        table = table.assign(model=table["model"] + (" #" + table["seed"].astype("Int64").astype("string")).fillna(""))
    looks, models = style.group_looks(groups, by, table["group"]), list(table["model"].unique())
    if len(models) == 1 or len(models) * len(looks) <= _MOST_DOTS:
        figure, [panel] = style.panels([""], columns=1, height=style.dot_height(table, looks), width=7)
        style.dot_rows(panel, table, looks)
        panel.set_xlabel(f"Accuracy{ending}")
        if len(models) > 1:
            style.legend(figure, looks)
        return figure
    width = min(style.WIDTH, 5 + 0.4 * len(looks))
    figure, [panel] = style.panels([f"Accuracy{ending} (%)"], columns=1, height=0.8 + 0.18 * len(models), width=width)
    values = 100 * table.pivot(index="model", columns="group", values="value").loc[models, [*looks, "all"]]
    style.heat_map(panel, values, "{:.1f}".format, "Blues", Normalize(values.min(axis=None), values.max(axis=None)))
    return figure
