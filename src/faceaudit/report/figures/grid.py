"""Draw the figures of a grid of architectures, losses and data sets."""

from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from faceaudit.report.colours import MARKERS
from faceaudit.report.figures import style
from faceaudit.report.figures.style import GREY, Look
from faceaudit.report.grid import mean_shifts, summarise

Panels = list[tuple[str, list[str]]]
"""The title of each panel, and its architectures."""

_symbol = partial(Line2D, [], [], color=GREY, ls="")


def _summary(metrics: pd.DataFrame, by: str, panels: Panels) -> pd.DataFrame:
    table = summarise(metrics, by)
    return table[table["architecture"].isin([name for _, names in panels for name in names])]


def _panels(panels: Panels, columns: int, height: float, **shared: Any) -> tuple[Figure, list[Axes]]:
    width = 6.5 if len(panels) == 1 else style.WIDTH
    return style.panels([title for title, _ in panels], columns=columns, height=height, width=width, **shared)


def _scatter(
    table: pd.DataFrame, panels: Panels, x: str, y: str, hue: str, marker: str, **shared: Any
) -> tuple[Figure, list[Axes]]:
    """Return a scatter plot for each panel. The data set chooses the marker, or `marker` if there is only one."""
    marker = "dataset" if table["dataset"].nunique() > 1 else marker
    columns = min(4, 3, key=lambda count: -len(panels) % count) if len(panels) > 4 else 4  # the fewest empty places
    figure, axes = _panels(panels, columns, height=3.2 if len(panels) <= 2 else 2.6, **shared)
    colours, markers = style.palette(table[hue]), dict(zip(table[marker].unique(), cycle(MARKERS)))
    # Earlier colours are larger and lie below, so that equal results do not hide each other.
    sizes = dict(zip(colours, np.linspace(72, 36, len(colours)), strict=True))
    for panel, (_, names) in zip(axes, panels, strict=True):
        rows = table[table["architecture"].isin(names)]
        for name, colour in colours.items():
            for kind, own in rows[rows[hue] == name].groupby(marker, sort=False):
                panel.scatter(own[x], own[y], sizes[name], colour, marker=markers[kind], edgecolors="w", lw=0.5)
    shapes = [(name, _symbol(marker=shape, mfc="w")) for name, shape in markers.items()]
    style.legend(figure, {name: Look(tint, "o") for name, tint in colours.items()}, shapes)
    return figure, axes


def tradeoff(metrics: pd.DataFrame, by: str, panels: Panels) -> Figure:
    """Return a scatter plot of each classifier's accuracy against its absolute disparity, on common axes."""
    table = _summary(metrics, by, panels)
    table = table.assign(x=100 * table["accuracy"], y=100 * table["disparity"].abs())
    figure, axes = _scatter(table, panels, "x", "y", "loss", "architecture", sharex=True, sharey=True)
    middle = np.mean(axes[0].get_xlim())
    axes[0].update_datalim([(middle - 1, 0), (min(middle + 1, 100), 1)])  # so that noise does not fill the panels
    axes[0].margins(0.08)
    axes[0].xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    style.label(axes, "Accuracy (%)", "Absolute disparity (points)")
    return figure


def disparity(metrics: pd.DataFrame, by: str, panels: Panels) -> Figure:
    """Return heat maps of the signed disparity under each loss, in bold where its interval excludes zero."""
    table = _summary(metrics, by, panels)
    index = "dataset" if table["dataset"].nunique() > 1 else "architecture"
    figure, axes = _panels(panels, columns=2, height=0.7 + 0.26 * table[index].nunique())
    scale = CenteredNorm(0, max(100 * table["disparity"].abs().max(), 1))
    for panel, (_, names) in zip(axes, panels, strict=True):
        if (rows := table[table["architecture"].isin(names)]).empty:
            continue
        cells = rows.pivot(index=index, columns="loss").reindex(rows[index].unique())
        values, low, high = (100 * cells[name][rows["loss"].unique()] for name in ("disparity", "low", "high"))
        style.heat_map(panel, values, "{:+.1f}".format, "RdBu_r", scale)
        for text, sure in zip(panel.texts, ((low > 0) | (high < 0)).to_numpy()[values.notna()], strict=False):
            text.set_fontweight("bold" if sure else "normal")
    return figure


def change(metrics: pd.DataFrame, by: str, panels: Panels) -> Figure:
    """Return a scatter plot of each class's relative change in accuracy, from the first loss to the others."""
    table = _summary(metrics, by, panels)
    classes = [column for column in table if column.startswith("of ")][:2][::-1]
    if len(classes) < 2:
        return style.note(f"Add '{by}' to a data set's columns to compare the classes.")
    runs = table.groupby(["architecture", "dataset"], sort=False)
    first = runs[classes].transform("first")
    table = table.assign(**(100 * (table[classes] / first.where(first > 0) - 1)))[runs.cumcount() > 0]
    table = table.dropna(subset=classes)
    figure, axes = _scatter(table, panels, classes[0], classes[1], "architecture", "loss")
    for panel in axes:
        reach = 1.1 * max(np.abs([*panel.get_xlim(), *panel.get_ylim()]).max(), 0.1)
        panel.set(xlim=(-reach, reach), ylim=(-reach, reach))
        panel.axline((0, 0), slope=1, color=GREY, lw=0.8, ls="--", zorder=0.9)
    style.label(axes, *(f"Relative change, {name.removeprefix('of ')} (%)" for name in classes))
    return figure


def shift(shifts: pd.DataFrame) -> Figure:
    """Return a figure of how far each class's embeddings move between losses, before and after alignment."""
    keys = ["architecture", "loss", "group"]
    table = mean_shifts(shifts).groupby(keys, sort=False, as_index=False).mean(numeric_only=True)
    looks = style.group_looks(pd.DataFrame({"by": [], "group": []}), "", table["group"])
    runs = table.groupby("architecture", sort=False)
    figure, axes = _panels([(name, [name]) for name, _ in runs], columns=4, height=2.2)
    for panel, (_, rows) in zip(axes, runs, strict=True):
        losses = list(rows["loss"].unique())
        for number, (group, look) in enumerate(looks.items()):
            own = rows[rows["group"] == group]
            y = own["loss"].map(losses.index) + (number - (len(looks) - 1) / 2) * 0.6 / len(looks)
            panel.hlines(y, own["aligned_shift"], own["shift"], color=look.color, lw=0.8)
            panel.plot(own["shift"], y, **vars(look), ls="", mfc="w")
            panel.plot(own["aligned_shift"], y, **vars(look), ls="")
        panel.set_yticks(range(len(losses)), losses)
        panel.xaxis.set_major_locator(MaxNLocator(4, prune="upper"))
        panel.set(xlim=(0, None), ylim=(len(losses) - 0.5, -0.5))
    style.label(axes, "Mean distance", "")
    style.legend(figure, looks, [("as trained", _symbol(marker="o", mfc="w")), ("aligned", _symbol(marker="o"))])
    return figure
