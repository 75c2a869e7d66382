"""What the coordinator needs of a cluster: workers to call, and one place to wait."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from replay.queue import Handle


class WorkerLost(Exception):
    """A worker died, froze, got stuck or was cut off. Its work can be done again."""


class DataLost(Exception):
    """A result was out of reach on the node that made it. It can be made again."""


class Role(Enum):
    ACTOR = auto()
    EVALUATOR = auto()
    LEARNER = auto()  # goes where the GPU is
    SERVICE = auto()  # stays on the driver's node, which has the datasets and the printed address


class Call:
    """A method call that may not have ended yet. Only `Cluster.wait` ends one."""

    bulk: Handle[Any]  # with `bulk=True`, the second of the method's two results

    def __init__(self) -> None:
        self.done = False
        self._value: Any = None
        self._error: Exception | None = None

    def end(self, value: Any = None, error: Exception | None = None) -> None:
        self.done, self._value, self._error = True, value, error

    def result(self) -> Any:
        assert self.done
        if self._error:
            raise self._error
        return self._value


class Worker(ABC):
    """One plain object, wherever it lives. Its calls run in order."""

    started: Call  # the object's constructor

    def __init__(self, name: str, node: str | None) -> None:
        self.name = name
        self.node = node  # that it was asked to start on
        self.lost: WorkerLost | None = None

    @abstractmethod
    def call(self, method: str, *arguments: Any, bulk: bool = False, patience: float = 1) -> Call:
        """`bulk` leaves a large second result where it is. `patience` stretches the deadlines."""

    @abstractmethod
    def stop(self) -> None:
        """End it for good."""


@dataclass(frozen=True)
class Spawn:
    role: Role
    factory: Callable[..., Any]
    arguments: tuple[Any, ...]


class Cluster(ABC):
    @abstractmethod
    def spawn(self, name: str, spawn: Spawn, node: str | None = None) -> Worker:
        """Start building `factory(*arguments)`."""

    @abstractmethod
    def places(self, role: Role, count: int | None, most: int) -> list[str]:
        """A node for each worker that there should be now. No `count` means one for each core."""

    @abstractmethod
    def wait(self, seconds: float) -> None:
        """Return once some call has ended, or after `seconds`. Enforces every deadline."""
