"""List the corruptions and their strengths, without importing NumPy, so that planning stays quick."""

from typing import NamedTuple

MOST_PAIRS = 250_000
"""Of each kind, genuine and impostor."""
SEVERITIES = ("mild", "medium", "strong")


class Corruption(NamedTuple):
    """What a sentence calls a corruption, its strength at each severity, and the unit of those.

    Pixels are those of an ArcFace crop of 112 px, in which the eyes are 35 px apart.
    """

    words: str
    strengths: tuple[float, float, float]
    unit: str


CORRUPTIONS = {
    "blur": Corruption("blur", (1.5, 2.5, 4), "Gaussian, sigma in pixels"),
    "noise": Corruption("noise", (10, 20, 30), "Gaussian, sigma in grey levels"),
    "jpeg": Corruption("JPEG compression", (25, 12, 6), "quality"),
    "low_resolution": Corruption("loss of resolution", (32, 22, 16), "pixels left of 112"),
    "darkening": Corruption("darkening", (0.3, 0.12, 0.05), "factor on the grey levels"),
    "covering": Corruption("covering of the lower face", (0.7, 0.4, 0.15), "its top, from eyes at 0 to mouth at 1"),
}
CONDITIONS = [(name, severity) for name in CORRUPTIONS for severity in range(1, 1 + len(SEVERITIES))]
"""Every corruption at every severity, in the order in which scores are stored."""
CLEAN = ("none", 0)


def condition_words(name: str, severity: int) -> str:
    """Return what a sentence calls a condition, such as `strong blur`."""
    return f"{SEVERITIES[severity - 1]} {CORRUPTIONS[name].words}"
