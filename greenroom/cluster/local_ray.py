"""An embedded Ray that listens on loopback only, calls nobody, and leaves nothing behind."""

import logging
import os
import resource
import secrets
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from types import ModuleType
from typing import Any
from unittest import mock

import psutil

from greenroom.cluster.forks import AVAILABLE, Imports, forks
from greenroom.cluster.ray_environment import EVERY_RAY, FORKED_RAY, LOCAL_RAY
from robots.errors import InputError

# Keeps the machine's other users out, and needs no file. Ray reads it once in a process.
_TOKEN = secrets.token_hex(32)
# Stands in for an agent. The raylet holds its standard input, so it ends with the raylet.
_IDLE_AGENT = "sh -c cat"  # the shell swallows the flags that the raylet adds
_WORKER_FLAG = "--python_worker_command"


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
                object_store_memory=_object_store_bytes(),
                include_dashboard=False,
                logging_level=logging.ERROR,
                _temp_dir=folder.name,
            )
        yield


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


@contextmanager
def bare_node(runtime_envs: bool, worker_python: Sequence[str] = ()) -> Iterator[None]:
    """A node started in the block lacks the processes that a run has no use for.

    Ray has no switch for this. The head's API server asks cloud metadata addresses where it runs,
    even with usage statistics and the dashboard off. The autoscaler's monitor and the agents only
    cost seconds and memory. `worker_python` runs workers' scripts.
    """
    from ray import _raylet
    from ray._private import node, ray_constants, services

    start_process = services.start_ray_process
    agents = {
        "--dashboard_agent_command": [
            _raylet.METRICS_AGENT_PORT_NAME,
            _raylet.METRICS_EXPORT_PORT_NAME,
            _raylet.DASHBOARD_AGENT_LISTEN_PORT_NAME,
        ]
    }
    if not runtime_envs:
        agents["--runtime_env_agent_command"] = [_raylet.RUNTIME_ENV_AGENT_PORT_NAME]

    def start_without_agents(command: list[str], kind: str, **options: Any) -> Any:
        if kind == ray_constants.PROCESS_TYPE_RAYLET:
            flags = dict(word.split("=", 1) for word in command if "=" in word)
            for flag, ports in agents.items():
                command = [*command, f"{flag}={_IDLE_AGENT}"]  # of two flags, the last counts
                for port in ports:  # the raylet waits for these; -1 says that there is none
                    _raylet.persist_port(flags["--session_dir"], flags["--node_id"], port, -1)
            if worker_python:  # in place of the interpreter and of the runtime environments' script
                worker = [*worker_python, *shlex.split(flags[_WORKER_FLAG])[2:]]
                command.append(f"{_WORKER_FLAG}={subprocess.list2cmdline(worker)}")
                command.append("--num_prestart_python_workers=0")
        elif kind == ray_constants.PROCESS_TYPE_LOG_MONITOR:  # its imports can wait for a core
            command = ["nice", *command]
        # In a group of its own, so that a signal to the driver's group leaves it a Ray to save
        # from. With fate sharing, the kernel still ends it when the driver ends.
        apart = partial(
            services.ConsolePopen, process_group=0 if options.get("fate_share") else None
        )
        with mock.patch.object(services, "ConsolePopen", apart):
            return start_process(command, kind, **options)

    with (
        mock.patch.object(node.Node, "start_api_server"),
        mock.patch.object(node.Node, "start_monitor"),
        mock.patch.object(services, "start_ray_process", start_without_agents),
    ):
        yield
