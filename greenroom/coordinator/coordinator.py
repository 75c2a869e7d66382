"""The loop of a run: gather a round, learn from it, publish the snapshot, evaluate, save."""

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from actors.simulation import SimulationActor
from evaluators.evaluator import Evaluator
from evaluators.score import Score
from greenroom.checkpoints.run_state import RunState
from greenroom.checkpoints.store import CheckpointStore
from greenroom.cluster.interface import Call, Cluster, DataLost, Role, Spawn, WorkerLost
from greenroom.cluster.interruption import Interruption
from greenroom.cluster.pool import Pool
from greenroom.cluster.retries import Strikes
from greenroom.config.schema import Config
from greenroom.coordinator.evaluation import Evaluation
from greenroom.coordinator.learning import Learning
from greenroom.coordinator.scoreboard import Scoreboard, crossed
from greenroom.coordinator.shards import Collector, FreeRunningCollector
from greenroom.planning.plans import Plans
from greenroom.tracking.tracker import Tracker
from policies.snapshot import Snapshot
from replay.queue import RolloutRef
from replay.rollout import Outcome

if TYPE_CHECKING:
    from greenroom.coordinator.link import LinkFeed

log = logging.getLogger(__name__)

_NOISY_FIGURES = ("_std", "_ci_low", "_ci_high")  # of a round's few training episodes
_MOST_CHARTED_TASKS = 32  # with more, only episodes.jsonl tells the training tasks apart


@dataclass
class _Harvest:
    refs: list[RolloutRef] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)


class Coordinator:
    """One thread. Whenever it waits, it keeps the actors and evaluators supplied."""

    def __init__(
        self,
        config: Config,
        plans: Plans,
        cluster: Cluster,
        tracker: Tracker,
        store: CheckpointStore,
        interruption: Interruption,
    ) -> None:
        self.step = 0
        self.snapshots: dict[int, Snapshot] = {}  # by version: the newest, and those within the lag
        self.steps_per_second: float | None = None
        self.scoreboard: Scoreboard | None = None
        self.robot_eval: dict[str, Any] | None = None
        self._config, self._plans, self._cluster = config, plans, cluster
        self._tracker, self._store, self._interruption = tracker, store, interruption
        self._strikes = Strikes(config.faults.retries)
        # A call that ends on Ray cuts a wait short. Nothing does inline, or for the link's steps.
        woken = config.cluster.kind != "inline" and config.link.port is None
        self._poll_seconds = 0.1 if woken else 0.02
        self._collector: Collector | None = None
        self._link: LinkFeed | None = None
        self._began: tuple[float, int] | None = None  # the time and step of the first round
        self._furthest = self._saved_step = -1
        self._actors = self._evaluators = None
        if plans.shards:
            spawn = Spawn(Role.ACTOR, SimulationActor, (plans.shards,))
            self._actors = self._pool(spawn, config.actors.count, config.rollout.shards)
        if plans.evaluation:
            spawn = Spawn(Role.EVALUATOR, Evaluator, (plans.evaluation,))
            self._evaluators = self._pool(spawn, config.eval.actors, len(plans.evaluation.blocks()))

    @property
    def snapshot(self) -> Snapshot:
        return self.snapshots[max(self.snapshots)]

    def run(self, state: RunState | None) -> None:
        """Train to the end. Raises KeyboardInterrupt, having saved, if asked to stop."""
        finished = False
        try:
            while not finished:
                self._learning = Learning(
                    self._config, self._plans, self._cluster, self._finish, state
                )
                try:
                    self._begin(state)
                    self._train()
                    finished = True
                except WorkerLost as error:
                    state = self._recover(error)
        finally:
            if self._link:
                self._link.close(finished)

    def _begin(self, state: RunState | None) -> None:
        config, plans = self._config, self._plans
        self._collector = self.scoreboard = None
        self.step = state.step if state else 0
        self._tracker.rewind(state.logs if state else None)
        if self._actors:
            self._actors.tend()  # they start while the learner imports torch
        snapshot = self._learning.start()
        self.snapshots = {s.version: s for s in (*(state.lagging if state else ()), snapshot)}
        if self._actors:
            free = config.rollout.free_running
            shards = state.shards if state else [None] * config.rollout.shards
            lag = config.learner.max_lag if free else config.learner.lag
            kind = FreeRunningCollector if free else Collector
            self._collector = kind(self._actors, self._strikes, shards, snapshot.version, lag)
        if self._evaluators and plans.evaluation:
            skips = config.eval.target is None
            evaluation = Evaluation(
                self._evaluators, self._strikes, plans.evaluation.blocks(), skips
            )
            candidates = state.candidates if state else ()
            self.scoreboard = Scoreboard(config, evaluation, self._tracker, self._store, candidates)
            if config.init_from and not state:  # what the run has to beat
                self.scoreboard.offer(0, snapshot)
        if config.link.port is not None and not self._link:
            from greenroom.coordinator.link import LinkFeed  # most runs are spared its imports

            run = self._tracker, self._store.origin
            self._link = LinkFeed(config, plans.spec, self._cluster, self._finish, snapshot, *run)
        if self._link:
            self._link.robots.rewind(self.step)
        self._publish()
        self._saved_step = self.step if state else -1
        self._began = self._began or (time.monotonic(), self.step)

    def _train(self) -> None:
        config, board = self._config, self.scoreboard
        if config.init_from:  # so that a resume never depends on the parent run
            self._save()
        while self.step < config.budget and (harvest := self._gather()):
            self._learn(harvest)
            due = crossed(max(self._saved_step, 0), self.step, config.checkpoint.every)
            if not self._store.busy and due:
                self._save()
        if not (board and board.reached_target):
            if board:
                board.offer(self.step, self.snapshot, config.eval.video)
            self._save()
        if board:
            while not board.idle:
                self._idle()
            board.save_best()
        if self._link:
            early = board.latest if board and board.reached_target else None
            final = early.candidate.snapshot if early else self.snapshot
            self.robot_eval = self._link.score_on_robots(final, self._idle)
        self._store.finish()

    def _gather(self) -> _Harvest | None:
        """Wait for the next round. None if the evaluation target is reached first."""
        board, pieces = self.scoreboard, []
        while True:
            self._poll()
            self._stop_if_asked()
            if board and board.reached_target:
                return None
            if not (board and board.full):
                if self._config.offline:
                    break
                if self._collector and (pieces := self._collector.take()):
                    break
                if not self._collector and self._link and self._link.has_a_round():
                    break
            self._cluster.wait(self._poll_seconds)
        harvest = _Harvest()
        if self._collector:
            harvest.refs += [piece.ref for piece in pieces]
            harvest.outcomes += [outcome for piece in pieces for outcome in piece.report.outcomes]
            harvest.metrics |= self._collector.metrics()
        if self._link:
            delivery = self._link.take()
            harvest.refs += map(RolloutRef.of, delivery.rollouts)
            harvest.outcomes += delivery.outcomes
            harvest.metrics |= delivery.metrics
        return harvest

    def _learn(self, harvest: _Harvest) -> None:
        config, before = self._config, self.step
        if not (harvest.refs or config.offline):  # all that came over the link was too old
            return
        try:
            update = self._learning.learn(self.snapshot.version, harvest.refs, before)
        except DataLost as error:
            log.warning("The round is collected again: %s.", error)
            self._strikes.add("learning", error)
            if self._collector:
                self._collector.redo()
            return
        snapshot = update.snapshot
        self.step += update.updates if config.offline else sum(p.steps for p in harvest.refs)
        self.snapshots[snapshot.version] = snapshot
        self.snapshots.pop(snapshot.version - config.learner.lag - 1, None)
        if self._collector:
            self._collector.commit()
        if self.step > self._furthest:
            self._furthest = self.step
            self._strikes.clear("learning")
        self._log(harvest.outcomes, update.metrics | harvest.metrics)
        if self.scoreboard:
            self.scoreboard.advance(before, self.step, snapshot)
        self._publish()

    def _log(self, outcomes: Sequence[Outcome], metrics: dict[str, float]) -> None:
        assert self._began
        self.steps_per_second = (self.step - self._began[1]) / (time.monotonic() - self._began[0])
        figures = Score(outcomes).metrics("train") if outcomes else {}
        figures = {name: v for name, v in figures.items() if not name.endswith(_NOISY_FIGURES)}
        if len(self._config.tasks.train) > _MOST_CHARTED_TASKS:
            figures = {name: v for name, v in figures.items() if "/tasks/" not in name}
        speed = {"speed/steps_per_second": self.steps_per_second}
        self._tracker.log_episodes(self.step, outcomes)
        self._tracker.log(self.step, figures | metrics | speed)

    def _publish(self) -> None:
        if self._link:
            best = self.scoreboard.best if self.scoreboard else None
            self._link.publish(self.snapshot, best.snapshot if best else None, self.step)

    def _save(self) -> None:
        """Copy the state here, between two rounds. Writing it is left to another thread."""
        if self.step == self._saved_step:
            return
        # Taken before the wait, in which the final score could come: a resume must score it again.
        candidates = self.scoreboard.candidates if self.scoreboard else ()
        logs = self._tracker.position()
        learner, replay = self._learning.state()
        state = RunState(
            self.step,
            learner,
            lagging=[s for s in self.snapshots.values() if s is not self.snapshot],
            shards=list(self._collector.states) if self._collector else (),
            replay=replay,
            candidates=candidates,
            logs=logs,
        )
        self._store.save(state, self._tracker.sync)
        self._saved_step = self.step

    def _recover(self, error: WorkerLost) -> RunState | None:
        if self._interruption.requested:  # the signal went to Ray's processes too
            raise KeyboardInterrupt
        self._strikes.add("learning", error)
        self._learning.stop()
        state = self._store.load()
        log.warning("%s. Going back to step %d.", error, state.step if state else 0)
        return state

    def _stop_if_asked(self) -> None:
        if self._interruption.requested:
            self._save()
            self._store.finish()
            raise KeyboardInterrupt

    def _finish(self, call: Call) -> Any:
        """A call's result, once it has one."""
        while not call.done:
            if self._interruption.overdue:
                raise KeyboardInterrupt
            self._pump()
        return call.result()

    def _idle(self) -> None:
        self._stop_if_asked()
        self._pump()

    def _pump(self) -> None:
        self._cluster.wait(self._poll_seconds)
        self._poll()

    def _poll(self) -> None:
        if self._collector and not self._interruption.requested:
            left = (self._config.budget - self.step) / self._config.rollout.round_steps
            self._collector.poll(self.snapshots, math.ceil(left))
        if self.scoreboard and not self._interruption.requested:
            self.scoreboard.poll()

    def _pool(self, spawn: Spawn, count: int | None, most: int) -> Pool:
        return Pool(self._cluster, spawn, count, most, self._config.faults.retries)
