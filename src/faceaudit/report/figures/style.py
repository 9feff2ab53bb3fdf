"""Set the one figure style, and draw the parts that figures share."""

import json
import math
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
from matplotlib import rc
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from faceaudit.files import atomic
from faceaudit.metrics.catalogue import METRICS
from faceaudit.report.colours import MARKERS, PALETTE, colours
from faceaudit.report.figures.labels import FONT, labels_of

WIDTH = 9.0
GREY = "#555555"

_INK, _TEXT, _SMALL_TEXT = ".15", 9.6, 8.8
_TICKS = {"major.size": 4.8, "major.width": 1, "minor.size": 3.2, "minor.width": 0.8}

rc("font", family=FONT, size=_TEXT)
rc("text", color=_INK, parse_math=False)  # A user's "$" is a dollar sign.
rc("axes", titlesize=_TEXT, titleweight="bold", titlelocation="left", labelsize=_TEXT, labelcolor=_INK)
rc("axes", facecolor="w", edgecolor=".53", linewidth=1, grid=True, axisbelow=True)
rc("axes.spines", top=False, right=False)
rc("grid", color=".91")
rc("xtick", color=_INK, labelsize=_SMALL_TEXT, **_TICKS)
rc("ytick", color=_INK, labelsize=_SMALL_TEXT, **_TICKS)
rc("legend", fontsize=_SMALL_TEXT)
rc("lines", linewidth=1.2, markersize=4.8, solid_capstyle="round")
rc("patch", edgecolor="w", force_edgecolor=True, linewidth=0.8)
rc("hatch", linewidth=0.5)
rc("pdf", fonttype=42)


@dataclass(frozen=True)
class Look:
    color: str
    marker: str


def group_looks(groups: pd.DataFrame, by: str, shown: pd.Series) -> dict[str, Look]:
    """Return the colour and marker of each group in `shown`, in order. `groups` lists all that the data set has."""
    names = [name for name in shown.unique() if name != "all"]
    colour = colours([*groups.loc[groups["by"] == by, "group"], *names])
    marker = dict(zip(colour, cycle(MARKERS)))
    return {name: Look(colour[name], marker[name]) for name in names}


def palette(names: Iterable[str]) -> dict[str, str]:
    """Return a colour for each of `names`, which are not groups but, for example, losses."""
    return dict(zip(dict.fromkeys(names), cycle(PALETTE)))


def panels(
    titles: Sequence[str], *, columns: int, height: float, width: float = WIDTH, **shared: Any
) -> tuple[Figure, list[Axes]]:
    """Return a figure and its panels, one for each of `titles`. `height` is that of a row, in inches."""
    columns = max(1, min(columns, len(titles)))
    rows = math.ceil(max(1, len(titles)) / columns)
    figure = Figure(figsize=(width, rows * height + 0.9), layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    letters = max(12, int(11 * (width / columns - 0.6)))  # that fit over a panel, beside its tick labels
    for panel, title in zip(axes, labels_of(figure).of(titles, 2 * letters), strict=False):
        panel.set_title(textwrap.fill(title, letters))
        panel.tick_params(labelbottom=True)
    for panel in axes[len(titles) :]:
        panel.remove()
    return figure, axes[: len(titles)]


def labels(part: Figure | Axes, names: Iterable[object], most: int = 28) -> list[str]:
    """Return the labels that stand for some names in a figure, or in one of its panels."""
    return labels_of(cast("Figure", part.figure)).of(names, most)


def label(axes: Sequence[Axes], x: str, y: str) -> None:
    """Name the axes of the panels at the left and bottom edges, in place."""
    columns = axes[0].get_gridspec().ncols if axes else 0  # type: ignore[union-attr]
    for number, panel in enumerate(axes):
        panel.set(xlabel=x if number + columns >= len(axes) else "", ylabel=y if number % columns == 0 else "")


def legend(figure: Figure, looks: Mapping[str, Look], more: Sequence[tuple[str, Any]] = ()) -> None:
    """Add one legend under all panels, in place. `more` holds further names, each with its symbol."""
    entries = [*((name, Line2D([], [], **vars(look), ls="")) for name, look in looks.items()), *more]
    names, handles = labels(figure, [name for name, _ in entries]), [handle for _, handle in entries]
    if names:
        fitting = max(1, int(figure.get_figwidth() / (0.6 + 0.07 * max(map(len, names)))))
        rows = math.ceil(len(names) / fitting)
        figure.set_figheight(figure.get_figheight() + 0.2 * (rows - 1))
        spacing = {"ncols": math.ceil(len(names) / rows), "handletextpad": 0.3, "columnspacing": 1.2}
        figure.legend(handles, names, loc="outside lower center", frameon=False, **spacing)


def in_percent(axis: Axis) -> None:
    """Label an axis of fractions in percent, in place."""
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{np.format_float_positional(100 * value, 6, trim='-')}%"))
    axis.set_minor_formatter(NullFormatter())
    if axis.get_scale() == "log":
        low, high = sorted(axis.get_view_interval())
        steps = (1,) if high / low > 150 else (1, 3) if high / low > 20 else (1, 2, 5)
        axis.set_major_locator(LogLocator(subs=steps, numticks=6 * len(steps)))
    else:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))


def heat_map(panel: Axes, values: pd.DataFrame, text: Callable[[float], str], cmap: str, norm: Normalize) -> None:
    """Draw a matrix in `panel` with each value's `text`, or with a colour bar if it is too wide. NaN stays empty."""
    cells = values.to_numpy(dtype=float)
    mesh = panel.pcolormesh(cells, cmap=cmap, norm=norm)
    if len(values.columns) > 16:
        panel.figure.colorbar(mesh, ax=panel, format=FuncFormatter(lambda x, _: text(x))).outline.set_visible(False)
    else:
        for (row, column), value in np.ma.ndenumerate(np.ma.masked_invalid(cells)):
            ink = "k" if _luminance(mesh.cmap(norm(value))) > 0.2 else "w"
            panel.text(column + 0.5, row + 0.5, text(value), color=ink, size=7.5, ha="center", va="center")
    panel.set_ylim(len(values), 0)
    panel.spines[:].set_visible(False)
    columns = labels(panel, values.columns)
    slant: dict[str, Any] = {"rotation": 40, "ha": "right"} if sum(map(len, columns)) > 30 else {}
    panel.set_xticks(np.arange(len(columns)) + 0.5, columns, **slant)
    panel.set_yticks(np.arange(len(values)) + 0.5, labels(panel, values.index))
    panel.tick_params(length=0, gridOn=False)


def _luminance(colour: Sequence[float]) -> float:
    """Return the relative luminance of an sRGB colour, as WCAG defines it."""
    red, green, blue = (part / 12.92 if part <= 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in colour[:3])
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def dot_rows(panel: Axes, table: pd.DataFrame, looks: Mapping[str, Look], *, tolerance: float | None = None) -> None:
    """Draw one metric's values and intervals in `panel`: a row for each group, in a block for each model."""
    models, block = list(table["model"].unique()), len(looks) + 1
    floor = panel.get_xlim()[0] if panel.get_xscale() == "log" else -np.inf
    for row in table.dropna(subset="value").itertuples():
        top = models.index(row.model) * block
        if row.group == "all":
            ticks = [row.value] if tolerance is None else _best_and_limit(table[table["model"] == row.model], tolerance)
            panel.vlines(ticks, top - 0.5, top + len(looks) - 0.5, color=GREY, lw=1, ls=["-", ":"][: len(ticks)] or "-")
            continue
        look, y = looks[row.group], top + list(looks).index(row.group)
        panel.plot([max(row.low, floor), row.high], [y, y], color=look.color)
        if row.value > floor:
            panel.plot(row.value, y, **vars(look))
        else:
            panel.plot(row.high, y, color=look.color, marker="<", markerfacecolor="w")
    middles = np.arange(len(models)) * block + (len(looks) - 1) / 2
    places, names = (np.arange(len(looks)), list(looks)) if len(models) == 1 else (middles, models)
    panel.set_yticks(places, labels(panel, names))
    panel.set_ylim(len(models) * block - 1.3, -0.7)
    panel.tick_params(axis="y", length=0, gridOn=False)
    if all(METRICS[metric].unit == "fraction" for metric in table["metric"].unique()):
        in_percent(panel.xaxis)


def lines(panel: Axes, rows: pd.DataFrame, looks: Mapping[str, Look]) -> None:
    """Draw each group's values over `x` in `panel`, with their intervals."""
    for group, own in rows.groupby("group", sort=False):
        panel.vlines(own["x"], own["low"], own["high"], color=looks[str(group)].color, lw=1)
        panel.plot(own["x"], own["value"], **vars(looks[str(group)]), lw=1)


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
    """Return the height in inches that `dot_rows` needs for a table."""
    models = table["model"].nunique()
    return min(40, 0.7 + models * (len(looks) + 1) * (0.27 if models == 1 else 0.15))


def save(figure: Figure, title: str, caveat: str | None, png: Path, pdf: Path) -> None:
    """Write a figure as PNG and PDF, under its title and the caveat that keeps it from passing for something else.

    The PNG's comment tells the report the figure's key, and why it has nothing to show if it is a `note`.
    """
    named = labels_of(figure)
    texts = [named.prose(text) for text in (title, caveat) if text]
    lines = [line for text in texts for line in textwrap.wrap(text, int(figure.get_figwidth() * 11))]
    figure.set_figheight(figure.get_figheight() + 0.18 * (len(lines) - 1))
    figure.suptitle("\n".join(lines), x=0.008, ha="left", size=10.5)
    named.use_fonts(figure)
    comment = json.dumps({"key": named.key, "empty": figure.get_label()})
    figure.set_dpi(160)
    FigureCanvasAgg(figure)
    if layout := figure.get_layout_engine():  # Left in place, it would make each format draw the figure twice.
        layout.execute(figure)
        figure.set_layout_engine(None)
    with atomic(png) as scratch:
        figure.savefig(scratch, dpi=figure.dpi, pil_kwargs={"compress_level": 3}, metadata={"Comment": comment})
    key = "; ".join(f"{label}: {name}" for label, name in named.key.items())
    with atomic(pdf) as scratch:
        figure.savefig(scratch, metadata={"CreationDate": None, "Subject": key or None})


def note(text: str) -> Figure:
    """Return a figure that says why it has nothing to show. The report leaves it out."""
    figure = Figure(figsize=(7, 1.4))
    figure.set_label(text)
    figure.text(0.5, 0.35, text, ha="center", color=GREY)
    return figure
