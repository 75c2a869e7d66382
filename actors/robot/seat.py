"""What the robot actor keeps for one robot: which snapshot drives it, and with what in mind."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from actors.link.feature import Snapshots
from actors.robot.protocol import Answer, Orders, Role, Tally
from actors.robot.source import RobotPolicy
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
    device: str = "cpu"  # that the policy runs on for them


class Seat:
    """It outlasts a connection, so that an evaluation goes on after a reconnect."""

    def __init__(self, name: str, role: Role, best: bool, plan: RobotPlan) -> None:
        self.role, self.tally = role, Tally()
        self.connections = 0
        self._name, self._best, self._plan = name, best, plan
        self._rng = derive_rng(plan.seed, f"robot noise {name}")
        self._policy: RobotPolicy | None = None
        self._exploring = False
        self._scoring_since = 0  # the robot's count of episodes when it got this snapshot

    def begin(self, completed: int, snapshots: Snapshots, final: Snapshot | None) -> Orders:
        plan = self._plan
        if self.role == "record" or (self.role == "collect" and final is None):
            seed = derive_seed(plan.seed, f"robot {self._name}", completed)
            task = asdict(plan.trained[seed % len(plan.trained)])
            if self.role == "record":
                return Orders("record", seed, task)
            return self._orders(snapshots.latest, "collect", seed, task)

        wanted = final or (snapshots.best if self._best else None) or snapshots.latest
        played = completed - self._scoring_since
        may_change = final is not None or played % max(plan.round_episodes, 1) == 0
        held = self._policy.runner.snapshot if self._policy and not self._exploring else None
        if held is None or (may_change and held.version != wanted.version):
            held, self._scoring_since, played = wanted, completed, 0
        # The simulated evaluation's own goals, so that the two scores compare.
        task = asdict(plan.evaluated[played % len(plan.evaluated)])
        return self._orders(held, "evaluate", derive_seed(plan.seed, "evaluate", played), task)

    def infer(self, fields: dict[str, Any]) -> Answer:
        if (policy := self._policy) is None or type(fields.get("request")) is not int:
            raise ProtocolError("an infer needs a request number, and orders before it")
        sent, features = fields.get("observation"), policy.runner.snapshot.spec.observations
        seen = {key: _checked(sent, key, features[key], policy.history) for key in policy.inputs}
        return policy.answer(fields["request"], seen, self._rng if self._exploring else None)

    def refresh(self, latest: Snapshot) -> None:
        """Call just after an answer, when loading new weights delays the next one least."""
        if self._policy and self._exploring:
            self._policy.runner.load(latest)

    def _orders(self, snapshot: Snapshot, role: Role, seed: int, task: dict[str, Any]) -> Orders:
        policy = self._policy = self._policy or RobotPolicy(snapshot, self._plan.device)
        policy.runner.load(snapshot)
        policy.reset()
        self._exploring = role == "collect"
        return Orders(role, seed, task, policy.history, policy.inputs)


def _checked(sent: Any, key: str, feature: Feature, history: int) -> np.ndarray:
    shape = (history, *feature.shape) if history > 1 else feature.shape
    value = sent.get(key) if isinstance(sent, dict) else None
    if not isinstance(value, np.ndarray) or (value.shape, value.dtype) != (shape, feature.dtype):
        raise ProtocolError(f"{key} must be {feature.dtype} of shape {list(shape)}")
    if value.dtype.kind == "f" and not np.isfinite(value).all():
        raise ProtocolError(f"{key} is not finite")
    return value.copy()  # what the codec gives is read-only
