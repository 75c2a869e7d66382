"""A rollout known by its size and its address, so that a queue need not hold its bytes."""

from dataclasses import dataclass
from typing import Protocol

from replay.rollout import Rollout


class Handle[T](Protocol):
    def open(self) -> T:
        """The value, fetched from wherever it is."""


@dataclass(frozen=True)
class AtHand[T]:
    value: T

    def open(self) -> T:
        return self.value


@dataclass(frozen=True)
class Parcel:
    rollout: Handle[Rollout]
    steps: int
    nbytes: int

    @classmethod
    def of(cls, rollout: Rollout) -> "Parcel":
        return cls(AtHand(rollout), rollout.steps, rollout.nbytes)
