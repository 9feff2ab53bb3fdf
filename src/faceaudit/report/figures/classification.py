"""Draw the figures of a classification audit."""

import pandas as pd
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from faceaudit.report.figures import style

_MOST_DOTS = 40
_FAILED = "(failed)"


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


def confusion(confusion: pd.DataFrame, groups: pd.DataFrame, models: list[str]) -> Figure:
    """Return a heat map of each class's predictions, for each given model and the trained `models`' first seed."""
    table = confusion[(confusion["by"] == "all") & (confusion["model"].isin(models) | confusion["seed"].isna())]
    table = table[table["seed"].isna() | (table["seed"] == table.groupby("model")["seed"].transform("first"))]
    if (table["label"] == table["prediction"]).all():
        return style.note("Every face gets the right class.")
    classes, failed = sorted({*table["label"], *table["prediction"].dropna()}), table["prediction"].isna().any()
    table, models = table.fillna({"prediction": _FAILED}), list(table["model"].unique())
    columns = 1 if len(classes) > 8 else 2 if len(classes) > 4 else 3
    width = min(style.WIDTH, 3.8 + 0.5 * len(classes)) if len(models) == 1 else style.WIDTH
    height = min(12, 0.8 + 0.35 * len(classes))
    figure, axes = style.panels(models, columns=columns, height=height, width=width, sharey=True)
    for panel, model in zip(axes, models, strict=True):
        counts = table[table["model"] == model].pivot(index="label", columns="prediction", values="count")
        counts = counts.reindex(index=sorted(set(table["label"])), columns=classes + [_FAILED] * int(failed)).fillna(0)
        style.heat_map(panel, counts.div(counts.sum(axis=1), axis=0), "{:.1%}".format, "Blues", Normalize(0, 1))
    style.label(axes, "Prediction", "Label")
    return figure
