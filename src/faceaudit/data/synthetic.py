"""Draw synthetic faces with known biases, for the demo and the tests.

What is planted:

* A person's identity is a skin texture, and nothing else. In each group that texture lies in one known frequency band.
* Every photograph adds fresh texture in all groups' bands, so a network learns to ignore a band it has no use for.
* Gender shows only in the colour of the lips, which varies more among women: a classifier errs more often on them.
* `site` is dealt to people in turn and changes no pixel.
"""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from faceaudit.data.dataset import POINTS
from faceaudit.data.images.align import TEMPLATES

PLANTED_BANDS = {"Coarse": 1, "Medium": 3, "Fine": 5}
"""Each group, and the band of width 4 that carries its identities."""

_PATTERNS = 8
_SIZE, _MARGIN = 64, 8
_SKIN, _HAIR, _EYES, _LIPS = np.array([(178, 150, 128), (70, 56, 48), (60, 60, 72), (140, 116, 106)], dtype=np.float32)
_LIPSTICK = np.array([70, -50, -30], dtype=np.float32)


def _ellipse(size: int, x: float, y: float, width: float, height: float) -> np.ndarray:
    """Return a soft-edged mask (size, size, 1); the arguments are in the 112 px of the ArcFace template."""
    rows, columns = (np.mgrid[:size, :size] + 0.5) * 112 / size
    reach = np.hypot((columns - x) / width, (rows - y) / height)
    return np.clip((1 - reach) * min(width, height) / 3 + 0.5, 0, 1)[..., None].astype(np.float32)


@cache
def _base_face(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the face that everybody shares, and the masks of its skin and its lips."""
    skin, lips = _ellipse(size, 56, 62, 44, 52), _ellipse(size, 56, 92, 15, 6)
    layers = [
        (_ellipse(size, 56, 50, 52, 54), _HAIR),
        (skin, _SKIN),
        (_ellipse(size, 38, 52, 7, 4) + _ellipse(size, 74, 52, 7, 4), _EYES),
        (_ellipse(size, 56, 70, 5, 7), _SKIN * 0.85),
        (lips, _LIPS),
    ]
    face = np.full((size, size, 3), 150, dtype=np.float32)
    for mask, colour in layers:
        face += mask * (colour - face)
    return face, skin, lips


@cache
def _textures(size: int) -> np.ndarray:
    """Return mirror-symmetric waves in the middle of each planted band, (groups, patterns, size, size)."""
    y, x = (np.mgrid[:size, :size] + 0.5) / size - 0.5
    radius = (4 * np.array(list(PLANTED_BANDS.values())) + 2.5)[:, None, None, None]
    index = np.arange(_PATTERNS)[:, None, None]
    angle, phase = (index // 2 + 0.2) / 4 * np.pi / 2, index % 2 * np.pi / 2
    across, down = 2 * np.pi * radius * np.sin(angle), 2 * np.pi * radius * np.cos(angle)
    return (np.cos(across * x) * np.cos(down * y + phase)).astype(np.float32)


def draw_portrait(person: int, shot: int, *, group: int = 0, female: bool = False, size: int = 112) -> np.ndarray:
    """Draw one photograph of a person, as uint8 RGB (size, size, 3), aligned to the ArcFace template."""
    face, skin, lips = _base_face(size)
    textures = _textures(size)
    photograph = np.random.default_rng([1, person, shot])
    amounts = 0.3 * photograph.standard_normal(textures.shape[:2])
    identity = np.random.default_rng([0, person]).standard_normal(_PATTERNS)
    amounts[group % len(textures)] += identity * np.sqrt(_PATTERNS) / np.linalg.norm(identity)
    lipstick = photograph.normal(0.8, 0.5) if female else photograph.normal(0, 0.1)
    pixels = (
        face
        + skin * 12 * np.tensordot(amounts, textures, axes=2)[..., None]
        + lips * lipstick * _LIPSTICK
        + photograph.normal(0, 3)
        + photograph.normal(0, 2, (size, size, 1))
    )
    return pixels.clip(0, 255).round().astype(np.uint8)


def write_synthetic(folder: Path, *, people: int = 40, images: int = 4, first: int = 0) -> None:
    """Write photographs of `people` people in each group, numbered from `first`, and their table `faces.csv`.

    The faces stand off-centre and come with landmarks, so that they go through alignment as real ones do.
    """
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for number in range(people * len(PLANTED_BANDS)):
        person, (turn, group) = first + number, divmod(number, len(PLANTED_BANDS))
        female = turn % 2 == 1
        for shot in range(images):
            left, top = np.random.default_rng([2, person, shot]).integers(0, 2 * _MARGIN + 1, size=2)
            portrait = draw_portrait(person, shot, group=group, female=female, size=_SIZE)
            border = ((top, 2 * _MARGIN - top), (left, 2 * _MARGIN - left), (0, 0))
            name = f"{person:05d}_{shot}.png"
            Image.fromarray(np.pad(portrait, border, mode="edge")).save(folder / name, compress_level=1)
            landmarks = TEMPLATES["arcface"] * _SIZE + (left, top)
            labels = list(PLANTED_BANDS)[group], "female" if female else "male", ("North", "South")[turn // 2 % 2]
            rows.append((name, f"{person:05d}", *labels, *landmarks.ravel()))
    table = pd.DataFrame(rows, columns=["path", "identity", "texture", "gender", "site", *POINTS])
    table.to_csv(folder / "faces.csv", index=False)
