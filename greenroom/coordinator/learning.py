"""The learner and the replay service as one unit: they are saved, lost and restored together."""

import logging
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from greenroom.checkpoints.run_state import RunState
from greenroom.cluster.interface import Cluster, Finish, WorkerRole, WorkerSpec
from greenroom.config.schema import Config
from greenroom.coordinator.learners import Learners
from greenroom.planning.inputs import load_data
from greenroom.planning.plans import Plans
from learner.annotators import build_annotators
from learner.interface import LearnerInterface
from learner.plan import LearnerState, Readiness, UpdateResult
from policies.overlay_settings import OverlaySettings
from replay.queue import RolloutRef
from replay.service import ReplayService, ReplayState
from replay.table import DEMONSTRATIONS, REHEARSAL, VALIDATION, Draw, StepSource
from robots.errors import InputError
from robots.goals import Goals
from robots.spec import Feature

log = logging.getLogger(__name__)


class Learning:
    def __init__(self, config: Config, plans: Plans, cluster: Cluster, finish: Finish) -> None:
        self._config, self._plans, self._cluster, self._finish = config, plans, cluster, finish
        self._on_gpu = config.learner.device == "cuda"

    def spawn(self, state: RunState | None) -> None:
        self._learners = self._spawn_learners(state)
        build = partial(_build_replay, self._config, self._plans, state.replay if state else None)
        self._replay = self._cluster.spawn(
            "the replay service", WorkerSpec(WorkerRole.SERVICE, build)
        )

    def wait_until_ready(self, state: RunState | None) -> Readiness:
        ready = self._learners.ready()
        self._finish(self._replay.started)
        # Only a built network knows its size, and one that is too small is to reserve no GPU.
        own = self._config.learner
        may_move = own.device == "auto" and own.count == 1 and not self._on_gpu
        if may_move and ready.gains_from_gpu and self._cluster.has_free_gpu():
            self._learners.stop()
            self._on_gpu = True
            self._learners = self._spawn_learners(state)
            return self.wait_until_ready(state)
        self._annotate(ready)
        who = "learner is" if own.count == 1 else f"{own.count} learners are"
        log.info("The %s on %s.", who, ready.device)
        if self._plans.rehearsal and not ready.draws.keys() & {REHEARSAL, DEMONSTRATIONS}:
            log.warning("Nothing is rehearsed: with this policy, the learner reads no such data.")
        self._first = ready.snapshot  # the only one that comes with the frozen weights
        return ready

    def learn(self, round_index: int, refs: Sequence[RolloutRef], step: int) -> UpdateResult:
        """One round. After DataLost, the same round can be asked for again."""
        replay = self._replay
        draws, most, budget = self._pacing.draws, self._pacing.most, self._config.budget
        method: Callable[..., UpdateResult]
        arguments: tuple
        if self._config.offline:
            updates, draws = self._pacing.offline_round(step)
            data = replay.call_bulk(ReplayService.serve_offline, draws, updates, most)
            serving = self._finish(data)
            method, arguments = LearnerInterface.update_offline, (updates, budget)
        else:
            data = replay.call_bulk(ReplayService.exchange, round_index, refs, draws, most)
            serving = self._finish(data)
            self._pacing.note(serving.updates)
            method, arguments = LearnerInterface.update, (serving.updates, step / budget)
        update = self._learners.update(method, (data.bulk, *arguments), step)
        if update.priorities:
            self._finish(replay.call(ReplayService.reprioritise, update.priorities))
        snapshot = update.snapshot.with_frozen(self._first)
        return replace(update, snapshot=snapshot, metrics=update.metrics | serving.metrics)

    def state(self) -> tuple[LearnerState, ReplayState]:
        learner = self._learners.state()
        replay = self._replay.call(ReplayService.state)
        state = self._finish(learner)
        return replace(state, snapshot=state.snapshot.with_frozen(self._first)), self._finish(
            replay
        )

    def stop(self) -> None:
        self._learners.stop()
        self._replay.stop()

    def _annotate(self, ready: Readiness) -> None:
        """Tell the replay service what the policy, now that it is built, makes of the steps."""
        config, plans = self._config, self._plans
        overlay = OverlaySettings.of(ready.snapshot)
        held = overlay.head_spec(plans.spec) if overlay else plans.spec
        self._pacing = Pacing(config, replace(plans, spec=held), ready.draws)
        if overlay and config.replay.hindsight:
            raise InputError("replay.hindsight cannot change the goal of a frozen policy.")
        if overlay or config.reward_from:
            whole = ready.snapshot if overlay else None
            tasks = plans.data.tasks if plans.data else config.tasks.trained
            build = partial(build_annotators, config.reward_from, whole, tasks)
            self._finish(self._replay.call(ReplayService.annotate, build, self._pacing.draws))

    def _spawn_learners(self, state: RunState | None) -> Learners:
        plan = replace(self._plans.learner, gpu_reserved=self._on_gpu)
        saved = state.learner if state else None
        return Learners(self._config, plan, saved, self._cluster, self._finish)


class Pacing:
    """How many updates a round has: few enough for `replay.round_bytes`, and ending where an
    evaluation, a checkpoint or a validation is due."""

    def __init__(self, config: Config, plans: Plans, draws: Mapping[str, Draw]) -> None:
        self._config = config
        features = plans.spec.observations
        sampled = plans.data.features if plans.data and config.offline else features
        observation = sum(_bytes(features[key]) for key in sampled)
        room, needed = config.replay.round_bytes, 0
        self.draws = dict(draws)
        for name, draw in draws.items():
            step = observation * draw.history * (1 + draw.transitions)
            step += _bytes(plans.spec.action) * draw.horizon + 4 * draw.memory_size
            if draw.every:
                self.draws[name] = replace(draw, size=min(draw.size, max(1, room // step)))
            else:
                needed += draw.size * step
        self.most = min(config.replay.updates_per_round, max(1, room // max(1, needed)))
        self._should_warn = self.most < config.replay.updates_per_round

    def note(self, updates: int) -> None:
        """Of an online round. Most never come near the limit, and so need no warning."""
        if self._should_warn and updates >= self.most:
            self._should_warn = False
            log.warning(
                "A round has at most %d updates: no more batches fit in replay.round_bytes=%d.",
                self.most,
                self._config.replay.round_bytes,
            )

    def offline_round(self, done: int) -> tuple[range, dict[str, Draw]]:
        """The updates of the round that follows `done` of them, and what it draws."""
        config = self._config
        periods = [self.most, config.eval.every, config.eval.video_every, config.checkpoint.every]
        periods += [draw.every for draw in self.draws.values()]
        end = min(config.budget, *((done // period + 1) * period for period in periods if period))
        due = {
            name: draw
            for name, draw in self.draws.items()
            if not draw.every or end % draw.every == 0 or end == config.budget
        }
        return range(done, end), due


def _bytes(feature: Feature) -> int:
    return math.prod(feature.shape) * np.dtype(feature.dtype).itemsize


def _build_replay(config: Config, plans: Plans, state: ReplayState | None) -> ReplayService:
    """Runs in the replay service's process, so the datasets are loaded there."""
    sources: dict[str, StepSource] = {}
    tasks = config.tasks
    if plans.data:
        data = load_data(config, plans.spec if config.robot else None)
        for now, checked in zip(data.summary.sources, plans.data.sources, strict=True):
            if now.fingerprint != checked.fingerprint:
                raise InputError(f"{now.path} has changed while the run was using it.")
        sources[DEMONSTRATIONS] = data.train
        if data.validation:
            sources[VALIDATION] = data.validation
    if plans.rehearsal:
        sources[REHEARSAL] = plans.rehearsal.load().train
    weights, share = tasks.weights or [1.0] * len(tasks.trained), plans.learner.rehearsal_share
    goals = plans.goals.build(Goals) if plans.goals else None
    return ReplayService(config.replay, config.seed, sources, state, weights, share, goals)
