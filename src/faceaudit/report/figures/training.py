"""Draw the course of training."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from faceaudit.report.figures import style
from faceaudit.report.grid import with_architecture


def curves(curves: pd.DataFrame) -> Figure:
    """Return a figure of the loss and the validation accuracy after each epoch, with a line for each run."""
    table = with_architecture(curves.rename(columns={"loss": "value"}))
    if (table["loss"] == "").all():  # Verifiers share one pair of panels.
        table = table.assign(loss=table["model"], architecture="")
    runs, colours = table.groupby("architecture", sort=False), style.palette(table["loss"])
    titles = [f"{name}: {y}" if name else y.capitalize() for name, _ in runs for y in ("loss", "validation accuracy")]
    figure, axes = style.panels(titles, columns=2, height=2.4 if len(runs) == 1 else 1.6)
    for (_, rows), left, right in zip(runs, axes[::2], axes[1::2], strict=True):
        marker = "o" if rows["epoch"].nunique() <= 12 else ""
        for panel, y in ((left, "value"), (right, "validation_accuracy")):
            for (loss, _), run in rows.dropna(subset=y).groupby(["loss", "seed"], sort=False):
                panel.plot(run["epoch"], run[y], color=colours[loss], marker=marker, ms=4, mec="w", mew=0.75)
            panel.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        style.in_percent(right.yaxis)
    style.label(axes, "Epoch", "")
    style.legend(figure, {name: style.Look(colour, "o") for name, colour in colours.items()})
    return figure
