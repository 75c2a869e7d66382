"""Implicit Q-learning (Kostrikov, Nair and Levine, 2022): SAC's networks, for recorded steps.

No critic is ever asked about an action that is not in the data, so none can be fooled by one.
"""

import numpy as np
import torch
from torch import Tensor, nn

from learner.critics import CriticEncoder, QEnsemble
from learner.sac_loss import SACLoss
from learner.sequences import unroll
from learner.settings import SACSettings
from learner.shared_cameras import SharedCameras
from policies.distributions import Gaussian
from policies.squashed import SquashedPolicy
from replay.table import Draw

_MOST_WEIGHT = 100.0
_NOISE_WEIGHT = 0.003  # small, since the noise and the means share a trunk


class IQLLoss(SACLoss):
    def __init__(
        self,
        policy: SquashedPolicy,
        encoder: CriticEncoder,
        critics: QEnsemble,
        targets: QEnsemble,
        draw: Draw,
        cameras: SharedCameras,
        state_values: nn.Module,
        settings: SACSettings,
    ) -> None:
        super().__init__(policy, encoder, critics, targets, draw, cameras)
        self._state_values, self._settings = state_values, settings

    @torch.no_grad()
    def next_values(
        self, rows: slice, noise: np.ndarray, members: np.ndarray
    ) -> tuple[Tensor, Tensor]:
        values = self._state_values(self._next(rows)[1]).T.float()
        return values, torch.zeros_like(values[0])

    def policy_backward(
        self, rows: slice, noise: np.ndarray, temperature: float, pessimism: float
    ) -> tuple[float, float]:
        """Clones the batch's actions, each weighted by how much better than usual it was."""
        # In units of their spread, so that one gain suits any scale of rewards.
        advantages = self._advantages / self._advantages.square().mean().sqrt().clamp(min=1e-8)
        weights = (self._settings.advantage_gain * advantages).exp().clamp(max=_MOST_WEIGHT)
        gaussian = self._policy.distribution(unroll(self._policy, *self._sequences(rows))[0])
        means, actions = gaussian.mean.tanh(), self._actions[rows]
        # The likelihood fits the noise alone: the means would neglect the steps where it is wide.
        spread = Gaussian(means.detach(), gaussian.log_std)
        losses = (means - actions).square().sum(-1) - _NOISE_WEIGHT * spread.log_prob(actions)
        ((weights * losses).sum() / weights.sum()).backward()
        return self._value, spread.entropy().mean().item()

    def _further_losses(self, rows: slice, features: Tensor) -> Tensor:
        """A state's value is an upper expectile of the values of the actions taken there."""
        with torch.no_grad():
            taken = self._targets(features, self._actions[rows]).amin(0)
        advantages = taken - self._state_values(features)[:, 0]
        self._advantages, self._value = advantages.detach(), taken.mean().item()
        return (self._settings.expectile - (advantages < 0).float()).abs() * advantages.square()
