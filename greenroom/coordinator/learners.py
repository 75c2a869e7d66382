"""The run's `learner.count` learners, called as one."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any

from greenroom.cluster.interface import (
    Call,
    Cluster,
    Finish,
    Worker,
    WorkerLost,
    WorkerRole,
    WorkerSpec,
)
from greenroom.config.schema import Config
from learner.interface import LearnerInterface, build_learner
from learner.plan import LearnerPlan, LearnerState, Readiness, TeamBroken, TeamPlan, UpdateResult
from robots.errors import RunError

type Learner = Worker[LearnerInterface]

_JOIN_POLL_SECONDS = 0.02


class Learners:
    """All hold the same state between rounds, so the first speaks for the rest."""

    def __init__(
        self,
        config: Config,
        plan: LearnerPlan,
        state: LearnerState | None,
        cluster: Cluster,
        finish: Finish,
    ) -> None:
        self._finish, self._start_seconds = finish, config.faults.start_seconds
        count, device = config.learner.count, "cuda" if plan.gpu_reserved else "cpu"
        spec = WorkerSpec(WorkerRole.LEARNER, partial(build_learner, plan, state), device)
        self._workers: list[Learner] = []
        for rank, node in enumerate(cluster.places(spec, count, count)):
            name = "the learner"
            if count > 1:
                name, team = f"learner {rank}", TeamPlan(rank, count, config.faults.update_seconds)
                spec = replace(spec, build=partial(build_learner, replace(plan, team=team), state))
            self._workers.append(cluster.spawn(name, spec, node))

    def ready(self) -> Readiness:
        self._all(lambda learner: learner.started)
        if len(self._workers) > 1:
            self._join()
        return self._finish(self._workers[0].call(LearnerInterface.ready))

    def update(
        self, method: Callable[..., UpdateResult], arguments: tuple, step: int
    ) -> UpdateResult:
        call = _Together([learner.call(method, *arguments) for learner in self._workers])
        try:
            results = self._finish(call)
        except RunError as error:
            if not call.done:  # an actor's, met while waiting
                raise
            raise error.at(f"the learner, after step {step}") from None
        metrics = {
            name: fmean(result.metrics[name] for result in results if name in result.metrics)
            for name in results[0].metrics
        }
        return replace(results[0], metrics=metrics)

    def state(self) -> Call[LearnerState]:
        return self._workers[0].call(LearnerInterface.state, False)

    def stop(self) -> None:
        for learner in self._workers:
            learner.stop()

    def _join(self) -> None:
        """Carry their addresses to and fro until they are connected."""
        heard: dict[str, bytes] = {}
        deadline = time.monotonic() + self._start_seconds
        while time.monotonic() < deadline:
            answers = self._all(lambda one: one.call(LearnerInterface.join, one.ip, heard))
            if all(joined for joined, _ in answers):
                return
            heard.update(pair for _, said in answers for pair in said.items())
            time.sleep(_JOIN_POLL_SECONDS)
        addresses = ", ".join(learner.ip for learner in self._workers)
        raise WorkerLost(f"the learners at {addresses} did not connect in faults.start_seconds")

    def _all[R](self, ask: Callable[[Learner], Call[R]]) -> list[R]:
        return self._finish(_Together([*map(ask, self._workers)]))


class _Together[R](Call[list[R]]):
    """It ends with the first failure that has a cause, since the others then wait for that one."""

    def __init__(self, calls: Sequence[Call[R]]) -> None:
        self._calls = calls

    @property
    def done(self) -> bool:  # type: ignore[override]
        return bool(self._causes()) or all(call.done for call in self._calls)

    def result(self) -> list[R]:
        for cause in self._causes():
            raise cause
        try:
            return [call.result() for call in self._calls]
        except TeamBroken as error:
            raise WorkerLost(str(error)) from None

    def _causes(self) -> list[Any]:
        return [c.error for c in self._calls if c.error and not isinstance(c.error, TeamBroken)]
