"""Let processes take turns, where the file system has locks."""

import errno
import fcntl
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

logger = logging.getLogger(__name__)

_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)  # as Lustre without `flock` and some NFS servers answer


@contextmanager
def turn(file: Path) -> Iterator[None]:
    """Hold a lock on `file`, and say so if that means waiting. On a file system without locks, go on without one.

    A marker file is no substitute: one that a killed job left on another node would keep its successor waiting.
    """
    with file.open("a") as opened:
        try:
            fcntl.flock(opened, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            logger.warning("Waiting for another process, which holds %s", file)
            fcntl.flock(opened, fcntl.LOCK_EX)
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
            logger.info("%s cannot be locked (%s); going on without", file, error.strerror)
        yield
