"""The hooks with which RL goes on from a trained policy, demonstrations or earlier runs' data."""

import math
from collections.abc import Mapping
from dataclasses import replace

from torch import Tensor

from learner.algorithm import Round, Setup
from learner.bc import imitation_loss
from learner.hooks import Hook, Metrics, Minibatch
from learner.sequences import policy_draw
from learner.settings import PPOSettings
from policies.policy import StochasticPolicy
from policies.residual import ResidualPolicy, with_residual
from replay.table import DEMONSTRATIONS, REHEARSAL, Draw


class CriticWarmup(Hook):
    """A trained policy waits for its new critics, whose first estimates are noise."""

    def __init__(self, setup: Setup, rounds: int = 0, steps: int = 0) -> None:
        super().__init__(setup)
        self._rounds, self._steps = rounds, steps

    def holds_policy(self, round: Round, steps: int) -> bool:
        waits = self.setup.inherited and not self.setup.keeps_critic
        return waits and (round.index < self._rounds or steps < self._steps)


class WarmStart(Hook):
    """Sets a trained policy's exploration noise. One with no likelihood first gets a residual."""

    def __init__(self, setup: Setup, settings: PPOSettings) -> None:
        super().__init__(setup)
        if not setup.inherited or setup.keeps_critic:
            return
        policy, spec = setup.policy, setup.spec or setup.policy.spec
        if not (isinstance(policy, StochasticPolicy) and policy.chunk == 1):
            policy = with_residual(policy, spec, settings.residual_hidden, settings.residual_limit)
        policy.limit_noise(*settings.starting_noise)  # a clone's was never tuned for exploring
        if isinstance(policy, ResidualPolicy):
            # The network is new, and the frozen policy is what keeps it near the demonstrations.
            tables, policy = setup.tables - {DEMONSTRATIONS}, policy.to(setup.device)
            self.setup = replace(
                setup, policy=policy, inherited=False, tables=tables, rehearsal_share=0
            )


class Cloning(Hook):
    """A decaying term that keeps a weak policy near demonstrations (Rajeswaran et al., 2018)."""

    name, table = "bc", DEMONSTRATIONS

    def __init__(self, setup: Setup, settings: PPOSettings) -> None:
        super().__init__(setup)
        self.settings = settings
        self._draw = policy_draw(self.policy, settings.bc_steps, settings)

    def weight(self, progress: float) -> float:
        first, last = self.settings.bc_weight, self.settings.bc_final_weight
        weight = first + (last - first) * min(1.0, progress / self.settings.bc_decay_share)
        return weight if self.table in self.setup.tables else 0.0

    def draws(self) -> Mapping[str, Draw]:
        return {self.table: self._draw} if self.weight(0) or self.weight(1) else {}

    def loss(self, minibatch: Minibatch) -> tuple[Tensor, Metrics] | None:
        round = minibatch.round
        if not (weight := self.weight(round.progress)):
            return None
        batch = round.batches[self.table]
        count = len(batch) // self._draw.sequence
        rows = self._draw.rows(round.rng.integers(count, size=math.ceil(count / minibatch.count)))
        loss = imitation_loss(self.policy, batch[rows], self._draw, "mse", self.setup.device)
        return weight * loss, {f"{self.name}_loss": loss.item(), f"{self.name}_weight": weight}


class Rehearsal(Cloning):
    """The same term at a constant weight, since nothing else speaks for the earlier tasks."""

    name, table = "rehearsal", REHEARSAL

    def weight(self, progress: float) -> float:
        share = self.setup.rehearsal_share
        return self.settings.rehearsal_weight * share / (1 - share)
