"""An embedded Ray that listens on loopback only, calls nobody, and leaves nothing behind."""

import logging
import os
import resource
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

from greenroom.cluster.forks import AVAILABLE, Imports, forks
from greenroom.cluster.quiet_node import (
    bare_node,
    can_be_bare,
    exists,
    plain_node,
    workers_environment,
)
from greenroom.cluster.ray_environment import EVERY_RAY, FORKED_RAY, LOCAL_RAY
from robots.errors import InputError

# Keeps the machine's other users out, and needs no file. Ray reads it once in a process.
_TOKEN = secrets.token_hex(32)
# For a program that imported Ray before the environment could say so.
_LISTENS_EVERYWHERE = "ray._private.ray_constants:ENABLE_RAY_CLUSTER"


def import_ray() -> ModuleType:
    with mock.patch.dict(os.environ, EVERY_RAY):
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
) -> Iterator[str]:
    """Start Ray on this machine for the length of the block, and give its address.

    It starts a second sooner when nothing will ask for a runtime environment. Then, with
    `imports`, its workers are forks that have those already.
    """
    with ExitStack() as stack:
        token = {"RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or _TOKEN}
        stack.enter_context(mock.patch.dict(os.environ, EVERY_RAY | LOCAL_RAY | token))
        os.environ.pop("RAY_JOB_CONFIG_JSON_ENV_VAR", None)  # a submitted job's, for its cluster
        if "ray" in sys.modules and sys.modules["ray"].is_initialized():
            raise InputError("This process is already on a Ray cluster: set cluster=existing.")
        # Not under TMPDIR, which may be too long a path for Ray's sockets.
        folder = tempfile.TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True)
        stack.enter_context(folder)
        worker_python: list[str] = []
        if imports and AVAILABLE:  # first, so that its imports overlap ours
            stack.enter_context(mock.patch.dict(os.environ, FORKED_RAY))
            worker_python = stack.enter_context(forks(imports))
        ray = import_ray()
        stack.callback(_shut_down, ray, folder.name)
        if exists(_LISTENS_EVERYWHERE):
            stack.enter_context(mock.patch(_LISTENS_EVERYWHERE.replace(":", "."), False))
        runtime_env, os.environ["RAY_TMPDIR"] = workers_environment(), folder.name
        node = bare_node(runtime_envs, worker_python) if can_be_bare() else plain_node(folder.name)
        with node, signal_handlers_kept():
            ray.init(
                address="local",  # else Ray joins an old cluster that it finds
                num_cpus=cpus,
                object_store_memory=_object_store_bytes(),
                include_dashboard=False,
                logging_level=logging.ERROR,
                runtime_env=runtime_env,
            )
        yield ray.get_runtime_context().gcs_address


@contextmanager
def joined_local_ray(address: str) -> Iterator[None]:
    """Join that of the parent process, whose environment this one has."""
    ray = import_ray()
    with signal_handlers_kept():
        ray.init(address, logging_level=logging.ERROR, runtime_env=workers_environment())
    try:
        yield
    finally:
        ray.shutdown()


def _object_store_bytes() -> int | None:
    """Every process maps the whole store, and Ray sizes it without a look at `ulimit -v`."""
    cap = resource.getrlimit(resource.RLIMIT_AS)[0]
    return None if cap == resource.RLIM_INFINITY else min(cap, psutil.virtual_memory().total) // 8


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
