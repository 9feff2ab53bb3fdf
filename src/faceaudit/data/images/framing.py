"""The names of the crops and of the resamplers."""

from typing import Literal

Crop = Literal["arcface", "loose", "fairface"]
Resize = Literal["bilinear", "bicubic", "lanczos", "nearest", "area", "bilinear-aliased"]
