"""Show progress on a terminal."""

from threading import RLock

from tqdm import tqdm


class Progress(tqdm):
    """A tqdm bar for one process. tqdm's own lock between processes starts a tracker, which warns when it is killed."""


Progress.set_lock(RLock())
