"""Name the kinds of crop, their sizes and the resizing methods."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

Crop = Literal["arcface", "loose", "fairface"]
Resize = Literal["bilinear", "bicubic", "lanczos", "nearest", "area", "bilinear-aliased"]


def as_size(value: Any) -> int | tuple[int, int]:
    """Return the size that `112`, `112x96` or a height and a width stand for. A square's is its side alone."""
    text = "x".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    if not (match := re.fullmatch(r"([1-9]\d*)(?: *[x\u00d7] *([1-9]\d*))?", text.strip().lower())):
        raise ValueError(f"'{text}' is no size; give one side, such as 112, or height x width, such as 112x96")
    height, width = int(match[1]), int(match[2] or match[1])
    return height if height == width else (height, width)


Size = Annotated[int | tuple[int, int], BeforeValidator(as_size)]


def sides(size: Size) -> tuple[int, int]:
    """Return a size's height and width."""
    return (size, size) if isinstance(size, int) else size


def size_text(size: Size) -> str:
    """Return a size as users write it."""
    return str(size) if isinstance(size, int) else f"{size[0]}x{size[1]}"
