"""Hand jobs to servers that have already imported their libraries, which is most of a short job's time.

A job that finds no server runs by itself, with the same result. Every job loads this module, so it imports little.
"""

import atexit
import json
import os
import socket
import sys
import zlib
from collections.abc import Collection
from contextlib import suppress

from faceaudit.errors import EXPLAINED

FOLDER = "FACEAUDIT_SERVERS"
"""The environment variable that names the folder of the servers' sockets, which only their owner can enter."""

ONE_NUMPY_THREAD = {"OPENBLAS_NUM_THREADS": "1"}
"""Threads do not survive a fork, and their number changes the rounding, so a job by itself has one too."""

# What each server imports beyond the libraries of all jobs. None of it may start a thread, or CUDA.
_MODULES = {
    "tables": ["faceaudit.audits.results", "faceaudit.metrics.verification"],
    "figures": [
        "faceaudit.report.figures.style",
        "faceaudit.report.page",
        "matplotlib.backends.backend_pdf",
    ],
    "training": [
        "faceaudit.training.verifier",
        "faceaudit.training.classifier",
        "torch._dynamo",
    ],  # Optimisers load it.
}


def _address(folder: str, server: str) -> str:
    """Return a server's socket. Its name holds the environment's, so that a job in a conda environment finds none."""
    return f"{folder}/{server}-{zlib.crc32(os.fsencode(sys.prefix)):x}"


def start_servers(names: Collection[str], working_directory: str = ".") -> None:
    """Start the named servers, unless an ancestor has. They end when this process does, killed or not."""
    import shutil
    import subprocess
    import tempfile

    modules = {server: wanted for server, wanted in _MODULES.items() if server in names}
    if not modules or FOLDER in os.environ or sys.platform != "linux":
        return
    with suppress(OSError):  # such as a temporary folder that can hold no socket
        folder = tempfile.mkdtemp(prefix="faceaudit-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        # They listen from now on, so that an early job waits for the imports rather than repeat them.
        listeners = [socket.create_server(_address(folder, server), family=socket.AF_UNIX) for server in modules]
        by_descriptor = dict(zip(map(socket.socket.fileno, listeners), modules.values(), strict=True))
        process = subprocess.Popen(
            [sys.executable, "-m", "faceaudit.jobs.server", json.dumps(by_descriptor)],
            env=os.environ | ONE_NUMPY_THREAD | {"JE_ARROW_MALLOC_CONF": "background_thread:false"},
            cwd=working_directory,
            pass_fds=list(by_descriptor),
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        for listener in listeners:
            listener.close()
        atexit.register(process.kill)
        os.environ[FOLDER] = folder


def delegate(arguments: list[str]) -> int | None:
    """Have a server run a job with this process's streams, folder and environment; killing this process ends the job.

    Returns:
        The job's exit status, or None if no server took it.
    """
    name, server = json.loads(arguments[0])["name"], json.loads(arguments[1])["server"]
    if "LOCAL_RANK" in os.environ:  # torchrun watches the processes that it starts.
        return None
    with socket.socket(socket.AF_UNIX) as connection:
        try:
            connection.connect(_address(os.environ[FOLDER], server))
            socket.send_fds(connection, [b"\0"], [0, 1, 2])
            connection.sendall(json.dumps([arguments, os.getcwd(), dict(os.environ)]).encode() + b"\n")  # noqa: PTH109
            if not connection.recv(1):
                return None
        except (KeyError, OSError):
            return None
        if status := connection.recv(1):
            return status[0]
    print(
        f"Error: job {name} crashed or was killed, perhaps for lack of memory. Finished work is kept.", file=sys.stderr
    )
    return EXPLAINED
