"""Measure how far one model's embeddings lie from another's."""

import numpy as np

from faceaudit.errors import UserError


def embedding_shift(anchor: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Measure the Euclidean distance between two models' embeddings of each face.

    Separately trained networks differ by an arbitrary rotation, reflection, scale and offset, which the raw distance
    includes. The aligned distance is what remains once `other` is mapped onto `anchor` by the best such transform
    (Procrustes analysis; Schönemann and Carroll, 1970). It is fitted on these same faces, so it understates the shift
    unless they are many more than the dimensions.

    Args:
        anchor, other: Embeddings of the same faces, shape (N, D). A face with a NaN in either gets NaN.

    Returns:
        The raw and the aligned distance, each of shape (N,), in the units of `anchor`.
    """
    anchor, other = np.asarray(anchor, dtype=np.float64), np.asarray(other, dtype=np.float64)
    if anchor.ndim != 2 or anchor.shape != other.shape:
        raise UserError(
            f"The embeddings must have one shape (faces, dimensions), not {anchor.shape} and {other.shape}."
        )
    usable = np.isfinite(anchor).all(axis=1) & np.isfinite(other).all(axis=1)
    raw, aligned = np.full((2, len(anchor)), np.nan)
    if usable.any():
        target, source = anchor[usable], other[usable]
        raw[usable] = np.linalg.norm(target - source, axis=1)
        target -= target.mean(axis=0)
        source -= source.mean(axis=0)
        left, singular, right = np.linalg.svd(source.T @ target)
        scale = singular.sum() / np.vdot(source, source) if source.any() else 0.0
        aligned[usable] = np.linalg.norm(target - source @ (scale * left @ right), axis=1)
    return raw, aligned
