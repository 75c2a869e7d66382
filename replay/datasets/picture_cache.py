"""Pictures decoded by background threads and kept in a cache of bounded size."""

import os
import threading
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from replay.datasets.clips import Clip

type Place = tuple[Clip, int]  # a step of a clip


class PictureCache:
    """Drops the least recently used. What it holds changes the speed, never a picture."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity  # bytes
        self.held_bytes = 0
        self._held: OrderedDict[Place, np.ndarray] = OrderedDict()
        self._coming: dict[Place, Future[dict[int, np.ndarray]]] = {}
        self._lock = threading.Lock()
        self._pool: ThreadPoolExecutor | None = None

    def get(self, places: Sequence[Place]) -> np.ndarray:
        """`[len(places), height, width, channels]`, waiting for those not yet decoded."""
        with self._lock:
            found = self._touch(places)
            self._start(places)
            awaited = {place: self._coming[place] for place in places if place not in found}
        found |= {place: job.result()[place[1]] for place, job in awaited.items()}
        return np.stack([found[place] for place in places])

    def warm(self, places: Sequence[Place], picture_bytes: int) -> None:
        """Start on as many of `places` as could stay in the cache until they are asked for."""
        with self._lock:
            room = max(self.capacity // picture_bytes - len(self._coming), 0)
            fitting = list(dict.fromkeys(places))[:room]
            self._touch(fitting)
            self._start(fitting)

    def close(self) -> None:
        """Stop the threads. They start again if more is asked for."""
        pool, self._pool = self._pool, None
        if pool:
            pool.shutdown(cancel_futures=True)
        self._coming.clear()

    def _touch(self, places: Iterable[Place]) -> dict[Place, np.ndarray]:
        found = {place: self._held[place] for place in places if place in self._held}
        for place in found:
            self._held.move_to_end(place)
        return found

    def _start(self, places: Iterable[Place]) -> None:
        missing: dict[Clip, set[int]] = {}
        for clip, step in places:
            if (clip, step) not in self._held and (clip, step) not in self._coming:
                missing.setdefault(clip, set()).add(step)
        for clip, steps in missing.items():
            self._pool = self._pool or ThreadPoolExecutor(min(os.cpu_count() or 1, 8), "decode")
            job = self._pool.submit(self._decode, clip, steps)
            self._coming |= {(clip, step): job for step in steps}

    def _decode(self, clip: Clip, steps: set[int]) -> dict[int, np.ndarray]:
        wanted, size = {}, 0
        try:
            for step, load in clip.pictures(sorted(steps)):
                if step in steps:
                    wanted[step] = self._keep((clip, step), load())
                    size = wanted[step].nbytes
                elif (
                    self.held_bytes + size < 0.9 * self.capacity and (clip, step) not in self._held
                ):
                    # Decoded on the way to another, so nearly free while there is room to spare.
                    size = self._keep((clip, step), load()).nbytes
        finally:
            with self._lock:
                for step in steps:
                    self._coming.pop((clip, step), None)
        return wanted

    def _keep(self, place: Place, picture: np.ndarray) -> np.ndarray:
        with self._lock:
            if place not in self._held and picture.nbytes <= self.capacity:
                while self.held_bytes + picture.nbytes > self.capacity:
                    self.held_bytes -= self._held.popitem(last=False)[1].nbytes
                self._held[place] = picture
                self.held_bytes += picture.nbytes
        return picture
