"""Draw the figures of photo quality."""

import pandas as pd
from matplotlib.figure import Figure

from faceaudit.metrics.catalogue import METRICS
from faceaudit.metrics.further.quality import RAW
from faceaudit.report.figures import style
from faceaudit.report.figures.groups import ratios
from faceaudit.report.runs import labelled

_NOTHING = "No measure of quality varies."


def gaps(quality: pd.DataFrame, groups: pd.DataFrame, by: str, tolerance: float) -> Figure:
    """Return each group's errors over its reference's, in a block for each covariate."""
    rows = quality[quality["by"] == by]
    names = rows["covariate"].map(lambda name: "as they are" if name == RAW else f"equal {name}")
    return ratios(labelled(rows, names), groups, by, tolerance)


def means(quality_means: pd.DataFrame, groups: pd.DataFrame, by: str) -> Figure:
    """Return a panel for each covariate with each group's mean, in the first model's crops."""
    if not len(rows := quality_means[quality_means["by"] == by]):
        return style.note(_NOTHING)
    rows = rows.drop_duplicates(["covariate", "group"]).assign(model="")
    looks, names = style.group_looks(groups, by, rows["group"]), list(rows["covariate"].unique())
    figure, axes = style.panels(
        [name.capitalize() for name in names], columns=3, height=style.dot_height(rows, looks), sharey=True
    )
    for panel, name in zip(axes, names, strict=True):
        own = rows[rows["covariate"] == name]
        style.dot_rows(panel, own, looks)
        low, high = own["value"].min(), own["value"].max()
        reach = 2 * (high - low) + (own["high"] - own["low"]).min()  # A group of two must not set the scale.
        if reach > 0:
            panel.set_xlim(max(panel.get_xlim()[0], low - reach), min(panel.get_xlim()[1], high + reach))
    return figure


def quarters(quality_quarters: pd.DataFrame, groups: pd.DataFrame) -> Figure:
    """Return a panel for each kind of error and covariate, with each model's rates over the covariate's quarters."""
    if not len(rows := quality_quarters.dropna(subset="value")):
        return style.note(_NOTHING)
    rows = rows.assign(model=labelled(rows)["model"])
    names, metrics = list(rows["covariate"].unique()), list(rows["metric"].unique())
    looks = {model: style.Look(colour, "o") for model, colour in style.palette(rows["model"]).items()}
    figure, axes = style.panels(
        [name.capitalize() for name in names] * len(metrics), columns=len(names), height=2.1, sharey="row"
    )
    for panel, (metric, name) in zip(axes, ((metric, name) for metric in metrics for name in names), strict=True):
        own = rows[(rows["metric"] == metric) & (rows["covariate"] == name)]
        place = own.groupby("model").cumcount() + 0.1 * own["model"].map(list(looks).index)
        style.lines(panel, own.assign(x=place, group=own["model"]), looks)
        panel.set_xticks([0, int(place.max())], ["lowest", "highest"])
        panel.set_ylabel(METRICS[metric].label * (name == names[0]))
        style.in_percent(panel.yaxis)
    if len(looks) > 1:
        style.legend(figure, looks)
    return figure
