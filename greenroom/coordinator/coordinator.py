"""The loop of a run: gather a round, learn from it, publish the snapshot, evaluate, save."""

import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from evaluators.score import Score
from greenroom.checkpoints.run_state import Candidate, RunState
from greenroom.checkpoints.store import CheckpointStore
from greenroom.cluster.interface import Call, Cluster, DataLost, WorkerLost
from greenroom.cluster.interruption import Interruption
from greenroom.cluster.pool import RetryCounter
from greenroom.config.schema import Config
from greenroom.coordinator.callbacks import CallbackList
from greenroom.coordinator.evaluation import Evaluation, crossed
from greenroom.coordinator.learning import Learning
from greenroom.coordinator.shards import FreeRunningShards, Shards
from greenroom.coordinator.source import ExperienceSource, Publication, RoundData
from greenroom.planning.plans import Plans
from greenroom.tracking.tracker import Tracker
from policies.snapshot import Snapshot

log = logging.getLogger(__name__)

_NOISY_METRICS = ("_std", "_ci_low", "_ci_high")  # of a round's few training episodes
_MOST_CHARTED_TASKS = 32  # with more, only episodes.jsonl tells the training tasks apart


@dataclass(frozen=True)
class TrainingResult:
    step: int
    snapshot: Snapshot  # the final policy
    summary: dict[str, Any]  # entries for `summary.json`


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
        self.steps_per_second: float | None = None
        self._config, self._plans, self._cluster = config, plans, cluster
        self._tracker, self._store, self._interruption = tracker, store, interruption
        self._retries = RetryCounter(config.faults.retries)
        self._learning = Learning(config, plans, cluster, self._finish)
        self._sources = list(self._open_sources())
        self._callbacks = callbacks = CallbackList(config, store.origin, tracker)
        self._evaluation = Evaluation(config, plans.evaluation, cluster, tracker, store, callbacks)
        self._snapshots: dict[int, Snapshot] = {}  # by version: the newest, and those in the lag
        # A call that ends on Ray cuts a wait short. Nothing does inline, or for the link's steps.
        woken = config.cluster.kind != "inline" and config.link.port is None
        self._poll_seconds = 0.1 if woken else 0.02
        self._began: tuple[float, int] | None = None  # the time and step of the first round
        self._furthest = self._saved_step = -1

    @property
    def snapshot(self) -> Snapshot:
        return self._snapshots[max(self._snapshots)]

    def run(self, state: RunState | None) -> TrainingResult:
        """Train to the end. Raises KeyboardInterrupt, having saved, if asked to stop."""
        result = None
        try:
            while not result:
                try:
                    self._begin(state)
                    self._train()
                    result = self._conclude()
                except WorkerLost as error:
                    state = self._recover(error)
        finally:
            for source in self._sources:
                source.close(finished=result is not None)
        return result

    def _open_sources(self) -> Iterator[ExperienceSource]:
        config, plans = self._config, self._plans
        if plans.shards:
            kind = FreeRunningShards if config.rollout.free_running else Shards
            yield kind(config, plans.shards, self._cluster, self._retries)
        if config.link.port is not None:  # most runs are spared these imports
            from greenroom.coordinator.link import LinkClients
            from greenroom.coordinator.robots import AttachedRobots

            link = LinkClients(config, plans.spec, self._store, self._cluster, self._finish)
            yield from (link, AttachedRobots(config, plans.spec, self._tracker, link))

    def _begin(self, state: RunState | None) -> None:
        self._learning.spawn(state)
        self.step, self._saved_step = (state.step, state.step) if state else (0, -1)
        self._tracker.rewind(state.logs if state else None)
        for source in self._sources:
            source.restore(state)
        self._callbacks.restore(state.callbacks if state else None)
        self._evaluation.restore(state.candidates if state else ())
        ready = self._learning.wait_until_ready(state)
        snapshot = ready.snapshot
        self._store.origin = replace(self._store.origin, device=ready.device)
        self._snapshots = {s.version: s for s in (*(state.lagging if state else ()), snapshot)}
        if self._config.init_from and not state:  # what the run has to beat
            self._evaluation.offer(0, snapshot)
        self._publish()
        self._began = self._began or (time.monotonic(), self.step)
        if state:  # which holds the callbacks as they were before they heard of it
            self._announce_checkpoint()
        elif self._config.init_from:  # so that a resume never depends on the parent run
            self._save()

    def _train(self) -> None:
        config, callbacks = self._config, self._callbacks
        while self.step < config.budget and not callbacks.stopped_by and self._wait_for_round():
            self._learn(self._take())
            due = crossed(max(self._saved_step, 0), self.step, config.checkpoint.every)
            if not self._store.busy and due:
                self._save()

    def _wait_for_round(self) -> bool:
        """False if evaluation ends the run first."""
        awaited = [source for source in self._sources if source.lockstep] or self._sources
        steps = 0 if self._config.offline else self._config.rollout.round_steps
        while True:
            self._supply()
            self._stop_if_interrupted()
            if self._evaluation.ended_run:
                return False
            if not self._evaluation.full and sum(s.waiting_steps() for s in awaited) >= steps:
                return True
            self._cluster.wait(self._poll_seconds)

    def _take(self) -> RoundData:
        on_policy = all(table.sampler == "queue" for table in self._config.replay.tables.values())
        oldest = self.snapshot.version - self._config.learner.max_lag if on_policy else None
        shares = [source.take(self.step, oldest) for source in self._sources]
        return RoundData(
            [rollout for share in shares for rollout in share.rollouts],
            [outcome for share in shares for outcome in share.outcomes],
            {name: value for share in shares for name, value in share.metrics.items()},
        )

    def _learn(self, data: RoundData) -> None:
        config, before = self._config, self.step
        if not (data.rollouts or config.offline):  # all that came was too old
            return
        try:
            update = self._learning.learn(self.snapshot.version, data.rollouts, before)
        except DataLost as error:
            log.warning("The round is collected again: %s.", error)
            self._retries.add("learning", error)
            for source in self._sources:
                source.settle(learned=False)
            return
        for source in self._sources:
            source.settle(learned=True)
        self.step += update.updates if config.offline else sum(r.steps for r in data.rollouts)
        self._snapshots[update.snapshot.version] = update.snapshot
        self._snapshots.pop(update.snapshot.version - config.learner.lag - 1, None)
        if self.step > self._furthest:
            self._furthest = self.step
            self._retries.clear("learning")
        self._callbacks.on_round(self.step, update.snapshot, self._log(data, update.metrics))
        if not self._callbacks.stopped_by:  # else it is scored as the final policy
            self._evaluation.advance(before, self.step, update.snapshot)
        self._publish()

    def _log(self, data: RoundData, learners: dict[str, float]) -> dict[str, float]:
        assert self._began
        self.steps_per_second = (self.step - self._began[1]) / (time.monotonic() - self._began[0])
        metrics = Score(data.outcomes).metrics("train") if data.outcomes else {}
        metrics = {name: v for name, v in metrics.items() if not name.endswith(_NOISY_METRICS)}
        if len(self._config.tasks.train) > _MOST_CHARTED_TASKS:
            metrics = {name: v for name, v in metrics.items() if "/tasks/" not in name}
        metrics |= {**learners, **data.metrics, "speed/steps_per_second": self.steps_per_second}
        self._tracker.log_episodes(self.step, data.outcomes)
        metrics |= self._tracker.recent.means() if data.outcomes else {}
        self._tracker.log(self.step, metrics)
        return metrics

    def _publish(self) -> None:
        best = self._evaluation.best
        publication = Publication(self.step, dict(self._snapshots), best.snapshot if best else None)
        for source in self._sources:
            source.publish(publication)

    def _conclude(self) -> TrainingResult:
        evaluation = self._evaluation
        if not evaluation.ended_run:
            evaluation.offer(self.step, self.snapshot, self._config.eval.video)
            self._save()
        while not evaluation.idle:
            self._idle()
        evaluation.save_best()
        final = Candidate(self.step, self.snapshot)
        if evaluation.ended_run and evaluation.latest:  # training went on while it was scored
            final = evaluation.latest.candidate
        summary = evaluation.summary()
        if (stop := self._callbacks.stopped_by) and stop["step"] == final.step:
            summary["stopped_by"] = stop
        for source in self._sources:
            summary |= source.conclude(final.snapshot, self._idle)
        if evaluation.ended_run:
            self._store.end_at(final)
            self._tracker.discard_after(final.step)
        self._store.finish()
        return TrainingResult(final.step, final.snapshot, summary)

    def _save(self) -> None:
        """Copy the state here, between two rounds. Writing it is left to another thread."""
        if self.step == self._saved_step or self._evaluation.ended_run:
            return
        # Taken before the wait, in which the final score could come: a resume must score it again.
        candidates, logs = self._evaluation.candidates, self._tracker.position()
        callbacks = self._callbacks.state()
        learner, replay = self._learning.state()
        lagging = [s for s in self._snapshots.values() if s is not self.snapshot]
        state = RunState(self.step, learner, lagging, (), replay, candidates, logs, callbacks)
        for source in self._sources:
            state = source.save(state)
        self._store.save(state, self._tracker.sync)
        self._saved_step = self.step
        self._announce_checkpoint()

    def _announce_checkpoint(self) -> None:
        if self._callbacks.listens("on_checkpoint"):
            self._store.finish()
            path = self._store.checkpoints.path_of(self.step)
            self._callbacks.on_checkpoint(self.step, self.snapshot, path)

    def _recover(self, error: WorkerLost) -> RunState | None:
        """The learner or the replay service is lost, so both go back to the last checkpoint."""
        if self._interruption.requested:  # the signal went to Ray's processes too
            raise KeyboardInterrupt
        self._retries.add("learning", error)
        self._learning.stop()
        state = self._store.load()
        log.warning("%s. Going back to step %d.", error, state.step if state else 0)
        return state

    def _stop_if_interrupted(self) -> None:
        if self._interruption.requested:
            self._save()
            self._store.finish()
            raise KeyboardInterrupt

    def _finish[R](self, call: Call[R]) -> R:
        """A call's result, once it has one."""
        while not call.done:
            if self._interruption.overdue:
                raise KeyboardInterrupt
            self._cluster.wait(self._poll_seconds)
            self._supply()
        return call.result()

    def _idle(self) -> None:
        self._stop_if_interrupted()
        self._cluster.wait(self._poll_seconds)
        self._supply()

    def _supply(self) -> None:
        if not self._interruption.requested:
            for source in self._sources:
                source.supply()
            self._evaluation.poll()
