"""Serve jobs for `warm`: import some libraries once, and fork for every job."""

import gc
import importlib
import json
import os
import select
import signal
import socket
import sys
import tempfile
import threading
from typing import NoReturn


def main(modules: dict[int, list[str]]) -> NoReturn:
    """Import what all jobs need, then become one server for each listening descriptor."""
    gc.set_threshold(100_000)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the process that started it, which ends it.
    importlib.import_module("faceaudit.jobs.execute")
    *others, own = modules
    own = next((descriptor for descriptor in others if not os.fork()), own)
    for descriptor in modules.keys() - {own}:
        os.close(descriptor)

    os.environ["OMP_NUM_THREADS"] = "1"  # so that no import starts a team of threads, which a fork would wait for
    for module in modules[own]:
        importlib.import_module(module)
    gc.freeze()
    _serve(socket.socket(fileno=own))
    os._exit(0)


def _serve(listener: socket.socket) -> None:
    """Fork for each caller until standard input, a pipe from the process that started the servers, closes."""
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as connection:
            if not os.fork():
                try:
                    listener.close()
                    _run(connection)
                finally:
                    os._exit(0)


def _run(connection: socket.socket) -> None:
    """Take the caller's place. It gets one byte when the job begins, and another with its status."""
    from faceaudit.jobs.execute import execute

    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for target, descriptor in enumerate(socket.recv_fds(connection, 1, 3)[1]):
        os.dup2(descriptor, target)
        os.close(descriptor)
    arguments, folder, environment = json.loads(connection.makefile("rb").readline())
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None

    def end_with_caller() -> None:
        try:
            connection.recv(1)
        finally:
            os._exit(1)

    threading.Thread(target=end_with_caller, daemon=True).start()
    connection.sendall(b"\0")
    connection.sendall(bytes([execute(*arguments, forked=True) % 256]))


if __name__ == "__main__":
    main({int(descriptor): modules for descriptor, modules in json.loads(sys.argv[1]).items()})
