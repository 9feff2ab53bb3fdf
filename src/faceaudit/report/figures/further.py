"""Draw the figures of mitigation, identification and age estimation."""

import numpy as np
import pandas as pd
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from faceaudit.metrics.catalogue import METRICS
from faceaudit.metrics.further.age import AT_EQUAL_AGES
from faceaudit.report.figures import style
from faceaudit.report.figures.groups import ratios, values
from faceaudit.report.runs import labelled


def mitigation(mitigation: pd.DataFrame, groups: pd.DataFrame, by: str, names: dict[str, str]) -> Figure:
    """Return both errors of each group, in a block for each method."""
    return values(groups, by, rates=labelled(mitigation, mitigation["method"].map(names)))


def age(age: pd.DataFrame, groups: pd.DataFrame, by: str, tolerance: float) -> Figure:
    """Return each group's errors over its reference's, as they are judged."""
    return ratios(labelled(age[~age["metric"].str.endswith(AT_EQUAL_AGES)]), groups, by, tolerance)


def age_bands(age_bands: pd.DataFrame, groups: pd.DataFrame, by: str) -> Figure:
    """Return each model's MAE and mean error over the bands of true age."""
    rows = _by_run(age_bands, by)
    bands, looks = list(rows["ages"].unique()), style.group_looks(groups, by, rows["group"])
    parts = [(model, metric) for model in rows["model"].unique() for metric in ("mae", "mean_error")]
    titles = [f"{METRICS[metric].label}: {model}" for model, metric in parts]
    figure, axes = style.panels(titles, columns=2, height=2.8, sharey="col")
    for panel, (model, metric) in zip(axes, parts, strict=True):
        own = rows[(rows["model"] == model) & (rows["metric"] == metric)]
        shifts = own["group"].map(dict(zip(looks, (np.arange(len(looks)) + 0.5) / len(looks) * 0.4 - 0.2, strict=True)))
        style.lines(panel, own.assign(x=own["ages"].map(bands.index) + shifts), looks)
        reach = 2.5 * max(own["value"].abs().max(), 1)  # A band of two people must not set the scale.
        panel.set_ylim(np.clip(panel.get_ylim(), -reach, reach).tolist())
        panel.axhline(0, color=style.GREY, lw=0.8)
        panel.set_xticks(range(len(bands)), [band.replace(" ", "\n", 1) for band in bands])
    style.label(axes, "True age", "Years")
    style.legend(figure, looks)
    return figure


def gallery_sizes(gallery_sizes: pd.DataFrame, groups: pd.DataFrame, by: str) -> Figure:
    """Return each model's false hits over the gallery's size."""
    rows = _by_run(gallery_sizes, by).query("value > 0")
    if not len(rows):
        return style.note("No search gave a false hit.")
    looks, models = style.group_looks(groups, by, rows["group"]), list(rows["model"].unique())
    figure, axes = style.panels(models, columns=2, height=3, width=min(4 + 2.5 * len(models), style.WIDTH), sharey=True)
    for panel, model in zip(axes, models, strict=True):
        style.lines(panel, rows[rows["model"] == model].assign(x=lambda own: own["gallery"]), looks)
        panel.set(xscale="log", yscale="log", ylim=(rows["value"].min() / 3, min(3 * rows["value"].max(), 1)))
        panel.set_xticks(sizes := rows["gallery"].unique(), [f"{size:,}" for size in sizes])
        panel.xaxis.set_minor_formatter(NullFormatter())
        style.in_percent(panel.yaxis)
    style.label(axes, "People in the gallery", METRICS["fpir"].label)
    style.legend(figure, looks)
    return figure


def false_hits(false_hits: pd.DataFrame, groups: pd.DataFrame, by: str) -> Figure:
    """Return for each model the shares of each group's false hits that name each group, over the gallery's make-up."""
    rows = false_hits[(false_hits["by"] == by) & (false_hits["group"] != "all")]
    if not rows["hits"].any():
        return style.note("No search gave a false hit.")
    models = list(rows["model"].unique())
    height = 1.4 + 0.3 * rows["group"].nunique()
    figure, axes = style.panels(models, columns=2, height=height, width=min(4 + 2.5 * len(models), style.WIDTH))
    for panel, model in zip(axes, models, strict=True):
        own = rows[rows["model"] == model]
        counts = own.pivot_table("hits", "group", "named_group", sort=False).astype(int)
        counts = counts[counts.any(axis=1)]
        counts.index = [f"{group} ({total:,})" for group, total in counts.sum(axis=1).items()]
        counts.loc["the gallery"] = own.groupby("named_group")["enrolled"].first()
        style.heat_map(panel, counts.div(counts.sum(axis=1), axis=0), "{:.0%}".format, "Blues", Normalize(0, 1))
    style.label(axes, "Who is named", "Probes (false hits)")
    return figure


def _by_run(table: pd.DataFrame, by: str) -> pd.DataFrame:
    rows = table[(table["by"] == by) & (table["group"] != "all")].dropna(subset="value")
    return rows.assign(model=labelled(rows)["model"])
