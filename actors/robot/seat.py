"""What the robot actor keeps for one robot: which snapshot drives it, and with what in mind."""

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from actors.link.feature import Snapshots
from actors.robot.protocol import Answer, Orders, Role, Tally
from actors.robot.source import Adviser
from greenroom_link.errors import ProtocolError
from policies.snapshot import Snapshot
from robots.seeds import derive_rng, derive_seed
from robots.spec import Feature
from robots.task import Task


@dataclass(frozen=True)
class RobotPlan:
    """What a run wants of the robots that attach to it."""

    run_id: str
    seed: int
    trained: Sequence[Task]
    evaluated: Sequence[Task]
    round_episodes: int  # that one snapshot is scored on


class Seat:
    """It outlasts a connection, so that an evaluation goes on after a reconnect."""

    def __init__(self, name: str, role: Role, best: bool, plan: RobotPlan) -> None:
        self.role, self.tally = role, Tally()
        self.connections = 0
        self._name, self._best, self._plan = name, best, plan
        self._rng = derive_rng(plan.seed, f"robot noise {name}")
        self._adviser: Adviser | None = None
        self._loader = ThreadPoolExecutor(1, "robot-weights")
        self._loading: Future[Adviser] | None = None
        self._exploring = False
        self._scoring_since = 0  # the robot's count of episodes when it got this snapshot

    def begin(self, completed: int, snapshots: Snapshots, final: Snapshot | None) -> Orders:
        plan, self._loading = self._plan, None
        if self.role == "record" or (self.role == "collect" and final is None):
            seed = derive_seed(plan.seed, f"robot {self._name}", completed)
            task = asdict(plan.trained[seed % len(plan.trained)])
            if self.role == "record":
                return Orders("record", seed, task)
            self._adviser, self._exploring = Adviser(snapshots.latest), True
            return self._orders("collect", seed, task)

        wanted = final or (snapshots.best if self._best else None) or snapshots.latest
        played = completed - self._scoring_since
        may_change = final is not None or played % max(plan.round_episodes, 1) == 0
        held = None if self._exploring else self._adviser
        if held is None or (may_change and held.snapshot.version != wanted.version):
            self._adviser, self._exploring = Adviser(wanted), False
            self._scoring_since, played = completed, 0
        # The simulated evaluation's own goals, so that the two scores compare.
        task = asdict(plan.evaluated[played % len(plan.evaluated)])
        return self._orders("evaluate", derive_seed(plan.seed, "evaluate", played), task)

    def infer(self, fields: dict[str, Any], snapshots: Snapshots) -> Answer:
        if self._adviser is None or type(fields.get("request")) is not int:
            raise ProtocolError("an infer needs a request number, and orders before it")
        if self._exploring:
            self._adviser = self._newest(self._adviser, snapshots.latest)
        snapshot, history = self._adviser.snapshot, self._adviser.history
        sent = fields.get("observation")
        observation = {
            key: _checked(sent, key, snapshot.spec.observations[key], history)
            for key in snapshot.inputs
        }
        rng = self._rng if self._exploring else None
        return self._adviser.answer(fields["request"], observation, rng)

    def _newest(self, adviser: Adviser, latest: Snapshot) -> Adviser:
        """New weights load on the side, while the old ones go on answering."""
        if self._loading and self._loading.done():
            adviser, self._loading = self._loading.result(), None
        if self._loading is None and adviser.snapshot is not latest:
            self._loading = self._loader.submit(Adviser, latest)
        return adviser

    def _orders(self, role: Role, seed: int, task: dict[str, Any]) -> Orders:
        assert self._adviser is not None
        return Orders(role, seed, task, self._adviser.history, self._adviser.snapshot.inputs)


def _checked(sent: Any, key: str, feature: Feature, history: int) -> np.ndarray:
    shape = (history, *feature.shape) if history > 1 else feature.shape
    value = sent.get(key) if isinstance(sent, dict) else None
    if not isinstance(value, np.ndarray) or (value.shape, value.dtype) != (shape, feature.dtype):
        raise ProtocolError(f"{key} must be {feature.dtype} of shape {list(shape)}")
    if value.dtype.kind == "f" and not np.isfinite(value).all():
        raise ProtocolError(f"{key} is not finite")
    return value.copy()  # what the codec gives is read-only
