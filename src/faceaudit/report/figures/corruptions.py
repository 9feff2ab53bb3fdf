"""Draw the errors under corruptions, and the loss under blur against the reliance on fine detail."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from faceaudit.explain.conditions import CORRUPTIONS, SEVERITIES
from faceaudit.metrics.catalogue import METRICS
from faceaudit.metrics.uncertainty.verdicts import EXCEEDS
from faceaudit.report.figures import style
from faceaudit.report.runs import labelled


def rejections(corruptions: pd.DataFrame, groups: pd.DataFrame, by: str) -> Figure:
    """Return a panel for each model and corruption, with each group's false non-matches from clean to strong."""
    table = corruptions.assign(model=labelled(corruptions)["model"])
    table, keys = table[(table["by"] == by) & (table["group"] != "all")], ["model", "group", "corruption", "severity"]
    rows = table[table["metric"] == "fnmr"].dropna(subset="value").drop(columns="verdict")
    rows = rows.merge(table.loc[table["verdict"] == EXCEEDS, [*keys, "verdict"]], how="left")
    if not len(rows):
        return style.note("No group has genuine pairs.")
    looks, models = style.group_looks(groups, by, rows["group"]), rows["model"].unique()
    parts = [(model, name) for model in models for name in CORRUPTIONS]
    titles = [name.replace("_", " ").capitalize().replace("Jpeg", "JPEG") for _, name in parts]
    titles = [title + f": {model}" * (len(models) > 1) for title, (model, _) in zip(titles, parts, strict=True)]
    figure, axes = style.panels(titles, columns=3, height=2.3, sharey=True)
    ring: dict[str, Any] = {"marker": "o", "ms": 11, "mfc": "none", "color": "k", "ls": ""}
    for panel, (model, name) in zip(axes, parts, strict=True):
        shown = rows[(rows["model"] == model) & rows["corruption"].isin(["none", name])]
        for place, (group, look) in enumerate(looks.items()):
            own = shown[shown["group"] == group]
            x, beyond = own["severity"] + (place + 0.5) / len(looks) * 0.4 - 0.2, own["verdict"].notna()
            panel.vlines(x, own["low"], own["high"], color=look.color, lw=1, alpha=0.6)
            panel.plot(x, own["value"], **vars(look), lw=1)
            panel.plot(x[beyond], own["value"][beyond], **ring)
        panel.set_xticks(range(1 + len(SEVERITIES)), ["clean", *SEVERITIES])
        style.in_percent(panel.yaxis)
    style.label(axes, "", METRICS["fnmr"].label)
    style.legend(
        figure, looks, [("exceeds the tolerance", Line2D([], [], **ring))] * bool(rows["verdict"].notna().any())
    )
    return figure


def blur(blur: pd.DataFrame, groups: pd.DataFrame, by: str) -> Figure:
    """Return a panel for each model, with each group's fall in score under blur over its reliance on fine detail."""
    rows = labelled(blur)[(blur["by"] == by) & (blur["group"] != "all")].dropna(subset="low")
    x, y = (rows[rows["metric"] == metric] for metric in ("fine_detail", "blur_drop"))
    points = x.merge(y, on=["model", "group"], suffixes=("_x", "_y"))
    if not len(points):
        return style.note("No group has enough genuine pairs that were both explained and blurred.")
    looks, models = style.group_looks(groups, by, points["group"]), list(points["model"].unique())
    figure, axes = style.panels(models, columns=2, height=3, width=min(4 + 2.5 * len(models), style.WIDTH))
    for point in points.to_dict("records"):
        panel, look = axes[models.index(point["model"])], looks[point["group"]]
        panel.hlines(point["value_y"], point["low_x"], point["high_x"], color=look.color, lw=1)
        panel.vlines(point["value_x"], point["low_y"], point["high_y"], color=look.color, lw=1)
        panel.plot(point["value_x"], point["value_y"], **vars(look))
        style.in_percent(panel.xaxis)
    style.label(axes, METRICS["fine_detail"].label, METRICS["blur_drop"].label)
    style.legend(figure, looks)
    return figure
