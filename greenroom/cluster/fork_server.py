"""The embedded Ray's workers as forks of one process that has done their imports.

It does them while Ray itself starts, and the workers then share those pages. The first worker is
forked ahead of time, so that it can import what only it needs: torch, for the learner.
"""

import ctypes
import importlib
import json
import os
import runpy
import select
import signal
import socket
import sys
from collections.abc import Sequence

from greenroom.process import collect_garbage_rarely

_PR_SET_PDEATHSIG = 1

type Request = tuple[list[str], dict[str, str]]  # a worker's command and environment


def _serve(listener: socket.socket, first: Sequence[str]) -> Request:
    """Returns in each new worker, and never in the server."""
    collect_garbage_rarely()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    _import(["ray", "numpy"])
    taken, taking = os.pipe()
    if first and _fork():
        _import(first)
        request = _accept(listener)
        os.close(taking)
        return request
    os.close(taking)
    if not (order := sys.stdin.readline()):  # the driver has ended
        os._exit(0)
    shared, environment = json.loads(order)
    os.environ.update(environment)
    _import(shared)
    _wait_for(taken)
    while True:
        _wait_for(listener.fileno())
        request = _accept(listener)
        if _fork():
            return request


def _import(modules: Sequence[str]) -> None:
    for module in modules:
        importlib.import_module(module)


def _wait_for(descriptor: int) -> None:
    if descriptor not in select.select([descriptor, sys.stdin.fileno()], [], [])[0]:
        os._exit(0)


def _accept(listener: socket.socket) -> Request:
    with listener.accept()[0] as client, client.makefile() as lines:
        command, environment = json.loads(lines.readline())
        client.sendall(b"y")
    return command, environment


def _fork() -> bool:
    """True in the child, which the kernel ends when the server ends."""
    server = os.getpid()
    if os.fork():
        return False
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != server:
        os._exit(0)
    return True


def _main(descriptor: int, first: Sequence[str]) -> None:
    with socket.socket(fileno=descriptor) as listener:
        sys.argv, environment = _serve(listener, first)
    os.environ.clear()
    os.environ.update(environment)
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    if legacy := sys.modules.get("numpy.random"):  # else tasks that use it would all draw alike
        legacy.seed()
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    _main(int(sys.argv[1]), sys.argv[2:])
