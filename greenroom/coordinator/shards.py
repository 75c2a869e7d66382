"""Simulated experience: keeps the shards running on whichever actors there are."""

import logging
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

from actors.shard import ShardPlan
from actors.simulation import ShardReport, SimulationActor
from greenroom.checkpoints.run_state import RunState
from greenroom.cluster.interface import (
    BulkCall,
    Cluster,
    Worker,
    WorkerLost,
    WorkerRole,
    WorkerSpec,
)
from greenroom.cluster.pool import Pool, RetryCounter
from greenroom.config.schema import Config
from greenroom.coordinator.curriculum import Curriculum
from greenroom.coordinator.source import ExperienceSource, Publication, RoundData
from policies.snapshot import Snapshot
from replay.queue import RolloutRef
from replay.rollout import Rollout
from robots.errors import RunError
from robots.metrics import mean_metrics
from robots.spec import Arrays

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Job:
    shard: int
    version: int  # of the snapshot that it acts with
    curriculum: Mapping[str, float]  # the values that go with that snapshot
    call: BulkCall[ShardReport, Rollout]


@dataclass(frozen=True, eq=False)
class _Result:
    """One rollout of one shard."""

    shard: int
    version: int
    curriculum: Mapping[str, float]
    actor: Worker[SimulationActor]
    report: ShardReport
    rollout: RolloutRef


class Shards(ExperienceSource):
    """Round k is every shard's k-th rollout, made with snapshot k - lag.

    A shard stays with its actor where it can, because moving one may mean playing its episodes
    again.
    """

    lockstep = True

    def __init__(
        self, config: Config, plan: ShardPlan, cluster: Cluster, retries: RetryCounter
    ) -> None:
        self._config, self._retries = config, retries
        spec = WorkerSpec(WorkerRole.ACTOR, partial(SimulationActor, plan), plan.device)
        count, shards = config.actors.count, config.rollout.shards
        self._pool = Pool(cluster, spec, count, shards, config.faults.retries)
        self._states: list[Arrays | None] = []  # after each shard's last rollout learned from
        self._snapshots: Mapping[int, Snapshot] = {}
        self._round = self._rounds_left = 0  # the next to be learned from, and those to go
        self._waiting: list[_Result] = []  # in the order of arrival
        self._taken: list[_Result] = []  # those of them that the learner has been given
        self._jobs: dict[Worker[SimulationActor], _Job] = {}
        self._homes: dict[int, Worker[SimulationActor]] = {}
        self._curriculum = Curriculum(config.curriculum)
        self._warned = False

    def restore(self, state: RunState | None) -> None:
        self._states = list(state.shards) if state else [None] * self._config.rollout.shards
        self._waiting, self._taken, self._jobs, self._rounds_left = [], [], {}, 0
        self._curriculum.restore(state.curriculum if state else {})
        self._pool.tend()  # actors start while the learner imports torch

    def save(self, state: RunState) -> RunState:
        return replace(state, shards=list(self._states), curriculum=self._curriculum.state())

    def publish(self, publication: Publication) -> None:
        self._snapshots, self._round = publication.snapshots, publication.latest.version
        self._curriculum.advance(publication.step, publication.snapshots.keys())
        steps_left = self._config.budget - publication.step
        self._rounds_left = math.ceil(steps_left / self._config.rollout.round_steps)

    def supply(self) -> None:
        for actor, job in list(self._jobs.items()):
            if job.call.done:
                del self._jobs[actor]
                self._receive(actor, job)
        # What a lost actor left may have gone with its node.
        while lost := [r for r in self._waiting if r.actor.lost and r not in self._taken]:
            self._discard_from(lost[0])
        self._pool.tend(busy=self._jobs)
        if self._pool.ready:
            self._balance()
            for actor in self._pool.ready:
                if actor not in self._jobs:
                    self._dispatch(actor)

    def waiting_steps(self) -> int:
        return self._config.rollout.round_steps if self._next_round() else 0

    def take(self, step: int, oldest_version: int | None) -> RoundData:
        self._taken = self._next_round()
        outcomes = [outcome for result in self._taken for outcome in result.report.outcomes]
        means = mean_metrics(result.report.metrics for result in self._taken)
        metrics = {f"train/metrics/{name}": mean for name, mean in means.items()}
        newest = max(self._taken, key=lambda result: result.version)
        metrics |= {f"curriculum/{name}": value for name, value in newest.curriculum.items()}
        metrics |= self._metrics()
        return RoundData([result.rollout for result in self._taken], outcomes, metrics)

    def settle(self, learned: bool) -> None:
        if learned:
            for result in self._taken:
                self._curriculum.observe(result.curriculum, result.report)
                self._pass(result)
        else:
            self._waiting, self._jobs = [], {}
        self._taken = []

    def _next_round(self) -> list[_Result]:
        """Empty until it is whole."""
        firsts = {result.shard: result for result in reversed(self._waiting)}
        return [firsts[s] for s in sorted(firsts)] if len(firsts) == len(self._states) else []

    def _metrics(self) -> dict[str, float]:
        own = {}
        for actor in {result.actor for result in self._taken}:
            reports = [result.report for result in self._taken if result.actor is actor]
            rate = sum(r.steps for r in reports) / sum(r.busy_seconds for r in reports)
            own[f"speed/{_label(actor)}_steps_per_second"] = rate
            lags = [self._round - r.version for r in self._taken if r.actor is actor]
            own[f"lag/{_label(actor)}_mean"] = sum(lags) / len(lags)
        busy = sum(result.report.busy_seconds for result in self._taken)
        waited = sum(result.report.waited_seconds for result in self._taken)
        lags = [self._round - result.version for result in self._taken]
        return dict(sorted(own.items())) | {
            "wait/actors_share": waited / (waited + busy),
            "lag/mean": sum(lags) / len(lags),
            "lag/max": max(lags),
        }

    def _snapshot_for(self, ahead: int) -> Snapshot | None:
        """For a shard that has `ahead` rollouts waiting. None if it has to wait."""
        version = max(0, self._round + ahead - self._config.learner.lag)
        return self._snapshots.get(version) if ahead < self._rounds_left else None

    def _pass(self, result: _Result) -> None:
        self._states[result.shard] = result.report.state
        self._waiting.remove(result)

    def _receive(self, actor: Worker[SimulationActor], job: _Job) -> None:
        try:
            report = job.call.result()
        except WorkerLost as error:
            self._retries.add(("shard", job.shard), error)
            return
        except RunError as error:
            raise error.at(actor.name) from None
        self._retries.clear(("shard", job.shard))
        if not (report.restored or self._warned):
            self._warned = True
            log.warning(
                "The task is not deterministic: played again from its seed, an episode went "
                "another way. Shards that move start new episodes, so this run cannot be repeated."
            )
        ref = RolloutRef(job.call.bulk, report.steps, report.nbytes)
        self._waiting.append(_Result(job.shard, job.version, job.curriculum, actor, report, ref))

    def _discard_from(self, result: _Result) -> None:
        """Drop a rollout, and whatever its shard has done since."""
        index = self._waiting.index(result)
        self._waiting[index:] = [r for r in self._waiting[index:] if r.shard != result.shard]
        self._jobs = {actor: job for actor, job in self._jobs.items() if job.shard != result.shard}

    def _balance(self) -> None:
        shards: dict[Worker, list[int]] = {actor: [] for actor in self._pool.ready}
        for shard in sorted(
            range(len(self._states)), key=lambda s: self._homes.get(s) not in shards
        ):
            if self._homes.get(shard) not in shards:
                self._homes[shard] = min(shards, key=lambda actor: len(shards[actor]))
            shards[self._homes[shard]].append(shard)
        while True:
            idlest = min(shards, key=lambda actor: len(shards[actor]))
            busiest = max(shards, key=lambda actor: len(shards[actor]))
            if len(shards[busiest]) - len(shards[idlest]) < 2:
                return
            shards[idlest].append(moved := shards[busiest].pop())
            self._homes[moved] = idlest

    def _dispatch(self, actor: Worker[SimulationActor]) -> None:
        own = [shard for shard, home in self._homes.items() if home is actor]
        running = {job.shard for job in self._jobs.values()}
        made = {s: [r for r in self._waiting if r.shard == s] for s in own if s not in running}
        if not made:
            return
        shard = min(made, key=lambda s: (len(made[s]), _rollouts(self._states[s])))
        if snapshot := self._snapshot_for(len(made[shard])):
            state = made[shard][-1].report.state if made[shard] else self._states[shard]
            # A round that could not be fetched may only have been too large for its deadline.
            patience = max(map(self._retries.patience, [("shard", shard), "learning"]))
            sent = self._pool.to_send(snapshot, actor)
            settings = self._curriculum.settings(snapshot.version)
            call = actor.call_bulk(
                SimulationActor.collect, shard, state, sent, own, settings, patience=patience
            )
            values = self._curriculum.values(snapshot.version)
            self._jobs[actor] = _Job(shard, snapshot.version, values, call)


class FreeRunningShards(Shards):
    """A round is the first rollouts to arrive, from any shards, made with the newest snapshot.

    Those older than `learner.max_lag` are dropped and counted.
    """

    _dropped_steps = 0

    @cached_property
    def _dropped(self) -> Counter[str]:
        """Rollouts, by the actor that made them."""
        return Counter()

    def _next_round(self) -> list[_Result]:
        oldest, size = self._round - self._config.learner.max_lag, len(self._states)
        for result in [r for r in self._waiting if r.version < oldest]:
            self._dropped[_label(result.actor)] += 1
            self._dropped_steps += result.report.steps
            self._pass(result)
        return self._waiting[:size] if len(self._waiting) >= size else []

    def _metrics(self) -> dict[str, float]:
        labels = sorted({*self._dropped, *map(_label, self._pool.ready)})
        return super()._metrics() | {
            **{f"lag/{label}_dropped_rollouts": self._dropped[label] for label in labels},
            "lag/dropped_rollouts": self._dropped.total(),
            "lag/dropped_steps": self._dropped_steps,
        }

    def _snapshot_for(self, ahead: int) -> Snapshot | None:
        # When the learner is the slow side, more rollouts would only go stale.
        rounds = min(2, self._config.learner.max_lag + 1, self._rounds_left)
        enough = len(self._waiting) >= len(self._states) * rounds
        return None if enough else self._snapshots[self._round]


def _label(actor: Worker) -> str:
    return actor.name.replace(" ", "_")


def _rollouts(state: Arrays | None) -> int:
    return 0 if state is None else int(state["rollouts"])
