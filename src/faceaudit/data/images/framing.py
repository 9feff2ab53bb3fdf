"""Name the kinds of crop and the resizing methods."""

from typing import Literal

Crop = Literal["arcface", "loose", "fairface"]
Resize = Literal["bilinear", "bicubic", "lanczos", "nearest", "area", "bilinear-aliased"]
