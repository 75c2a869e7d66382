"""Value networks. They may see what the policy cannot, and never leave the learner."""

from collections.abc import Iterable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from learner.settings import PPOSettings, SACSettings
from policies.encoder import Encoder
from policies.mlp import mlp
from policies.network import NetworkPolicy
from policies.network_settings import NetworkSettings
from policies.policy import Policy, Tensors
from robots.errors import InputError, suggest

NORM_EPSILON = 1e-5


class CriticEncoder(Encoder):
    """Encodes `inputs` in the way that the policy encodes its own, with other weights."""

    def __init__(self, policy: Policy, inputs: Iterable[str]) -> None:
        offered, self.inputs = policy.spec.observations, tuple(inputs)
        for key in set(self.inputs) - offered.keys():
            raise InputError(
                f"learner.critic_observations: {policy.spec.name} has no {key}. "
                f"{suggest(key, offered)}"
            )
        self.settings = policy.settings if isinstance(policy, NetworkPolicy) else NetworkSettings()
        super().__init__({key: offered[key] for key in self.inputs}, self.settings)


class Critic(nn.Module):
    """PPO's state values, in units of the returns' running spread, whatever the rewards' size."""

    moments: Tensor  # of all returns so far: count, sum, sum of squares

    def __init__(self, policy: Policy, settings: PPOSettings) -> None:
        super().__init__()
        self.encoder = CriticEncoder(
            policy, settings.critic_observations or policy.spec.observations
        )
        shape, self.inputs = self.encoder.settings, self.encoder.inputs
        sizes = [self.encoder.size, *(settings.critic_hidden or shape.hidden), 1]
        self.trunk = mlp(sizes, shape.activation, 1.0)
        self.register_buffer("moments", torch.zeros(3, dtype=torch.float64))

    def forward(self, observation: Tensors) -> Tensor:
        """`[N]`, to be multiplied by `scale`."""
        return self.trunk(self.encoder(observation))[:, 0]

    @property
    def scale(self) -> float:
        count, total, squares = self.moments.tolist()
        if not squares:
            return 1.0
        mean_square = squares / count
        # Returns that hardly vary would otherwise become huge targets.
        return max(mean_square - (total / count) ** 2, 0.01 * mean_square) ** 0.5

    @torch.no_grad()
    def rescale(self, returns: Tensor) -> None:
        """PopArt (van Hasselt et al., 2016): take in more returns, preserving every value."""
        before, first = self.scale, not self.moments.any()
        wide = returns.double()
        self.moments += torch.stack([wide.new_tensor(len(wide)), wide.sum(), wide.square().sum()])
        if not first:
            for parameter in self.trunk[-1].parameters():
                parameter.mul_(before / self.scale)


class QEnsemble(nn.Module):
    """SAC's action values: several layer-normed networks, computed as one.

    The norm bounds the values of actions that were never tried (Ball et al., 2023).
    """

    def __init__(self, settings: SACSettings, features: int, actions: int) -> None:
        super().__init__()
        members, hidden = settings.critics, settings.critic_hidden
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for before, after in pairwise([features + actions, *hidden, 1 + actions]):
            bound = before**-0.5  # as nn.Linear starts
            self.weights.append(torch.empty(members, after, before).uniform_(-bound, bound))
            self.biases.append(torch.empty(members, after, 1).uniform_(-bound, bound))
        self.layers = list(zip(self.weights, self.biases, strict=True))

    def forward(
        self, features: Tensor, actions: Tensor, members: list[int] | slice = slice(None)
    ) -> Tensor:
        """`[members, N]`."""
        x = torch.cat([features, actions], -1)
        for depth, (weight, bias) in enumerate(self.layers):
            if depth:
                x = layer_norm(x, x.shape[-1:], eps=NORM_EPSILON).relu()
            x = x @ weight[members].mT + bias[members].mT
        return x[..., 0] + (x[..., 1:] * actions).sum(-1)

    @torch.no_grad()
    def polyak_update(self, online: "QEnsemble", tau: float) -> None:
        """Move a share `tau` of the way to the online network's weights."""
        for own, theirs in zip(self.layers, online.layers, strict=True):
            own[0].lerp_(theirs[0], tau)
            own[1].lerp_(theirs[1], tau)
