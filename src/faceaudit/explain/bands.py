"""Define the settings of the frequency explanation, without importing torch, so that planning stays quick."""

from typing import Literal

from pydantic import PositiveInt

from faceaudit.settings import Settings


class Bands(Settings):
    """How the spectrum of a model's input is cut into bands.

    Attributes:
        width: Band b holds the frequencies in (b * width, (b + 1) * width], in cycles per image.
        distance: How far a frequency lies from zero: Euclidean rings (`l2`) or diamonds (`l1`).
        dc: Whether band 0 also holds the mean brightness.
        corners: Whether the bands go on beyond half the input's side, to the highest frequency.
        precision: Of the masked passes. `auto` takes 16 bits where they are faster, corrected by a float32 sample.
    """

    width: PositiveInt = 4
    distance: Literal["l1", "l2"] = "l2"
    dc: bool = False
    corners: bool = False
    precision: Literal["auto", "float32"] = "auto"
