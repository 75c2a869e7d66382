"""The one interface through which the coordinator sees shards, link clients and robots."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from greenroom.checkpoints.run_state import RunState
from policies.snapshot import Snapshot
from replay.queue import RolloutRef
from replay.rollout import Outcome


@dataclass(frozen=True)
class Publication:
    """What sources are told when training starts and after each update."""

    step: int
    snapshots: Mapping[int, Snapshot]  # by version: the newest, and those within `learner.lag`
    best: Snapshot | None  # by evaluation so far

    @property
    def latest(self) -> Snapshot:
        return self.snapshots[max(self.snapshots)]


@dataclass(frozen=True)
class RoundData:
    """One source's share of a round."""

    rollouts: Sequence[RolloutRef]
    outcomes: Sequence[Outcome]  # of the episodes that ended
    metrics: Mapping[str, float]


class ExperienceSource(ABC):
    """Acts with published snapshots, and hands over the steps that it has taken."""

    # A round waits for the lockstep sources. With none, it waits for all of them together.
    lockstep = False

    @abstractmethod
    def publish(self, publication: Publication) -> None: ...

    @abstractmethod
    def waiting_steps(self) -> int:
        """How many steps `take` would hand over now."""

    @abstractmethod
    def take(self, step: int, oldest_version: int | None) -> RoundData:
        """For the round that begins at `step`. Steps of older snapshots are of no use to it."""

    def settle(self, learned: bool) -> None:
        """What was taken has been learned from, or else some of it was out of reach."""

    def supply(self) -> None:
        """Keep workers busy. It is called whenever the coordinator waits, so must not wait."""

    def save(self, state: RunState) -> RunState:
        """`state`, with what this source needs to go on from there."""
        return state

    def restore(self, state: RunState | None) -> None:
        """Go back to a saved state, or to the beginning. A `publish` follows."""

    def conclude(self, final: Snapshot, wait: Callable[[], None]) -> dict[str, Any]:
        """Entries for `summary.json`, once training has ended."""
        return {}

    def close(self, finished: bool) -> None:
        """A run that is not `finished` may be resumed."""
