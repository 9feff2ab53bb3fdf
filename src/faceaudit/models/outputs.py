"""Turn a network's outputs into scores: similarities of pairs, and probabilities of classes."""

import numpy as np

_CHUNK = 1 << 16  # numbers that are worked on at a time, so that they stay in the processor's cache


def unit(vectors: np.ndarray) -> np.ndarray:
    """Return rows scaled to length 1. A row of zeros stays as it is."""
    parts = np.array_split(vectors, vectors.size // _CHUNK + 1)
    return vectors / np.concatenate([np.linalg.norm(part, axis=1, keepdims=True) for part in parts]).clip(min=1e-30)


def similarities(embeddings: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the cosine similarity of rows `a` and `b`, pair by pair, in float32. A row of zeros scores 0."""
    directions = unit(embeddings)
    if len(directions) ** 2 <= 4 * len(a):
        return (directions @ directions.T)[a, b]
    scores, step = np.empty(len(a), dtype=np.float32), _CHUNK // directions.shape[1] + 1
    for start in range(0, len(a), step):
        chunk = slice(start, start + step)
        scores[chunk] = np.einsum("ij,ij->i", directions.take(a[chunk], axis=0), directions.take(b[chunk], axis=0))
    return scores


def are_probabilities(outputs: np.ndarray) -> bool:
    """Return whether every row of class scores (..., classes) is a distribution, as after a softmax."""
    return bool(outputs.min() >= 0 and np.allclose(outputs.sum(axis=-1), 1, atol=0.02))


def log_probabilities(outputs: np.ndarray) -> np.ndarray:
    """Return the log-probabilities of class scores (..., classes): logits, unless every row is a distribution."""
    scores = outputs.astype(np.float64)
    if are_probabilities(scores):
        scores = np.log(scores.clip(min=np.finfo(np.float32).tiny))
    return scores - np.logaddexp.reduce(scores, axis=-1, keepdims=True)


def years(outputs: np.ndarray) -> np.ndarray:
    """Return ages from an estimator's rows: a single value, or the scores of the ages 0, 1, 2 and so on."""
    if outputs.shape[1] == 1:
        return outputs[:, 0].astype(np.float64)
    return np.exp(log_probabilities(outputs)) @ np.arange(outputs.shape[1])


def log_odds(outputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return the log-odds of each face's true class, (faces, models), from class scores (faces, models, classes)."""
    logs = log_probabilities(outputs)
    true = (np.arange(logs.shape[-1]) == labels[:, None])[:, None]
    return np.where(true, logs, 0).sum(axis=-1) - np.logaddexp.reduce(np.where(true, -np.inf, logs), axis=-1)
