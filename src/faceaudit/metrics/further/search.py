"""Search a gallery exactly, in blocks, so that memory does not grow with probes times gallery."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from faceaudit.models.outputs import unit

_PROBES, _PHOTOS = 2048, 2048  # One block's scores stay in the processor's cache.


class Gallery:
    """Enrolled photos, and the code of each one's person. A person scores as their best photo does.

    Args:
        threads: How many blocks of probes to search at once, for a process in which NumPy has one thread.
    """

    def __init__(self, embeddings: np.ndarray, people: np.ndarray, threads: int = 1) -> None:
        order = np.argsort(people, stable=True)
        self._photos, self._people = unit(embeddings[order]), people[order]
        self.size, self._threads = len(np.unique(people)), threads

    def search(self, probes: np.ndarray, people: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each probe's score against its own person and its best against anyone else, and who that is.

        Where there is no such person, the score is -inf.
        """
        own, other = np.full((2, len(probes)), -np.inf, np.float32)
        who = np.full(len(probes), -1)
        first, last = (np.searchsorted(self._people, people, side) for side in ("left", "right"))

        def read(rows: slice, start: int, scores: np.ndarray) -> None:
            begin, end = (bound[rows].clip(start, start + scores.shape[1]) - start for bound in (first, last))
            probe = np.repeat(np.arange(len(scores)), end - begin)
            photo = begin[probe] + np.arange(len(probe)) - np.searchsorted(probe, probe)
            np.maximum.at(own[rows], probe, scores[probe, photo])
            scores[probe, photo] = -np.inf
            best = scores.argmax(axis=1)
            top = scores[np.arange(len(scores)), best]
            who[rows] = np.where(top > other[rows], self._people[start + best], who[rows])
            other[rows] = np.maximum(top, other[rows])

        self._for_each_block(probes, read)
        return own, other, who

    def count_hits(self, probes: np.ndarray, threshold: float) -> np.ndarray:
        """Return how many people reach the threshold for each probe."""
        counts, latest = np.zeros(len(probes), np.int64), np.full(len(probes), -1)

        def read(rows: slice, start: int, scores: np.ndarray) -> None:
            probe, photo = np.nonzero(scores >= threshold)
            person = self._people[start + photo]
            before = np.where(np.diff(probe, prepend=-1) > 0, latest[rows][probe], np.roll(person, 1))
            counts[rows] += np.bincount(probe[person != before], minlength=len(scores))
            np.maximum.at(latest[rows], probe, person)

        self._for_each_block(probes, read)
        return counts

    def _for_each_block(self, probes: np.ndarray, read: Callable[[slice, int, np.ndarray], None]) -> None:
        """Give `read` some rows of the probes, a first photo, and their scores. A probe's blocks come in order."""

        def sweep(row: int) -> None:
            block, room = unit(probes[row : row + _PROBES]), np.empty(_PROBES * _PHOTOS, np.float32)
            for start in range(0, len(self._photos), _PHOTOS):
                photos = self._photos[start : start + _PHOTOS]
                scores = room[: len(block) * len(photos)].reshape(len(block), -1)
                read(slice(row, row + _PROBES), start, np.matmul(block, photos.T, out=scores))

        with ThreadPoolExecutor(self._threads) as pool:
            list(pool.map(sweep, range(0, len(probes), _PROBES)))
