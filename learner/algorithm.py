"""The interface of a learning algorithm."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import nn

from learner.team import Team
from policies.policy import Policy
from replay.datasets.summary import DataSummary
from replay.marginal import Marginal
from replay.rollout import Rollout
from replay.table import Batch, Draw
from robots.spec import RobotSpec


@dataclass(frozen=True)
class Setup:
    policy: Policy  # already on `device`
    device: torch.device
    inherited: bool = False  # the run began from a trained policy, which is to be kept intact
    tables: frozenset[str] = frozenset()  # those that the run has
    data: DataSummary | None = None  # of the demonstrations, which a new policy has been fitted to
    spec: RobotSpec | None = None  # the run's, which may say more than an inherited policy's own
    rehearsal_share: float = 0.0  # above 0 when there is a table of earlier runs' data
    keeps_critic: bool = False  # the inherited policy's critics and optimisers come with it
    augmented: bool = False  # pictures are changed at random, so none is seen twice
    marginal: Marginal | None = None  # points that the policy's states are to cover
    team: Team = field(default_factory=Team)  # the run's `learner.count` learners


@dataclass(frozen=True)
class Round:
    """The data for one call of `update`. Its arrays must not be changed.

    Offline, each update is a round of its own. Each of several learners has the whole batches,
    and its own share of the rollouts.
    """

    index: int
    progress: float  # the share of the budget spent before this round
    rng: np.random.Generator  # torch's generator is seeded for the round too
    updates: int = 1
    rollouts: Mapping[str, list[Rollout]] = field(default_factory=dict)  # by queue
    batches: Mapping[str, Batch] = field(default_factory=dict)  # `updates * draw.size` rows each
    idle_cores: int = 0  # that nobody else is using. No result may depend on it.


@dataclass(frozen=True)
class Result:
    metrics: Mapping[str, float]  # logged under learner/
    # One for each row of a batch, or for each sequence where it was drawn in those.
    priorities: Mapping[str, np.ndarray] = field(default_factory=dict)


class Algorithm(nn.Module, ABC):
    """Built as `cls(setup, **settings)`.

    Whatever outlives a round must be a parameter, a buffer, or a `torch.optim` optimiser or
    scheduler, held by this module or by one inside it. Resuming then needs nothing more.
    """

    reads_demonstrated_actions = True  # if not, it can learn with `data.actions=false`
    schedule_state: tuple[str, ...] = ()  # buffers that `learner.keep_critic` starts afresh
    # It shares each minibatch out among `self.team`, as `learner.count` needs. Not inherited.
    data_parallel = False

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.policy = setup.policy
        self.device = setup.device
        self.team = setup.team

    @abstractmethod
    def draws(self) -> Mapping[str, Draw]:
        """The tables that it reads, by name."""

    @abstractmethod
    def update(self, round: Round) -> Result:
        """Learn from one round."""
