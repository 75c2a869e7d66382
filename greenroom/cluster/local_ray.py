"""An embedded Ray that listens on loopback only, calls nobody, and leaves nothing behind."""

import logging
import os
import secrets
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import ModuleType
from unittest import mock

import psutil

from greenroom.cluster.bare_node import bare_node
from greenroom.cluster.forks import AVAILABLE, Imports, forks
from greenroom.cluster.ray_environment import EVERY_RAY, FORKED_RAY, LOCAL_RAY
from robots.errors import InputError

# Keeps the machine's other users out, and needs no file. Ray reads it once in a process.
_TOKEN = secrets.token_hex(32)


def import_ray() -> ModuleType:
    os.environ.update(EVERY_RAY)
    import ray

    return ray


@contextmanager
def signal_handlers_kept() -> Iterator[None]:
    """Undo the SIGTERM handler that `ray.init` installs, which would exit without saving."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


@contextmanager
def local_ray(
    cpus: int | None = None, runtime_envs: bool = True, imports: Imports | None = None
) -> Iterator[None]:
    """Start Ray on this machine for the length of the block.

    It starts a second sooner when nothing will ask for a runtime environment. Then, with
    `imports`, its workers are forks that have those already.
    """
    with ExitStack() as stack:
        token = {"RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or _TOKEN}
        stack.enter_context(mock.patch.dict(os.environ, LOCAL_RAY | token))
        os.environ.pop("RAY_JOB_CONFIG_JSON_ENV_VAR", None)  # a submitted job's, for its cluster
        if "ray" in sys.modules and sys.modules["ray"].is_initialized():
            raise InputError("This process is already on a Ray cluster: set cluster=existing.")
        # Not under TMPDIR, which may be too long a path for Ray's sockets.
        folder = tempfile.TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True)
        stack.enter_context(folder)
        worker_python: list[str] = []
        if imports and AVAILABLE:
            stack.enter_context(mock.patch.dict(os.environ, FORKED_RAY))
            worker_python = stack.enter_context(forks(imports))
        ray = import_ray()
        stack.callback(_shut_down, ray, folder.name)
        # For a program that imported Ray before the environment could say so.
        loopback = mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)
        with bare_node(runtime_envs, worker_python), loopback, signal_handlers_kept():
            ray.init(
                address="local",  # else Ray joins an old cluster that it finds
                num_cpus=cpus,
                include_dashboard=False,
                logging_level=logging.ERROR,
                _temp_dir=folder.name,
            )
        yield


def _shut_down(ray: ModuleType, folder: str) -> None:
    """Stop Ray, then end whatever it leaves: frozen workers, and those still starting."""
    processes = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if any(folder in word for word in child.cmdline()):
                processes += [child, *child.children(recursive=True)]
    ray.shutdown()
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
