"""What the learner is told and what it answers. No torch here: the coordinator reads these."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from policies.snapshot import Snapshot
from replay.datasets.summary import DataSummary
from replay.marginal import Marginal
from replay.table import Draw
from robots.errors import RunError
from robots.recipe import Recipe
from robots.spec import Arrays, RobotSpec


class TeamBroken(RunError):
    """One of several learners could not go on because of another."""


@dataclass(frozen=True)
class TeamPlan:
    rank: int
    size: int
    seconds: float  # that it waits for the others


@dataclass(frozen=True)
class LearnerPlan:
    algorithm: Recipe
    policy: Recipe
    spec: RobotSpec
    seed: int
    tables: frozenset[str]
    device: str = "auto"
    threads: int = 1
    initial: Snapshot | None = None  # the policy of `init_from`
    inherited: bool = False
    data: DataSummary | None = None
    rehearsal_share: float = 0.0
    gpu_reserved: bool = False  # for this learner; without one, `auto` is the CPU
    image_shift: int = 0
    colour_jitter: float = 0.0
    keeps_critic: bool = False
    kept: Arrays | None = None  # `LearnerState.arrays` of `init_from`, until the run has its own
    marginal: Marginal | None = None
    team: TeamPlan | None = None  # if it is one of several

    @property
    def augmented(self) -> bool:
        return bool(self.image_shift or self.colour_jitter)


@dataclass(frozen=True)
class LearnerState:
    snapshot: Snapshot
    arrays: Arrays  # the rest: critics, optimisers, schedules


@dataclass(frozen=True)
class Readiness:
    snapshot: Snapshot
    draws: Mapping[str, Draw]
    device: str
    gains_from_gpu: bool  # its network is large enough for `learner.device=auto` to want one


@dataclass(frozen=True)
class UpdateResult:
    snapshot: Snapshot  # without the frozen weights, which came with `Readiness`
    updates: int  # that the round made
    metrics: dict[str, float]
    priorities: dict[str, tuple[np.ndarray, np.ndarray]]  # step ids and priorities, by table
