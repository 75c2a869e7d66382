"""Keeps the shards running on whichever actors there are, and hands over their rollouts."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from actors.simulation import ShardReport
from greenroom.cluster.interface import Call, Worker, WorkerLost
from greenroom.cluster.pool import Pool
from greenroom.cluster.retries import Strikes
from policies.snapshot import Snapshot
from replay.queue import RolloutRef
from robots.errors import RunError
from robots.spec import Arrays

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Piece:
    """One rollout of one shard."""

    shard: int
    version: int
    actor: Worker
    report: ShardReport
    ref: RolloutRef


@dataclass(frozen=True)
class _Job:
    shard: int
    version: int
    call: Call


class Collector:
    """Round k is every shard's k-th rollout, made with snapshot k - lag.

    A shard stays with its actor where it can, because moving one may mean playing its episodes
    again.
    """

    def __init__(
        self,
        pool: Pool,
        strikes: Strikes,
        states: Sequence[Arrays | None],
        first_round: int,
        lag: int,
    ) -> None:
        self.states = list(states)  # of each shard, after the last rollout that was learned from
        self._pool, self._strikes, self._lag = pool, strikes, lag
        self._round = first_round  # the next to be learned from
        self._waiting: list[Piece] = []  # in the order of arrival
        self._taken: list[Piece] = []  # those of them that the learner has been given
        self._jobs: dict[Worker, _Job] = {}
        self._homes: dict[int, Worker] = {}
        self._warned = False

    def poll(self, snapshots: Mapping[int, Snapshot], rounds_left: int) -> None:
        """Take in what has finished, and give every idle actor work."""
        for actor, job in list(self._jobs.items()):
            if job.call.done:
                del self._jobs[actor]
                self._receive(actor, job)
        # What a lost actor left may have gone with its node.
        while lost := [p for p in self._waiting if p.actor.lost and p not in self._taken]:
            self._discard_from(lost[0])
        self._pool.tend(busy=self._jobs)
        if self._pool.ready:
            self._balance()
            for actor in self._pool.ready:
                if actor not in self._jobs:
                    self._dispatch(actor, snapshots, rounds_left)

    def take(self) -> list[Piece]:
        """The next round if it is whole, else nothing. Follow it with `commit` or `redo`."""
        firsts = {piece.shard: piece for piece in reversed(self._waiting)}
        if len(firsts) == len(self.states):
            self._taken = [firsts[shard] for shard in sorted(firsts)]
        return self._taken

    def commit(self) -> None:
        for piece in self._taken:
            self._pass(piece)
        self._taken = []
        self._round += 1

    def redo(self) -> None:
        """Forget all that has not been learned from, because some of it is out of reach."""
        self._waiting, self._taken, self._jobs = [], [], {}

    def metrics(self) -> dict[str, float]:
        """Of the round that was taken."""
        figures = {}
        for actor in {piece.actor for piece in self._taken}:
            reports = [piece.report for piece in self._taken if piece.actor is actor]
            rate = sum(r.steps for r in reports) / sum(r.busy_seconds for r in reports)
            figures[f"speed/{actor.name.replace(' ', '_')}_steps_per_second"] = rate
        busy = sum(piece.report.busy_seconds for piece in self._taken)
        waited = sum(piece.report.waited_seconds for piece in self._taken)
        lags = [self._round - piece.version for piece in self._taken]
        return dict(sorted(figures.items())) | {
            "wait/actors_share": waited / (waited + busy),
            "lag/mean": sum(lags) / len(lags),
            "lag/max": max(lags),
        }

    def _snapshot_for(
        self, ahead: int, snapshots: Mapping[int, Snapshot], rounds_left: int
    ) -> Snapshot | None:
        """For a shard that has `ahead` rollouts waiting. None if it has to wait."""
        return (
            snapshots.get(max(0, self._round + ahead - self._lag)) if ahead < rounds_left else None
        )

    def _pass(self, piece: Piece) -> None:
        self.states[piece.shard] = piece.report.state
        self._waiting.remove(piece)

    def _receive(self, actor: Worker, job: _Job) -> None:
        try:
            report: ShardReport = job.call.result()
        except WorkerLost as error:
            self._strikes.add(("shard", job.shard), error)
            return
        except RunError as error:
            raise error.at(actor.name) from None
        self._strikes.clear(("shard", job.shard))
        if not (report.restored or self._warned):
            self._warned = True
            log.warning(
                "The task is not deterministic: played again from its seed, an episode went "
                "another way. Shards that move start new episodes, so this run cannot be repeated."
            )
        ref = RolloutRef(job.call.bulk, report.steps, report.nbytes)
        self._waiting.append(Piece(job.shard, job.version, actor, report, ref))

    def _discard_from(self, piece: Piece) -> None:
        """Drop a rollout, and whatever its shard has done since."""
        index = self._waiting.index(piece)
        self._waiting[index:] = [p for p in self._waiting[index:] if p.shard != piece.shard]
        self._jobs = {actor: job for actor, job in self._jobs.items() if job.shard != piece.shard}

    def _balance(self) -> None:
        shards: dict[Worker, list[int]] = {actor: [] for actor in self._pool.ready}
        for shard in sorted(
            range(len(self.states)), key=lambda s: self._homes.get(s) not in shards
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

    def _dispatch(self, actor: Worker, snapshots: Mapping[int, Snapshot], rounds_left: int) -> None:
        own = [shard for shard, home in self._homes.items() if home is actor]
        running = {job.shard for job in self._jobs.values()}
        made = {s: [p for p in self._waiting if p.shard == s] for s in own if s not in running}
        if not made:
            return
        shard = min(made, key=lambda s: (len(made[s]), _rollouts(self.states[s])))
        if snapshot := self._snapshot_for(len(made[shard]), snapshots, rounds_left):
            state = made[shard][-1].report.state if made[shard] else self.states[shard]
            # A round that could not be fetched may only have been too large for its deadline.
            patience = max(map(self._strikes.patience, [("shard", shard), "learning"]))
            call = actor.call("collect", shard, state, snapshot, own, bulk=True, patience=patience)
            self._jobs[actor] = _Job(shard, snapshot.version, call)


class FreeRunningCollector(Collector):
    """A round is the first rollouts to arrive, from any shards, made with the newest snapshot.

    `lag` is a bound here: older rollouts are dropped and counted.
    """

    _dropped_rollouts = 0
    _dropped_steps = 0

    def take(self) -> list[Piece]:
        for piece in [p for p in self._waiting if self._round - p.version > self._lag]:
            self._dropped_rollouts += 1
            self._dropped_steps += piece.report.steps
            self._pass(piece)
        if len(self._waiting) >= len(self.states):
            self._taken = self._waiting[: len(self.states)]
        return self._taken

    def metrics(self) -> dict[str, float]:
        return super().metrics() | {
            "lag/dropped_rollouts": self._dropped_rollouts,
            "lag/dropped_steps": self._dropped_steps,
        }

    def _snapshot_for(
        self, ahead: int, snapshots: Mapping[int, Snapshot], rounds_left: int
    ) -> Snapshot | None:
        # When the learner is the slow side, more rollouts would only go stale.
        enough = len(self._waiting) >= len(self.states) * min(2, self._lag + 1, rounds_left)
        return None if enough else snapshots[max(snapshots)]


def _rollouts(state: Arrays | None) -> int:
    return 0 if state is None else int(state["rollouts"])
