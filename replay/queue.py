"""A table that hands each rollout out once, in the order of arrival, and by reference."""

from collections import deque
from dataclasses import dataclass
from typing import Protocol, Self

from replay.rollout import Rollout
from replay.table import TableSettings
from robots.errors import InputError


class Handle[T](Protocol):
    def open(self) -> T:
        """The value, fetched from whichever process holds it."""


@dataclass(frozen=True)
class LocalHandle[T]:
    value: T

    def open(self) -> T:
        return self.value


@dataclass(frozen=True)
class RolloutRef:
    """A rollout known by its size and its address, so that a queue need not hold its bytes."""

    rollout: Handle[Rollout]
    steps: int
    nbytes: int

    @classmethod
    def of(cls, rollout: Rollout) -> Self:
        return cls(LocalHandle(rollout), rollout.steps, rollout.nbytes)


class Queue:
    def __init__(self, name: str, settings: TableSettings) -> None:
        self.name, self.settings = name, settings
        self.nbytes = 0
        self.removed = 0  # steps
        self._refs: deque[RolloutRef] = deque()

    def __len__(self) -> int:
        return sum(ref.steps for ref in self._refs)

    def insert(self, ref: RolloutRef) -> None:
        capacity = self.settings.capacity_bytes
        needed = ref.nbytes + (self.nbytes if self.settings.remover == "none" else 0)
        if needed > capacity:
            raise InputError(
                f"The table '{self.name}' has to hold {needed:,} bytes or more, but "
                f"replay.tables.{self.name}.capacity_bytes is {capacity:,}."
            )
        while self.nbytes + ref.nbytes > capacity:
            oldest = self._refs.popleft()
            self.nbytes -= oldest.nbytes
            self.removed += oldest.steps
        self._refs.append(ref)
        self.nbytes += ref.nbytes

    def take(self) -> list[RolloutRef]:
        refs = list(self._refs)
        self._refs.clear()
        self.nbytes = 0
        return refs
