"""From a network's outputs to scores: similarities of pairs, and probabilities of classes."""

import numpy as np

_CHUNK = 2048


def similarities(embeddings: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the cosine similarity of rows `a` and `b`, pair by pair, in float32. A row of zeros scores 0."""
    directions = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True).clip(min=1e-30)
    if len(directions) ** 2 <= 4 * len(a):
        return (directions @ directions.T)[a, b]
    scores = np.empty(len(a), dtype=np.float32)
    for start in range(0, len(a), _CHUNK):
        chunk = slice(start, start + _CHUNK)
        scores[chunk] = np.einsum("ij,ij->i", directions[a[chunk]], directions[b[chunk]])
    return scores


def are_probabilities(outputs: np.ndarray) -> bool:
    """Whether every row of class scores (..., classes) is a distribution, as from a model that ends in a softmax."""
    return bool(outputs.min() >= 0 and np.allclose(outputs.sum(axis=-1), 1, atol=0.02))


def log_probabilities(outputs: np.ndarray) -> np.ndarray:
    """Normalise class scores (..., classes). They are logits, unless every row already is a distribution."""
    scores = outputs.astype(np.float64)
    if are_probabilities(scores):
        scores = np.log(scores.clip(min=np.finfo(np.float32).tiny))
    return scores - np.logaddexp.reduce(scores, axis=-1, keepdims=True)


def log_odds(outputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The log-odds of each face's label against the other classes, from (faces, models, classes) to (faces, models)."""
    logs = log_probabilities(outputs)
    true = (np.arange(logs.shape[-1]) == labels[:, None])[:, None]
    return np.where(true, logs, 0).sum(axis=-1) - np.logaddexp.reduce(np.where(true, -np.inf, logs), axis=-1)
