import os
import subprocess
import sys

import psutil
import pytest

from faceaudit.data.images.workers import in_blocks

SLEEPING = """
import os, time
from faceaudit.data.images.workers import in_blocks

def work(rows):
    os.write(1, b"begun\\n")
    time.sleep(120)

list(in_blocks(work, 100, 3))
"""


@pytest.mark.parametrize(("count", "workers"), [(0, 2), (1, 2), (7, 1), (1000, 3)])
def test_every_row_is_worked_once_and_comes_back_in_order(count, workers):
    blocks = list(in_blocks(lambda rows: ([row * row for row in rows], os.getpid()), count, workers))
    assert [row for rows, _ in blocks for row in rows] == list(range(count))
    assert [square for _, (squares, _) in blocks for square in squares] == [row * row for row in range(count)]
    assert all((process != os.getpid()) == (count == 1000) for _, (_, process) in blocks)


def test_workers_end_with_a_killed_parent():
    with psutil.Popen([sys.executable, "-c", SLEEPING], stdout=subprocess.PIPE) as parent:
        assert [parent.stdout.readline() for _ in range(3)] == [b"begun\n"] * 3
        parent.kill()
        assert parent.communicate(timeout=30)[0] == b""  # The pipe closes with its last holder.
