"""Draw the workflow and the networks' wiring."""

from itertools import pairwise

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from faceaudit.report.colours import PALETTE
from faceaudit.report.figures import style

_SHADE = "#d6e8f5"
_BEND = {"arrowstyle": "-|>", "color": PALETTE[0], "connectionstyle": "arc,angleA=90,angleB=90,armA=75,armB=75,rad=8"}


def _canvas(titles: list[str], height: float) -> tuple[Figure, list[Axes]]:
    figure, axes = style.panels(titles, columns=1, height=height)
    for panel in axes:
        panel.set(xlim=(0, 1), ylim=(0, 1), xticks=[], yticks=[], frame_on=False)
    return figure, axes


def _box(panel: Axes, x: float, y: float, text: str, *, shaded: bool = False) -> Text:
    frame = {"boxstyle": "round,pad=0.45", "facecolor": _SHADE if shaded else "w", "edgecolor": style.GREY}
    return panel.text(x, y, text, ha="center", va="center", bbox=frame, size=8.5)


def _arrow(panel: Axes, start: Text, end: Text) -> None:
    arrow = {"arrowstyle": "-|>", "color": style.GREY, "patchA": start.get_bbox_patch(), "patchB": end.get_bbox_patch()}
    panel.annotate("", end.get_position(), start.get_position(), arrowprops=arrow)


def _chain(panel: Axes, y: float, texts: list[str], shaded: range) -> list[Text]:
    boxes = [_box(panel, (n + 0.5) / len(texts), y, text, shaded=n in shaded) for n, text in enumerate(texts)]
    for start, end in pairwise(boxes):
        _arrow(panel, start, end)
    return boxes


def workflow() -> Figure:
    """Return a diagram of the steps from data sets to results."""
    figure, [panel] = _canvas([""], 1.7)
    stages = ["Data\nsets", "Face\ntables", "Aligned\ncrops", "Trained\nweights", "Predictions,\nembeddings"]
    boxes = _chain(panel, 0.25, [*stages, "Accuracy,\ndisparity", "Tables,\nfigures"], range(1))
    for x, text in ((0.41, "Architectures"), (0.59, "Losses")):
        _arrow(panel, _box(panel, x, 0.85, text, shaded=True), boxes[3])
    return figure


def wiring() -> Figure:
    """Return a diagram of the residual connections in the Levi-Hassner networks."""
    figure, axes = _canvas(["B+R", "B+2+R"], 1.3)
    for panel, extra in zip(axes, (0, 2), strict=True):
        stages = ["7x7, 96\npool, norm", "5x5, 256\npool, norm", "3x3, 384\npool", *["3x3, 384"] * extra]
        boxes = _chain(panel, 0.3, ["Crop\n227 px", *stages, "512, 512\nclasses"], range(1, 1 + len(stages)))
        joints = [(start.get_position()[0] + end.get_position()[0]) / 2 for start, end in pairwise(boxes)]
        for start, end in pairwise(joints):
            panel.annotate("", (end - 0.005, 0.3), (start + 0.003, 0.3), arrowprops=_BEND)
    return figure
