"""Make users' names fit for a figure: short, distinct, and in letters that some installed font has."""

import logging
from collections import Counter
from collections.abc import Iterable
from functools import cache
from os.path import commonprefix
from weakref import WeakKeyDictionary

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

from faceaudit.report.wording import shortened

FONT = "DejaVu Sans"  # the one that comes with matplotlib
# It would warn of each font that has no bold face.
logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)


class Labels:
    """The labels of one figure.

    Attributes:
        key: The full name behind each label that is a number or is shortened.
    """

    def __init__(self) -> None:
        self.key: dict[str, str] = {}
        self._numbers: dict[str, str] = {}
        self._fonts = {FONT: None}

    def of(self, names: Iterable[object], most: int = 28) -> list[str]:
        """Return a label for each name, of about `most` letters at most. Different names get different labels."""
        texts = list(map(str, names))
        short = {name: shortened(" ".join(name.split()), most) for name in texts}
        for label in _repeated(short):  # Keep the part in which they differ.
            alike = [name for name in short if short[name] == label]
            start = max(most // 3, len(commonprefix(alike)) - 4)  # noqa: RUF071
            short |= {name: _excerpt(name, start, most) for name in alike}
        repeated = _repeated(short)
        for name, label in short.items():
            short[name] = self._number(name) if label in repeated or not self._can_print(label) else label
        self.key |= {label: name for name, label in short.items() if label != name}
        return [short[name] for name in texts]

    def prose(self, text: str) -> str:
        """Return a title with a number in place of each word that no font has."""
        return " ".join(word if self._can_print(word) else self.of([word], len(word))[0] for word in text.split())

    def use_fonts(self, figure: Figure) -> None:
        """Let all of a figure's text fall back on the fonts that the labels need."""
        for text in figure.findobj(Text) if len(self._fonts) > 1 else ():
            text.set_fontfamily(list(self._fonts))

    def _number(self, name: str) -> str:
        return self._numbers.setdefault(name, f"#{len(self._numbers) + 1}")

    def _can_print(self, text: str) -> bool:
        font = FONT if text.isascii() and text.isprintable() else _font_for(frozenset(map(ord, text)) - _letters())
        if font:
            self._fonts[font] = None
        return bool(font)


_LABELS: WeakKeyDictionary[Figure, Labels] = WeakKeyDictionary()


def labels_of(figure: Figure) -> Labels:
    """Return the labels that a figure has so far."""
    return _LABELS.setdefault(figure, Labels())


def _excerpt(name: str, start: int, most: int) -> str:
    """Return the beginning of a name and the part from `start`."""
    stop = start + most // 2
    return "\N{HORIZONTAL ELLIPSIS}".join([name[: most // 3], name[start:stop], *[""] * (stop < len(name))])


def _repeated(labels: dict[str, str]) -> list[str]:
    return [label for label, count in Counter(labels.values()).items() if count > 1]


@cache
def _letters() -> frozenset[int]:
    return frozenset(FT2Font(font_manager.findfont(FONT)).get_charmap())


@cache
def _installed() -> list[FT2Font]:
    """Return the outline fonts that are installed now, regular ones first. Matplotlib's own list may be stale."""
    fonts = []
    for file in sorted(font_manager.findSystemFonts()):
        try:
            fonts.append(FT2Font(file))
        except (RuntimeError, OSError):
            continue
    usable = (font for font in fonts if font.scalable and not font.num_fixed_sizes and "Last" not in font.family_name)
    return sorted(usable, key=lambda font: font.style_name not in ("Regular", "Book"))


@cache
def _font_for(letters: frozenset[int]) -> str | None:
    """Return the family of a font that has all the letters, if there is one."""
    if not letters:
        return FONT
    for font in _installed():
        if all(map(font.get_char_index, letters)):
            return _registered(font)
    return None


@cache
def _registered(font: FT2Font) -> str:
    font_manager.fontManager.addfont(str(font.fname))
    return font.family_name
