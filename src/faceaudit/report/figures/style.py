"""The one figure style, and the parts that figures share."""

import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from faceaudit.files import atomic
from faceaudit.report.colours import MARKERS, PALETTE, colours
from faceaudit.report.wording import shortened

WIDTH = 9.0
GREY = "#555555"

mpl.rcParams.update(
    {
        "font.size": 9,
        "axes.titlesize": 9.5,
        "axes.titleweight": "bold",
        "axes.titlelocation": "left",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.edgecolor": "#888888",
        "axes.grid": True,
        "axes.axisbelow": True,
        "grid.color": "#e8e8e8",
        "legend.frameon": False,
        "lines.markersize": 5,
        "lines.linewidth": 1.4,
        "hatch.linewidth": 0.5,
        "pdf.fonttype": 42,
        "text.parse_math": False,  # a user's "$" is a dollar sign
    }
)


@dataclass(frozen=True)
class Look:
    color: str
    marker: str


def group_looks(groups: pd.DataFrame, by: str, shown: pd.Series) -> dict[str, Look]:
    """The colour and marker of each group in `shown`, in its order. `groups` lists all that the data set has."""
    names = [name for name in shown.unique() if name != "all"]
    colour = colours([*groups.loc[groups["by"] == by, "group"], *names])
    marker = dict(zip(colour, cycle(MARKERS)))
    return {name: Look(colour[name], marker[name]) for name in names}


def palette(names: Iterable[str]) -> dict[str, str]:
    """Colours for things that are not groups, such as losses."""
    return dict(zip(dict.fromkeys(names), cycle(PALETTE)))


def panels(
    titles: Sequence[str], *, columns: int, height: float, width: float = WIDTH, **shared: Any
) -> tuple[Figure, list[Axes]]:
    """A figure with one titled panel for each of `titles`. `height` is that of a row, in inches."""
    columns = max(1, min(columns, len(titles)))
    rows = math.ceil(max(1, len(titles)) / columns)
    figure = Figure(figsize=(width, rows * height + 0.9), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for panel, title in zip(axes, titles, strict=False):
        panel.set_title(shortened(title, 44))
        panel.tick_params(labelbottom=True)
    for panel in axes[len(titles) :]:
        panel.remove()
    return figure, axes[: len(titles)]


def label(axes: Sequence[Axes], x: str, y: str) -> None:
    """Name the axes of the panels at the left and bottom edges."""
    columns = axes[0].get_gridspec().ncols if axes else 0  # type: ignore[union-attr]
    for number, panel in enumerate(axes):
        panel.set(xlabel=x if number + columns >= len(axes) else "", ylabel=y if number % columns == 0 else "")


def legend(figure: Figure, looks: Mapping[str, Look], more: Sequence[tuple[str, Any]] = ()) -> None:
    """One legend under all panels."""
    entries = [(name, Line2D([], [], color=look.color, marker=look.marker, ls="")) for name, look in looks.items()]
    names, handles = [shortened(name) for name, _ in (*entries, *more)], [handle for _, handle in (*entries, *more)]
    if names:
        fitting = max(1, int(figure.get_figwidth() / (0.6 + 0.07 * max(map(len, names)))))
        rows = math.ceil(len(names) / fitting)
        figure.set_figheight(figure.get_figheight() + 0.2 * (rows - 1))
        columns = math.ceil(len(names) / rows)
        figure.legend(handles, names, loc="outside lower center", ncols=columns, handletextpad=0.3, columnspacing=1.2)


def in_percent(axis: Axis) -> None:
    """Label an axis of fractions in percent."""
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{np.format_float_positional(100 * value, 6, trim='-')}%"))
    axis.set_minor_formatter(NullFormatter())
    if axis.get_scale() == "log":
        low, high = sorted(axis.get_view_interval())
        steps = (1,) if high / low > 150 else (1, 3) if high / low > 20 else (1, 2, 5)
        axis.set_major_locator(LogLocator(subs=steps, numticks=6 * len(steps)))
    else:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))


def heat_map(panel: Axes, values: pd.DataFrame, texts: pd.DataFrame, colour_map: str, scale: Normalize) -> list[Any]:
    """Draw a labelled matrix, and return the text of each cell, row by row."""
    image = panel.imshow(values.to_numpy(dtype=float), cmap=colour_map, norm=scale, aspect="auto")
    columns = [shortened(str(name), 22) for name in values.columns]
    slanted = sum(map(len, columns)) > 30
    panel.set_xticks(range(len(columns)), columns, rotation=40 * slanted, ha="right" if slanted else "center")
    panel.set_yticks(range(len(values)), [shortened(str(name)) for name in values.index])
    panel.tick_params(length=0)
    panel.spines[:].set_visible(False)
    panel.grid(False)
    cells = []
    for (row, column), text in np.ndenumerate(texts.fillna("").to_numpy()) if len(columns) <= 16 else ():
        shade = image.to_rgba(values.to_numpy(dtype=float)[row, column])
        dark = shade[3] > 0 and np.dot(shade[:3], (0.3, 0.59, 0.11)) < 0.5
        cells.append(panel.text(column, row, text, ha="center", va="center", size=7.5, color="w" if dark else "k"))
    return cells


def dot_rows(panel: Axes, table: pd.DataFrame, looks: Mapping[str, Look], *, tolerance: float | None = None) -> None:
    """Draw one metric's values and intervals: a row for each group, in a block for each model."""
    models = list(table["model"].unique())
    place = {name: number for number, name in enumerate(looks)}
    floor = panel.get_xlim()[0] if panel.get_xscale() == "log" else -np.inf
    for row in table.dropna(subset="value").itertuples():
        top = models.index(row.model) * (len(looks) + 1)
        if row.group == "all":
            ticks = [row.value] if tolerance is None else _best_and_limit(table[table["model"] == row.model], tolerance)
            panel.vlines(ticks, top - 0.5, top + len(looks) - 0.5, color=GREY, lw=1, ls=["-", ":"][: len(ticks)] or "-")
            continue
        look, y = looks[row.group], top + place[row.group]
        panel.plot([max(row.low, floor), row.high], [y, y], color=look.color)
        if row.value > floor:
            panel.plot(row.value, y, color=look.color, marker=look.marker)
        else:
            panel.plot(row.high, y, color=look.color, marker="<", markerfacecolor="w")
    if len(models) == 1:
        panel.set_yticks(range(len(looks)), [shortened(name) for name in looks])
    else:
        middles = np.arange(len(models)) * (len(looks) + 1) + (len(looks) - 1) / 2
        panel.set_yticks(middles, [shortened(name) for name in models])
    panel.set_ylim(len(models) * (len(looks) + 1) - 1.3, -0.7)
    panel.tick_params(axis="y", length=0)
    panel.grid(False, axis="y")
    in_percent(panel.xaxis)


def _best_and_limit(rows: pd.DataFrame, tolerance: float) -> list[float]:
    """Return the value of the best group that others are judged against, and the worst that the tolerance allows."""
    values = rows.loc[rows["group"].isin(rows["reference_group"]), "value"].dropna()
    if not len(values):
        return []
    if rows["metric"].iloc[0].startswith("accuracy"):
        return [values.max(), 1 - (1 - values.max()) * (1 + tolerance)]
    return [values.min(), values.min() * (1 + tolerance)]


def as_judged(metrics: pd.DataFrame, metric: str) -> tuple[pd.DataFrame, str]:
    """Return a metric's rows, with failures if the verdicts count any, and the words that then end its title."""
    rows = metrics[metrics["metric"] == f"{metric}_with_failures"]
    return (rows, ", with failures") if rows["verdict"].notna().any() else (metrics[metrics["metric"] == metric], "")


def dot_height(table: pd.DataFrame, looks: Mapping[str, Look]) -> float:
    models = table["model"].nunique()
    return min(40, 0.7 + models * (len(looks) + 1) * (0.27 if models == 1 else 0.15))


def save(figure: Figure, title: str, caveat: str | None, png: Path, pdf: Path) -> None:
    """Write a figure under its title, and under the caveat that keeps it from passing for something else."""
    lines = [line for text in (title, caveat) if text for line in textwrap.wrap(text, int(figure.get_figwidth() * 11))]
    figure.set_figheight(figure.get_figheight() + 0.18 * (len(lines) - 1))
    figure.suptitle("\n".join(lines), x=0.008, ha="left", size=10.5)
    with atomic(png) as scratch:
        figure.savefig(scratch, dpi=160, pil_kwargs={"compress_level": 3})
    figure.set_layout_engine("none")
    with atomic(pdf) as scratch:
        figure.savefig(scratch, metadata={"CreationDate": None})


def note(text: str) -> Figure:
    """A figure that says why it has nothing to show."""
    figure = Figure(figsize=(7, 1.4), layout="constrained")
    figure.text(0.5, 0.35, text, ha="center", color=GREY)
    return figure
