"""The hooks with which RL goes on from a trained policy, demonstrations or earlier runs' data."""

import math
from collections.abc import Mapping
from dataclasses import replace

from torch import Tensor

from learner.algorithm import Round, Setup
from learner.bc import imitation_loss
from learner.hooks import Hook, Metrics, Minibatch
from learner.sequences import policy_draw
from learner.settings import PPOSettings, SACSettings
from policies.network import NetworkPolicy
from policies.network_settings import SQUASHED_POLICY, NetworkSettings
from policies.overlay import Overlay, with_overlay
from policies.policy import LossKind, StochasticPolicy, build_policy
from policies.residual import ResidualPolicy, with_residual
from policies.squashed import SquashedPolicy
from replay.table import DEMONSTRATIONS, REHEARSAL, Draw
from robots.errors import InputError
from robots.recipe import Recipe
from robots.settings.validation import validated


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


def for_sac(setup: Setup, settings: SACSettings) -> SquashedPolicy | Overlay:
    """A trained policy that is not SAC's own is frozen under an overlay.

    A new built-in network, such as `policy=gru`, is built again with SAC's head.
    """
    policy, own = setup.policy, settings
    if isinstance(policy, SquashedPolicy | Overlay):
        return policy
    if setup.inherited:
        limit = own.noise_limit if own.overlay == "steering" else own.residual_limit
        head = validated(NetworkSettings, own.overlay_network), own.overlay_image_side
        return with_overlay(policy, setup.spec or policy.spec, own.overlay, limit, *head)
    if type(policy) is not NetworkPolicy:
        raise InputError(
            f"SAC cannot train a new {type(policy).__name__}. Set policy=squashed, or clone this "
            "one first and give init_from. A class of your own must subclass SquashedPolicy."
        )
    squashed = build_policy(Recipe(SQUASHED_POLICY, policy.recipe.settings), policy.spec)
    assert isinstance(squashed, SquashedPolicy)
    if setup.data:
        squashed.fit(setup.data.statistics)
    return squashed


class Cloning(Hook):
    """A decaying term that keeps a weak policy near demonstrations (Rajeswaran et al., 2018)."""

    name, table = "bc", DEMONSTRATIONS

    def __init__(
        self, setup: Setup, settings: PPOSettings | SACSettings, kind: LossKind = "mse"
    ) -> None:
        super().__init__(setup)
        self.settings, self._kind = settings, kind
        self._draw = policy_draw(self.policy, settings.bc_steps, settings)

    def weight(self, progress: float) -> float:
        first, last = self.settings.bc_weight, self.settings.bc_final_weight
        weight = first + (last - first) * min(1.0, progress / self.settings.bc_decay_share)
        return weight if self.table in self.setup.tables else 0.0

    def draws(self) -> Mapping[str, Draw]:
        return {self.table: self._draw} if self.weight(0) or self.weight(1) else {}

    def loss(self, minibatch: Minibatch) -> tuple[Tensor, Metrics] | None:
        round = minibatch.round
        if not (weight := self.weight(round.progress)) or self.table not in round.batches:
            return None
        batch = round.batches[self.table]
        count = len(batch) // self._draw.sequence
        rows = self._draw.rows(round.rng.integers(count, size=self._share(count, minibatch)))
        loss = imitation_loss(self.policy, batch[rows], self._draw, self._kind, self.setup.device)
        return weight * loss, {f"{self.name}_loss": loss.item(), f"{self.name}_weight": weight}

    def _share(self, sequences: int, minibatch: Minibatch) -> int:
        """PPO's `bc_steps` are those of a pass over the round, and SAC's those of an update."""
        is_per_pass = isinstance(self.settings, PPOSettings)
        return math.ceil(sequences / minibatch.count) if is_per_pass else self._draw.sequences(1)


class Rehearsal(Cloning):
    """The same term at a constant weight, since nothing else speaks for the earlier tasks."""

    name, table = "rehearsal", REHEARSAL
    settings: PPOSettings

    def weight(self, progress: float) -> float:
        share = self.setup.rehearsal_share
        return self.settings.rehearsal_weight * share / (1 - share)
