"""The link's `greenroom-robot` feature: what a robot and the robot actor tell each other.

A robot opens two connections, so that a long upload never delays an action. Each begins with a
`use-feature` that gives its purpose, and is answered by `welcome`.

    describe  nothing more
    control   begin -> orders      infer -> action      heartbeat, both ways
    upload    episode, in parts -> stored or rejected
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import numpy as np

from greenroom_link.codec import pack
from policies.snapshot import Snapshot
from robots.spec import Arrays, RobotSpec

FEATURE = "greenroom-robot"
VERSION = 1
HEARTBEAT_SECONDS = 0.25
PART_BYTES = 2**18
UPLOAD_WINDOW = 8  # episodes sent and not yet acknowledged
EXTRA_PREFIX = "extras."  # before the keys of `Prediction.extras` in an episode's observations

type Role = Literal["collect", "evaluate", "record"]
ROLES: tuple[Role, ...] = ("collect", "evaluate", "record")


def message(kind: str, **fields: Any) -> bytes:
    return pack({"message_type": kind, **fields})


@dataclass(frozen=True)
class PolicyCard:
    """What `check` needs to know of a policy. Fields are empty where nothing was stored."""

    spec: RobotSpec
    inputs: tuple[str, ...]
    missing_statistics: tuple[str, ...] = ()
    device: str | None = None  # that it was trained on
    datasets: Mapping[str, str | None] = field(default_factory=dict)  # name and format version

    @classmethod
    def of(cls, snapshot: Snapshot) -> Self:
        unusable = [
            name
            for name, values in snapshot.weights.items()
            if "normaliser" in name and not np.isfinite(values).all()
        ]
        return cls(snapshot.spec, snapshot.inputs, tuple(unusable))

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"spec": self.spec.to_json()}

    @classmethod
    def from_json(cls, sent: Mapping[str, Any]) -> Self:
        spec, inputs = RobotSpec.from_json(sent["spec"]), tuple(sent["inputs"])
        missing = tuple(sent["missing_statistics"])
        return cls(spec, inputs, missing, sent["device"], sent["datasets"])

    def needs(self, role: Role) -> tuple[str, ...]:
        """The features that a robot must have. Steps to train on need all that the run has."""
        return self.inputs if role == "evaluate" else tuple(self.spec.observations)


@dataclass(frozen=True)
class Orders:
    """What the next episode is for."""

    role: Role
    seed: int
    task: dict[str, Any]  # the fields of a `Task`
    history: int = 1
    inputs: tuple[str, ...] = ()  # the features to send with each `infer`


@dataclass(frozen=True)
class Answer:
    request: int
    actions: np.ndarray  # [chunk, action]
    sampled: np.ndarray  # [action] the first of them in the policy's own space
    log_prob: float
    version: int
    extras: Arrays


@dataclass
class Tally:
    """One robot's counts since it attached. Each heartbeat carries them."""

    periods: int = 0  # control periods within episodes
    late: int = 0  # of those, how many had no action by their middle
    interventions: int = 0  # and in how many a person overrode the policy
    episodes: int = 0
    freezes: int = 0
    frozen: bool = False
