"""PPO and SAC with a discriminator's reward in place of the task's, which neither ever reads."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from learner.algorithm import Result, Round, Setup
from learner.discriminator import Discriminator, Moves
from learner.ppo import PPO
from learner.sac import SAC, TRANSITIONS
from learner.settings import DiscriminatorSettings
from replay.rollout import Rollout
from replay.step_table import steps_of
from replay.table import DEMONSTRATIONS, Batch, Draw
from robots.errors import InputError
from robots.state import unnest


class AdversarialPPO(PPO):
    def __init__(self, setup: Setup, discriminator: Mapping[str, Any], **settings: Any) -> None:
        super().__init__(setup, **settings)
        judging = DiscriminatorSettings(**discriminator)
        self.discriminator = Discriminator(setup, judging, absorbing=False)
        self.reads_demonstrated_actions = self.clones or not judging.state_only

    def draws(self) -> Mapping[str, Draw]:
        judging = self.discriminator.settings
        size = max(judging.updates * judging.batch_size, self.settings.bc_steps * self.clones)
        return {**super().draws(), DEMONSTRATIONS: Draw(size, transitions=True)}

    def update(self, round: Round) -> Result:
        rollouts = round.rollouts["rollouts"]
        own = _moves(rollouts)
        figures = self.discriminator.learn(Moves.of(round.batches[DEMONSTRATIONS]), own, round.rng)
        rewards = self.discriminator.rewards(own)
        shares = np.split(rewards, np.cumsum([rollout.steps for rollout in rollouts[:-1]]))
        judged = [
            replace(rollout, rewards=share.reshape(rollout.rewards.shape))
            for rollout, share in zip(rollouts, shares, strict=True)
        ]
        result = super().update(replace(round, rollouts={"rollouts": judged}))
        return Result({**result.metrics, **figures, "imitation_reward": float(rewards.mean())})


class AdversarialSAC(SAC):
    """Discriminator-Actor-Critic (Kostrikov et al., 2019). Steps are judged anew at each draw."""

    def __init__(
        self, setup: Setup, discriminator: Mapping[str, Any], absorbing: bool, **settings: Any
    ) -> None:
        super().__init__(setup, **settings)
        judging = DiscriminatorSettings(**discriminator)
        self.discriminator = Discriminator(setup, judging, absorbing)
        self.reads_demonstrated_actions = not judging.state_only
        if absorbing and self.settings.gamma == 1:
            raise InputError("learner.absorbing needs learner.gamma below 1.")

    def update(self, round: Round) -> Result:
        shown, own = (Moves.of(round.batches[name]) for name in (DEMONSTRATIONS, TRANSITIONS))
        figures = self.discriminator.learn(shown, own, round.rng)
        if not self.reads_demonstrated_actions:  # so the critics cannot learn from those steps
            round = replace(round, batches={TRANSITIONS: round.batches[TRANSITIONS]})
        result = super().update(round)
        return replace(result, metrics={**result.metrics, **figures})

    def rewards(self, batch: Batch) -> np.ndarray:
        moves, gamma = Moves.of(batch), self.settings.gamma
        rewards = self.discriminator.rewards(moves)
        if self.discriminator.absorbing:  # its value is a geometric series: no critic is needed
            rewards[moves.terminated] += gamma * self.discriminator.absorbing_reward() / (1 - gamma)
        return rewards


def _moves(rollouts: Sequence[Rollout]) -> Moves:
    parts = list(map(steps_of, rollouts))
    steps = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    return Moves(
        unnest("observation", steps), steps["action"], unnest("next", steps), steps["terminated"]
    )
