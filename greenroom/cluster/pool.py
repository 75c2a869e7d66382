"""Interchangeable workers, kept at strength and spread over the nodes that there are now."""

import itertools
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Container, Hashable
from typing import Any
from weakref import WeakSet

from greenroom.cluster.interface import Cluster, Worker, WorkerSpec
from policies.snapshot import Snapshot
from robots.errors import RunError

log = logging.getLogger(__name__)


_PLACING_SECONDS = 0.5
_SMALL_BYTES = 100_000  # as Ray itself does, less is sent with the call: that spares a fetch


class Pool[T]:
    def __init__(
        self, cluster: Cluster, spec: WorkerSpec[T], count: int | None, most: int, retries: int
    ) -> None:
        """`count` is what was asked for; more than `most` would have nothing to do."""
        self.ready: list[Worker[T]] = []
        self._starting: list[Worker[T]] = []
        self._cluster, self._spec, self._count, self._most = cluster, spec, count, most
        self._retries = RetryCounter(retries)
        self._numbers = itertools.count()
        self._wanted: Counter[str | None] = Counter()
        self._placed = -_PLACING_SECONDS
        self._have_frozen: WeakSet[Worker] = WeakSet()
        self._shared: tuple[Any, Any] = None, None  # the last snapshot sent, and its stand-in

    def to_send(self, snapshot: Snapshot, worker: Worker) -> Snapshot:
        """Only for a call's argument. Frozen weights go to each worker once, with its first."""
        if worker not in self._have_frozen and snapshot.frozen:
            self._have_frozen.add(worker)
            return snapshot
        if snapshot is not self._shared[0]:
            changing = snapshot.without_frozen()
            is_large = sum(array.nbytes for array in changing.weights.values()) > _SMALL_BYTES
            self._shared = snapshot, self._cluster.shared(changing) if is_large else changing
        return self._shared[1]

    def tend(self, busy: Container[Worker] = ()) -> None:
        """Replace the lost and move the misplaced, but stop none of `busy`."""
        lost = [worker for worker in (*self.ready, *self._starting) if worker.lost]
        for worker in lost:
            log.warning("%s. It is replaced, and its work is done again.", worker.lost)
        # Workers that fail to start together, as when their node goes, are one failure.
        for node, error in {w.node: w.lost for w in lost if w.lost and w in self._starting}.items():
            self._retries.add(node, error)
        self.ready = [worker for worker in self.ready if not worker.lost]
        self._starting = [worker for worker in self._starting if not worker.lost]
        if lost or time.monotonic() - self._placed > _PLACING_SECONDS:
            self._place()
        for worker in [worker for worker in self._starting if worker.started.done]:
            worker.started.result()
            self._retries.clear(worker.node)
            self._starting.remove(worker)
            self.ready.append(worker)
        if len(self.ready) > self._wanted.total() and not self._starting:
            self._stop_surplus(self.ready, busy)  # only now that its relief is there

    def _place(self) -> None:
        self._placed = time.monotonic()
        self._wanted = Counter(self._cluster.places(self._spec, self._count, self._most))
        self._stop_surplus(self._starting, ())
        for node in (self._wanted - self._present()).elements():
            name = f"{self._spec.role.name.lower()} {next(self._numbers)}"
            self._starting.append(self._cluster.spawn(name, self._spec, node))

    def _stop_surplus(self, workers: list[Worker[T]], busy: Container[Worker]) -> None:
        for worker in list(workers):
            if worker not in busy and (self._present() - self._wanted)[worker.node]:
                workers.remove(worker)
                worker.stop()

    def _present(self) -> Counter[str | None]:
        return Counter(worker.node for worker in (*self.ready, *self._starting))


class RetryCounter:
    """Counts the failures of each piece of work, so that retrying comes to an end."""

    def __init__(self, retries: int) -> None:
        self._most = retries
        self._errors: dict[Hashable, list[Exception]] = defaultdict(list)

    def add(self, work: Hashable, error: Exception) -> None:
        """Raises the first error once the retries are spent: later ones tend to be its echoes."""
        errors = self._errors[work]
        errors.append(error)
        if len(errors) > self._most:
            raise RunError(
                f"gave up after {len(errors)} failures in a row (faults.retries={self._most}). "
                f"The first: {errors[0]}"
            )

    def clear(self, work: Hashable) -> None:
        self._errors.pop(work, None)

    def patience(self, work: Hashable) -> float:
        """Doubles with each failure, in case the work was only slow."""
        return 2 ** len(self._errors.get(work, ()))
