"""Every worker in this process. A call runs at once, so a debugger can step into it."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from threadpoolctl import threadpool_limits

from greenroom.cluster.interface import BulkCall, Call, Cluster, Worker, WorkerSpec
from replay.queue import LocalHandle


class InlineWorker[T](Worker[T]):
    def __init__(self, name: str, spec: WorkerSpec[T], cluster: "InlineCluster") -> None:
        super().__init__(name, "here")
        self._cluster = cluster
        self._object: Any = spec.build()
        self.started.end()

    def _send(self, call: Call, method: str, arguments: tuple, patience: float) -> None:
        self._cluster.idle = False
        try:
            value = getattr(self._object, method)(*arguments)
        except Exception as error:
            call.end(error=error)
            return
        if isinstance(call, BulkCall):
            value, call.bulk = value[0], LocalHandle(value[1])
        call.end(value)

    def stop(self) -> None:
        ended, self._object = self._object, None
        if hasattr(ended, "close"):
            ended.close()


class InlineCluster(Cluster):
    def __init__(self) -> None:
        self.workers: list[InlineWorker] = []
        self.idle = False  # no call since the last wait

    def spawn[T](self, name: str, spec: WorkerSpec[T], node: str | None = None) -> Worker[T]:
        self.workers.append(InlineWorker(name, spec, self))
        self.idle = False
        return self.workers[-1]

    def places(self, spec: WorkerSpec, count: int | None, most: int) -> list[str]:
        return ["here"]

    def find_node(self, name: str) -> str | None:
        return "here"

    def has_free_gpu(self) -> bool:
        return False

    def wait(self, seconds: float) -> None:
        if self.idle:
            time.sleep(seconds)
        self.idle = True


@contextmanager
def inline_cluster() -> Iterator[Cluster]:
    cluster = InlineCluster()
    try:
        with threadpool_limits(1, "blas"):  # as in Ray's workers: sums depend on it
            yield cluster
    finally:
        for worker in cluster.workers:
            worker.stop()
