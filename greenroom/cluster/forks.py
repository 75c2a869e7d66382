"""The driver's side of the fork server."""

import json
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from greenroom.cluster import fork_request, fork_server
from greenroom.cluster.ray_environment import EVERY_RAY, LOCAL_RAY

AVAILABLE = sys.platform == "linux"
LEARNER_IMPORTS = ("learner.service",)


class Imports(NamedTuple):
    shared: Sequence[str]  # by every worker
    first: Sequence[str]  # of the first one only


class _Server:
    def __init__(self, first: Sequence[str]) -> None:
        # It is the user's alone, and not under TMPDIR, which may be too long a path for a socket.
        self._folder = tempfile.TemporaryDirectory(prefix="forks", dir="/tmp")
        self.address = f"{self._folder.name}/socket"
        # Threads do not survive a fork, so BLAS is to start none.
        own = {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
        with (
            socket.socket(socket.AF_UNIX) as listener,
            Path(f"{self.address}.log").open("w") as log,
        ):
            listener.bind(self.address)
            listener.listen(128)
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", fork_server.__name__, str(listener.fileno()), *first],
                bufsize=0,
                stdin=subprocess.PIPE,  # which closes when the driver ends, however it does
                stdout=log,
                stderr=log,
                pass_fds=[listener.fileno()],
                env=os.environ | EVERY_RAY | LOCAL_RAY | own,
                process_group=0,  # Ctrl-C is for the driver, which needs its workers to save
            )

    def share(self, modules: Sequence[str]) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):  # then workers start as usual
            self._process.stdin.write(json.dumps([modules, dict(os.environ)]).encode() + b"\n")

    def close(self) -> None:
        with self._folder, self._process:
            self._process.kill()


_waiting: list[_Server] = []


@contextmanager
def head_start() -> Iterator[None]:
    """Have the server for the block's first run import torch while the config is being read."""
    _waiting.extend([_Server(LEARNER_IMPORTS)] if AVAILABLE else [])
    try:
        yield
    finally:
        drop_head_start()


def drop_head_start() -> None:
    while _waiting:
        _waiting.pop().close()


@contextmanager
def forks(imports: Imports) -> Iterator[list[str]]:
    """Gives the words that run a worker's script in a fork."""
    with closing(_waiting.pop() if _waiting else _Server(imports.first)) as server:
        server.share(imports.shared)
        yield [sys.executable, "-I", "-S", fork_request.__file__, server.address]
