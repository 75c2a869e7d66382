"""An embedded Ray that listens on loopback only, calls nobody, and leaves nothing behind."""

import logging
import os
import secrets
import signal
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from types import ModuleType
from typing import Any
from unittest import mock

import psutil

# Ray reads these when it is imported, and its processes inherit them.
_EVERY_RAY = {
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # else `uv run` makes workers reinstall the project
    "RAY_USAGE_STATS_ENABLED": "0",
}
_LOCAL_RAY = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # else most listeners bind every interface
    "RAY_worker_niceness": "0",
    "RAY_enable_metrics_collection": "false",
    "RAY_task_events_report_interval_ms": "0",  # only the dashboard reads them
}
# Stands in for an agent. The raylet holds its standard input, so it ends with the raylet.
_IDLE_AGENT = "cat"
# Keeps the machine's other users out, and needs no file. Ray reads it once in a process.
_TOKEN = secrets.token_hex(32)


def import_ray(environment: Mapping[str, str] = {}) -> ModuleType:
    os.environ.update(_EVERY_RAY | dict(environment))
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
def local_ray(cpus: int | None = None, runtime_envs: bool = True) -> Iterator[None]:
    """Start Ray on this machine for the length of the block.

    It starts a second sooner when nothing will ask for a runtime environment.
    """
    with ExitStack() as stack:
        token = {"RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or _TOKEN}
        stack.enter_context(mock.patch.dict(os.environ, _LOCAL_RAY | token))
        ray = import_ray()
        # Not under TMPDIR, which may be too long a path for Ray's sockets.
        folder = tempfile.TemporaryDirectory(prefix="ray", dir="/tmp", ignore_cleanup_errors=True)
        stack.enter_context(folder)
        stack.callback(_shut_down, ray, folder.name)
        with _bare_head(runtime_envs), signal_handlers_kept():
            ray.init(
                address="local",  # else Ray joins an old cluster that it finds
                num_cpus=cpus,
                include_dashboard=False,
                logging_level=logging.ERROR,
                _temp_dir=folder.name,
            )
        yield


@contextmanager
def _bare_head(runtime_envs: bool) -> Iterator[None]:
    """Leave out the head's processes that one machine has no use for. Ray has no switch for it.

    The API server asks cloud metadata addresses where it runs, even with usage statistics and
    the dashboard off. The autoscaler's monitor and the dashboard's agent only cost seconds.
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
        # In a session of its own, so that a signal to the driver's group leaves it a Ray to save
        # from. With fate sharing, the kernel still ends it when the driver ends.
        apart = partial(services.ConsolePopen, start_new_session=bool(options.get("fate_share")))
        with mock.patch.object(services, "ConsolePopen", apart):
            return start_process(command, kind, **options)

    with (
        mock.patch.object(node.Node, "start_api_server"),
        mock.patch.object(node.Node, "start_monitor"),
        mock.patch.object(services, "start_ray_process", start_without_agents),
        # For a program that imported Ray before the environment could say so.
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
    ):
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
