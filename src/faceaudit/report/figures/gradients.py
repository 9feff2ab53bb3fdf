"""Draw integrated gradients: of single faces if the study asks for faces, and otherwise averaged over each class."""

import math

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from faceaudit.report.figures import style
from faceaudit.report.grid import with_architecture
from faceaudit.storage import matrix


def attributions(attribution_means: pd.DataFrame) -> Figure:
    """Return a figure of the pixels that count, with a row for each architecture and class and a column per loss."""
    table = with_architecture(attribution_means)
    faces = bool(table["pixels"].notna().all())
    rows = table.groupby(["architecture", "dataset", "label"], sort=False)
    columns = int(faces) + rows.size().max()
    figure = Figure(figsize=(max(6, 1.35 * columns + 0.6), 1.85 * len(rows) + 0.5), layout="constrained")
    grid = figure.subplots(len(rows), columns, squeeze=False)
    for axes, ((architecture, dataset, label), own) in zip(grid, rows, strict=True):
        axes[0].set_ylabel(f"{architecture}\n{dataset}, {label}")
        if faces:
            _show(axes[0], _squares(own["pixels"], 3)[0].astype(np.uint8), "")
        for panel, row, mean in zip(axes[faces:], own.itertuples(), _squares(own["values"], 1)[..., 0], strict=False):
            outcome = row.prediction if faces else f"{row.right} of {row.faces} right"
            _show(panel, np.minimum(mean, np.quantile(mean, 0.995)), row.loss)
            panel.set_xlabel(f"{outcome}\nerror {'' if faces else 'at most '}{row.error:.1%}", size=7.5)
        for panel in axes[faces + len(own) :]:
            panel.remove()
    return figure


def _squares(column: pd.Series, channels: int) -> np.ndarray:
    flat = matrix(column)
    side = math.isqrt(flat.shape[1] // channels)
    return flat.reshape(-1, side, side, channels)


def _show(panel: Axes, image: np.ndarray, title: str) -> None:
    panel.imshow(image, cmap="Greys")
    panel.set(xticks=[], yticks=[], title=title)
    panel.spines[:].set(visible=True, color=style.GREY, linewidth=0.4)
