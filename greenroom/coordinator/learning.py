"""The learner and the replay service as one unit: they are saved, lost and restored together."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from greenroom.checkpoints.run_state import RunState
from greenroom.cluster.interface import Call, Cluster, Role, Spawn
from greenroom.config.schema import Config
from greenroom.coordinator.pacing import Pacing
from greenroom.planning.plans import Plans
from greenroom.planning.replay_builder import build_replay
from learner.plan import LearnerState, Readiness, UpdateResult, build_learner
from policies.snapshot import Snapshot
from replay.queue import RolloutRef
from replay.service import ReplayState, Serving
from replay.table import DEMONSTRATIONS, REHEARSAL
from robots.errors import RunError

log = logging.getLogger(__name__)


class Learning:
    def __init__(
        self,
        config: Config,
        plans: Plans,
        cluster: Cluster,
        finish: Callable[[Call], Any],
        state: RunState | None,
    ) -> None:
        """`finish` waits for a call's result while the rest of the run goes on."""
        self._config, self._plans, self._finish = config, plans, finish
        learner = (plans.learner, state.learner if state else None)
        self._learner = cluster.spawn("the learner", Spawn(Role.LEARNER, build_learner, learner))
        replay = (config, plans, state.replay if state else None)
        self._replay = cluster.spawn(
            "the replay service", Spawn(Role.SERVICE, build_replay, replay)
        )

    def start(self) -> Snapshot:
        self._finish(self._learner.started)
        self._finish(self._replay.started)
        ready: Readiness = self._finish(self._learner.call("ready"))
        self._pacing = Pacing(self._config, self._plans, ready.draws)
        log.info("The learner is on %s.", ready.device)
        if self._plans.rehearsal and not ready.draws.keys() & {REHEARSAL, DEMONSTRATIONS}:
            log.warning("Nothing is rehearsed: with this policy, the learner reads no such data.")
        return ready.snapshot

    def learn(self, round_index: int, refs: Sequence[RolloutRef], step: int) -> UpdateResult:
        """One round. After DataLost, the same round can be asked for again."""
        pacing, budget = self._pacing, self._config.budget
        if self._config.offline:
            updates, draws = pacing.offline_round(step)
            data = self._replay.call("serve_offline", draws, updates, pacing.most, bulk=True)
            serving: Serving = self._finish(data)
            call = self._learner.call("update_offline", data.bulk, updates, budget)
        else:
            asked = (round_index, refs, pacing.draws, pacing.most)
            serving = self._finish(data := self._replay.call("exchange", *asked, bulk=True))
            call = self._learner.call("update", data.bulk, serving.updates, step / budget)
        try:
            update: UpdateResult = self._finish(call)
        except RunError as error:
            if not call.done:  # an actor's, met while waiting
                raise
            raise error.at(f"the learner, after step {step}") from None
        if update.priorities:
            self._finish(self._replay.call("reprioritise", update.priorities))
        return replace(update, metrics=update.metrics | serving.metrics)

    def state(self) -> tuple[LearnerState, ReplayState]:
        calls = self._learner.call("state"), self._replay.call("state")
        return self._finish(calls[0]), self._finish(calls[1])

    def stop(self) -> None:
        self._learner.stop()
        self._replay.stop()
