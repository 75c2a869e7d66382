"""A Ray node without the processes that a run has no use for. Ray has no switch for this.

The head's API server asks cloud metadata addresses where it runs, even with usage statistics and
the dashboard off. The autoscaler's monitor and the agents only cost seconds and memory.
"""

import shlex
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest import mock

# Stands in for an agent. The raylet holds its standard input, so it ends with the raylet.
_IDLE_AGENT = "sh -c cat"  # the shell swallows the flags that the raylet adds
_WORKER_FLAG = "--python_worker_command"


@contextmanager
def bare_node(runtime_envs: bool, worker_python: Sequence[str] = ()) -> Iterator[None]:
    """Applies to a node that is started inside the block. `worker_python` runs workers' scripts."""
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
