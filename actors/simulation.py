"""A simulated actor: only a place where shards run."""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from actors.shard import Shard, ShardPlan
from policies.runner import PolicyRunner
from policies.snapshot import Snapshot
from replay.rollout import Outcome, Rollout
from robots.errors import RunError
from robots.metrics import MetricSums
from robots.spec import Arrays


@dataclass(frozen=True)
class ShardReport:
    """What the coordinator learns of a rollout. The rollout itself goes to the learner."""

    state: Arrays  # after the rollout; enough to go on anywhere
    outcomes: list[Outcome]
    metrics: MetricSums
    steps: int
    nbytes: int
    restored: bool  # False if the episodes under way had to be given up
    busy_seconds: float
    waited_seconds: float


class SimulationActor:
    def __init__(self, plan: ShardPlan) -> None:
        self._plan = plan
        self._shards: dict[int, Shard] = {}
        self._runner: PolicyRunner | None = None
        self._idle_since: float | None = None

    def pulse(self) -> int:
        """Changes as long as work goes on. Called from another thread."""
        return sum(shard.steps_taken for shard in list(self._shards.values()))

    def collect(
        self,
        index: int,
        state: Arrays | None,
        snapshot: Snapshot,
        keep: Collection[int],
        settings: Mapping[str, float] = {},
    ) -> tuple[ShardReport, Rollout]:
        """The next rollout of a shard that is at `state`. Shards outside `keep` have moved away.

        `settings` are the curriculum's. Only the first snapshot that an actor gets needs its
        frozen weights.
        """
        start = time.perf_counter()
        rollouts = 0 if state is None else int(state["rollouts"])
        for held, shard in list(self._shards.items()):
            if held not in keep or (held == index and shard.rollouts != rollouts):
                self._shards.pop(held).close()
        restored = True
        try:
            if index not in self._shards:
                self._runner = self._runner or PolicyRunner(snapshot, self._plan.device)
                self._shards[index] = Shard(self._plan, index, self._runner)
                restored = self._shards[index].begin(state, settings)
            rollout, outcomes, metrics = self._shards[index].collect(snapshot, settings)
        except RunError as error:
            raise error.at(f"shard {index}") from None
        waited = start - (self._idle_since or start)
        after = self._shards[index].get_state()
        self._idle_since = time.perf_counter()
        busy = self._idle_since - start
        size = rollout.steps, rollout.nbytes
        return ShardReport(after, outcomes, metrics, *size, restored, busy, waited), rollout

    def close(self) -> None:
        while self._shards:
            self._shards.popitem()[1].close()
