"""Fingerprint the cases of an audit, whatever their order, their scores and the folder that they lie in."""

from collections.abc import Sequence

import numpy as np
import pandas as pd


def digest_of_faces(faces: pd.DataFrame, pairs: pd.DataFrame | None) -> str:
    """Return a digest of all columns of some faces, or of the `pairs` of their rows."""
    hashes = _hashes(faces, sorted(faces))
    return _digest(hashes if pairs is None else _paired(hashes[pairs["a"]], hashes[pairs["b"]], pairs))


def digest_of_pairs(pairs: pd.DataFrame, attributes: Sequence[str]) -> str:
    """Return a digest of who is compared with whom in a pairs frame, or without identities of its groups' sizes."""
    names = [*sorted(attributes), *["identity"] * ("identity_a" in pairs)]
    a, b = (_hashes(pairs, [name if name in pairs else f"{name}_{side}" for name in names]) for side in "ab")
    return _digest(_paired(a, b, pairs))


def _hashes(frame: pd.DataFrame, columns: list[str]) -> np.ndarray:
    return pd.util.hash_pandas_object(frame[columns], index=False).to_numpy()


def _paired(a: np.ndarray, b: np.ndarray, pairs: pd.DataFrame) -> np.ndarray:
    return pd.util.hash_array(a + b + pairs["genuine"].to_numpy(np.uint64))


def _digest(hashes: np.ndarray) -> str:
    return f"{int(hashes.sum()):016x}"
