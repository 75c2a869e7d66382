"""Starts a Ray node that asks no cloud metadata address where it runs.

Ray has no switch for that: the head's API server asks, even with usage statistics and the dashboard
off. All use of Ray's private names is here, and none is needed for a run to work.
"""

import os
import pkgutil
import shlex
import site
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

_KNOWN = "2.61."
PRIVATE_NAMES = (
    "ray._private.node:Node.start_api_server",
    "ray._private.node:Node.start_monitor",
    "ray._private.ray_constants:PROCESS_TYPE_LOG_MONITOR",
    "ray._private.ray_constants:PROCESS_TYPE_RAYLET",
    "ray._private.services:ConsolePopen",
    "ray._private.services:start_ray_process",
    "ray._raylet:DASHBOARD_AGENT_LISTEN_PORT_NAME",
    "ray._raylet:METRICS_AGENT_PORT_NAME",
    "ray._raylet:METRICS_EXPORT_PORT_NAME",
    "ray._raylet:RUNTIME_ENV_AGENT_PORT_NAME",
    "ray._raylet:persist_port",
)
# Stands in for an agent. The raylet holds its standard input, so it ends with the raylet.
_IDLE_AGENT = "sh -c cat"  # the shell swallows the flags that the raylet adds
_WORKER_FLAG = "--python_worker_command"


def exists(name: str) -> bool:
    try:
        pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return False
    return True


def can_be_bare() -> bool:
    """Names alone are not enough: 2.55 has them all, and its forked workers never start."""
    import ray

    return ray.__version__.startswith(_KNOWN) and all(map(exists, PRIVATE_NAMES))


def workers_environment() -> dict[str, Any] | None:
    """The `runtime_env` that gives a plain node's workers the user's home back."""
    return None if can_be_bare() else {"env_vars": {"HOME": str(Path.home())}}


@contextmanager
def plain_node(folder: str) -> Iterator[None]:
    """All of Ray's processes, in a home under `folder` whose file says where they run."""
    home = Path(tempfile.mkdtemp(prefix="home", dir=folder))
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    real = str(Path.home())
    os.environ.update(HOME=str(home), PYTHONUSERBASE=site.getuserbase())
    try:
        yield
    finally:  # not the whole environment, where Ray notes how it authenticates
        os.environ["HOME"] = real


@contextmanager
def bare_node(runtime_envs: bool, worker_python: Sequence[str] = ()) -> Iterator[None]:
    """Without the API server, and without the monitor and agents, which cost seconds and memory.

    `worker_python` runs workers' scripts.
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

    def without_agents(command: list[str]) -> list[str]:
        flags = dict(word.split("=", 1) for word in command if "=" in word)
        if not flags.keys() >= {*agents, "--session_dir", "--node_id", _WORKER_FLAG}:
            return command
        for flag, ports in agents.items():
            command = [*command, f"{flag}={_IDLE_AGENT}"]  # of two flags, the last counts
            for port in ports:  # the raylet waits for these; -1 says that there is none
                _raylet.persist_port(flags["--session_dir"], flags["--node_id"], port, -1)
        if worker_python:  # in place of the interpreter and of the runtime environments' script
            worker = [*worker_python, *shlex.split(flags[_WORKER_FLAG])[2:]]
            command.append(f"{_WORKER_FLAG}={subprocess.list2cmdline(worker)}")
            command.append("--num_prestart_python_workers=0")
        return command

    def start(command: list[str], kind: str, **options: Any) -> Any:
        if kind == ray_constants.PROCESS_TYPE_RAYLET:
            command = without_agents(command)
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
        mock.patch.object(services, "start_ray_process", start),
    ):
        yield
