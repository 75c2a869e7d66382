"""Every Ray actor is a host: it holds a plain object, and answers while that is busy."""

import logging
import os
import socket
import sys
import traceback
from collections import deque
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import ray
from threadpoolctl import threadpool_limits

from greenroom.cluster.interface import DataLost, WorkerRole, WorkerSpec
from greenroom.process import LOGGERS, collect_garbage_rarely
from robots.errors import InputError, RunError


@dataclass(frozen=True)
class Reply:
    value: Any
    error: Exception | None
    log: list[tuple[int, str]]  # levels and messages since the last reply


@dataclass(frozen=True)
class WorkerAddress:
    node: str
    host: str
    pid: int
    ip: str


@dataclass(frozen=True)
class ObjectHandle:
    """A handle on a value in the object store of the node that made it."""

    reference: ray.ObjectRef
    seconds: float
    maker: str

    def open(self) -> Any:
        try:
            return ray.get(self.reference, timeout=self.seconds)
        except ray.exceptions.RayError as error:
            raise DataLost(f"a result of {self.maker} is out of reach") from error


class SharedArgument(ObjectHandle):
    """A call gets the value in its place."""


class _LogBuffer(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.messages: deque[tuple[int, str]] = deque(maxlen=100)

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append((record.levelno, self.format(record)))


class Host:
    def __init__(self, import_paths: list[str]) -> None:
        sys.path[:] = dict.fromkeys([*import_paths, *sys.path])  # in the driver's order
        collect_garbage_rarely()
        self._object: Any = None
        self._open = lru_cache(1)(SharedArgument.open)  # the same object again, and no fetch
        self._log = _LogBuffer()
        for logger in map(logging.getLogger, LOGGERS):
            logger.addHandler(self._log)
            logger.setLevel(logging.INFO)
            logger.propagate = False

    def build(self, spec: WorkerSpec) -> Reply:
        def construct() -> WorkerAddress:
            if spec.device != "cpu" and spec.role is not WorkerRole.LEARNER:  # that has `auto`
                from policies.policy import usable_device

                section = "eval" if spec.role is WorkerRole.EVALUATOR else "actors"
                usable_device(spec.device, f"{section}.device")
            self._object = spec.build()
            node = ray.get_runtime_context().get_node_id()
            return WorkerAddress(
                node, socket.gethostname(), os.getpid(), ray.util.get_node_ip_address()
            )

        threadpool_limits(1, "blas")  # sums depend on it
        return self._reply(construct)

    def call(self, method: str, arguments: tuple[Any, ...]) -> Reply:
        opened = (self._open(a) if isinstance(a, SharedArgument) else a for a in arguments)
        return self._reply(lambda: getattr(self._object, method)(*opened))

    @ray.method(num_returns=2)
    def call_bulk(self, method: str, arguments: tuple[Any, ...]) -> tuple[Reply, Any]:
        reply = self.call(method, arguments)
        value, bulk = reply.value or (None, None)
        return Reply(value, reply.error, reply.log), bulk

    @ray.method(concurrency_group="pulse")
    def pulse(self) -> int | None:
        return self._object.pulse() if hasattr(self._object, "pulse") else None

    def _reply(self, work: Any) -> Reply:
        value, failure = None, None
        try:
            value = work()
        except (InputError, RunError, DataLost) as error:
            failure = error
        except Exception as error:  # sent as text: the driver may be unable to unpickle it
            failure = RunError(f"{type(error).__name__}: {error}")
            failure.add_note(traceback.format_exc().rstrip())
        messages = self._log.messages
        return Reply(value, failure, [messages.popleft() for _ in range(len(messages))])


@cache
def host_class(title: str) -> Any:
    """Ray shows the title in `ps`, in its dashboard and before whatever the actor prints."""
    return ray.remote(concurrency_groups={"pulse": 1})(type(title, (Host,), {}))
