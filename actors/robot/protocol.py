"""The link's `greenroom-robot` feature: what a robot and the robot actor tell each other.

A robot opens two connections, so that a long upload never delays an action. Each begins with a
`use-feature` that gives its purpose, and is answered by `welcome`.

    describe  nothing more
    control   begin -> orders      infer -> action      heartbeat, both ways
    upload    episode, in parts -> stored or rejected

Since version 2, the parts of an episode's videos come before its own, each with the number of its
`video`, and a tally has `steps` and `changed_goals`. An `infer` that is
asked while a chunk is under way has `queued` in its observation, for real-time chunking.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from greenroom_link.codec import pack
from robots.spec import Arrays

FEATURE = "greenroom-robot"
VERSION = 2
SERVED_VERSIONS = (1, 2)
HEARTBEAT_SECONDS = 0.25
PART_BYTES = 2**18
UPLOAD_WINDOW = 8  # episodes sent and not yet acknowledged
QUEUED = "queued"  # in an observation: the actions left of a chunk that nobody has interrupted
EXTRA_PREFIX = "extras."  # before the keys of `Prediction.extras` in an episode's observations

type Role = Literal["collect", "evaluate", "record"]
ROLES: tuple[Role, ...] = ("collect", "evaluate", "record")


def message(kind: str, **fields: Any) -> bytes:
    return pack({"message_type": kind, **fields})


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
    steps: int = 0  # the periods within episodes that were not skipped
    changed_goals: int = 0  # of those, in how many the guard sent another goal than was asked for
