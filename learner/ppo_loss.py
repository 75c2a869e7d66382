"""PPO's loss in plain torch, for any policy and device."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from learner.critic import Critic
from learner.settings import PPOSettings
from policies.policy import StochasticPolicy, Tensors

FIGURES = ("policy_loss", "value_loss", "entropy", "kl", "clip_share")
LARGEST_LOG_RATIO = 20.0  # with narrow noise, one step can take a ratio past float32


@dataclass(frozen=True)
class Steps:
    """One round's steps, flat: every tensor is `[N, ...]`."""

    observations: Tensors
    actions: Tensor
    log_probs: Tensor  # under the policy that the update stays close to
    advantages: Tensor  # times each step's importance weight
    targets: Tensor  # returns, in the critic's units


class TorchLoss:
    def __init__(self, policy: StochasticPolicy, critic: Critic, settings: PPOSettings) -> None:
        self._policy, self._critic, self._settings = policy, critic, settings

    @torch.no_grad()
    def values(self, observations: Tensors) -> Tensor:
        return torch.cat([self._critic(part) for part in self._parts(observations)])

    @torch.no_grad()
    def log_probs(self, observations: Tensors, actions: Tensor) -> Tensor:
        parts = zip(self._parts(observations), actions.split(self._part_size), strict=True)
        return torch.cat([self._policy.distribution(seen).log_prob(done) for seen, done in parts])

    def load(self, steps: Steps) -> None:
        self._steps = steps

    def backward(self, rows: np.ndarray) -> np.ndarray:
        """Add the gradient for these steps to the parameters' own; return `FIGURES`."""
        steps, clip = self._steps, self._settings.clip
        index = torch.as_tensor(rows, device=steps.actions.device)
        observations = {key: value[index] for key, value in steps.observations.items()}
        distribution = self._policy.distribution(observations)
        log_ratio = distribution.log_prob(steps.actions[index]) - steps.log_probs[index]
        log_ratio = log_ratio.clamp(max=LARGEST_LOG_RATIO)
        ratio, advantages = log_ratio.exp(), steps.advantages[index]
        clipped = ratio.clamp(1 - clip, 1 + clip)
        policy_loss = -torch.minimum(ratio * advantages, clipped * advantages).mean()
        value_loss = 0.5 * (self._critic(observations) - steps.targets[index]).square().mean()
        entropy = distribution.entropy().mean()
        (policy_loss + value_loss - self._settings.entropy_weight * entropy).backward()
        with torch.no_grad():
            kl, clip_share = (ratio - 1 - log_ratio).mean(), (clipped != ratio).float().mean()
            return torch.stack([policy_loss, value_loss, entropy, kl, clip_share]).cpu().numpy()

    @property
    def _part_size(self) -> int:
        return max(self._settings.minibatch_size, 512)  # a whole round of images may not fit

    def _parts(self, observations: Tensors) -> list[Tensors]:
        columns = [value.split(self._part_size) for value in observations.values()]
        return [dict(zip(observations, part, strict=True)) for part in zip(*columns, strict=True)]
