"""What the coordinator needs of a cluster: workers to call, and one place to wait."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Protocol, cast

from replay.queue import Handle


class WorkerLost(Exception):
    """A worker died, froze, got stuck or was cut off. Its work can be done again."""


class DataLost(Exception):
    """A result was out of reach on the node that made it. It can be made again."""


class WorkerRole(Enum):
    ACTOR = auto()
    EVALUATOR = auto()
    LEARNER = auto()
    SERVICE = auto()  # stays on the node that it is given, or on the driver's with the datasets


class Call[R]:
    """The future of a worker's method call. Only `Cluster.wait` ends one."""

    def __init__(self) -> None:
        self.done = False
        self._value: R | None = None
        self.error: Exception | None = None

    def end(self, value: R | None = None, error: Exception | None = None) -> None:
        self.done, self._value, self.error = True, value, error

    def result(self) -> R:
        assert self.done
        if self.error:
            raise self.error
        return cast(R, self._value)


class BulkCall[R, B](Call[R]):
    """A call with a second, large result, which stays where it was made until it is opened."""

    bulk: Handle[B]


class Finish(Protocol):
    def __call__[R](self, call: Call[R]) -> R:
        """Wait for a call's result while the rest of the run goes on."""


class Worker[T](ABC):
    """A plain object of the type `T`, in whichever process. Its calls run in order."""

    def __init__(self, name: str, node: str | None) -> None:
        self.name = name
        self.node = node  # that it was asked to start on
        self.started: Call[Any] = Call()  # the object's constructor
        self.lost: WorkerLost | None = None
        self.ip = "127.0.0.1"  # at which other workers reach it, once it has started

    def call[*A, R](
        self, method: Callable[[T, *A], R], *arguments: *A, patience: float = 1
    ) -> Call[R]:
        """As in `worker.call(Evaluator.play, ...)`. `patience` stretches the deadlines."""
        self._send(call := Call[R](), method.__name__, arguments, patience)
        return call

    def call_bulk[*A, R, B](
        self, method: Callable[[T, *A], tuple[R, B]], *arguments: *A, patience: float = 1
    ) -> BulkCall[R, B]:
        self._send(call := BulkCall[R, B](), method.__name__, arguments, patience)
        return call

    @abstractmethod
    def stop(self) -> None:
        """End it for good."""

    @abstractmethod
    def _send(self, call: Call, method: str, arguments: tuple, patience: float) -> None: ...


@dataclass(frozen=True)
class WorkerSpec[T]:
    role: WorkerRole
    build: Callable[[], T]  # runs in the worker's process
    device: str = "cpu"  # for cuda, a share of a GPU is reserved


class Cluster(ABC):
    @abstractmethod
    def spawn[T](self, name: str, spec: WorkerSpec[T], node: str | None = None) -> Worker[T]:
        """Start a worker, without waiting for it."""

    @abstractmethod
    def places(self, spec: WorkerSpec, count: int | None, most: int) -> list[str]:
        """A node for each worker that there should be now. No `count` means one for each core."""

    def shared[T](self, value: T) -> T:
        """Stands for `value` as an argument of calls, so that it travels to each node only once."""
        return value

    @abstractmethod
    def find_node(self, name: str) -> str | None:
        """The living node with this address or host name, if there is one."""

    @abstractmethod
    def has_free_gpu(self) -> bool:
        """Whether a share of a GPU could be reserved for one more worker now."""

    @abstractmethod
    def wait(self, seconds: float) -> None:
        """Return once some call has ended, or after `seconds`. Enforces every deadline."""
