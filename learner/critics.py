"""Value networks. They may see what the policy cannot, and never leave the learner."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm

from learner.batch_norm import JointBatchNorm
from learner.sequences import FIRST, take
from learner.settings import PPOSettings, SACSettings
from policies.core import Core
from policies.encoder import Encoder
from policies.mlp import mlp
from policies.network import NetworkPolicy
from policies.network_settings import NetworkSettings
from policies.policy import Policy, Tensors
from robots.errors import InputError, suggest
from robots.spec import MEMORY

_KEY = "learner.critic"


class CriticEncoder(Encoder):
    """Encodes `inputs` as the policy does its own, with a history or a memory if that has one.

    No critic runs while acting, so none has a stored memory to start a sequence from. This one
    learns to make it from the policy's.
    """

    def __init__(
        self, policy: Policy, inputs: Iterable[str], body: dict[str, Any] | None = None
    ) -> None:
        offered, self.inputs = policy.spec.observations, tuple(inputs)
        for key in set(self.inputs) - offered.keys():
            raise InputError(
                f"learner.critic_observations: {policy.spec.name} has no {key}. "
                f"{suggest(key, offered)}"
            )
        own = (
            policy.settings
            if isinstance(policy, NetworkPolicy)
            else NetworkSettings(history=policy.history)
        )
        self.settings = replace(own, body=body, memory=policy.memory_size)
        super().__init__({key: offered[key] for key in self.inputs}, self.settings)
        self.core = Core(self.size, self.settings, _KEY)
        self.learns |= self.core.learns
        self.recall = None
        if policy.memory_size:
            self.recall = nn.Linear(policy.memory_size, self.core.memory_size)

    def borrow(self, cameras: Iterable[str]) -> None:
        """These will come as features, so it needs no encoders of its own for them."""
        for key in cameras:
            self.images[self.image_keys.index(key)] = nn.Identity()

    def unroll(
        self, steps: Tensors, rows: np.ndarray, burn_in: int = 0
    ) -> tuple[Tensor, Tensor | None]:
        """The features of the steps `rows[burn_in:].ravel()`, and the memory after each."""
        features = self(take({key: steps[key] for key in self.inputs}, rows.ravel()))
        if not self.core.memory_size:
            return self.core(features), None
        stored = self.recall(steps[MEMORY][rows]).tanh() if self.recall else None
        both = self.core.unroll(features.unflatten(0, rows.shape), steps[FIRST][rows], stored)
        return both[0][burn_in:].flatten(0, 1), both[1][burn_in:].flatten(0, 1)

    def unroll_next(self, following: Tensors, memories: Tensor | None) -> Tensor:
        """The features of where those steps led."""
        if memories is None:
            return self.core(self(following))
        first = memories.new_ones(1, len(memories), dtype=torch.bool)
        return self.core.unroll(self(following)[None], first, memories[None])[0][0]


class Critic(nn.Module):
    """PPO's state values, in units of the returns' running spread, whatever the rewards' size."""

    moments: Tensor  # of all returns so far: count, sum, sum of squares

    def __init__(self, policy: Policy, settings: PPOSettings) -> None:
        super().__init__()
        self.inputs = tuple(settings.critic_observations or policy.spec.observations)
        self.encoder = CriticEncoder(policy, self.inputs, settings.critic)
        shape, hidden = self.encoder.settings, settings.critic_hidden
        hidden = hidden or (() if settings.critic else shape.hidden)
        self.trunk = mlp(
            [self.encoder.core.size, *hidden, 1], shape.activation, 1.0, shape.layer_norm
        )
        self.register_buffer("moments", torch.zeros(3, dtype=torch.float64))

    def forward(self, features: Tensor) -> Tensor:
        """`[N]`, to be multiplied by `scale`."""
        return self.trunk(features)[:, 0]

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
    """SAC's action values: several normed networks, computed as one.

    A layer norm bounds the values of actions that were never tried (Ball et al., 2023).
    """

    def __init__(self, settings: SACSettings, features: int, actions: int) -> None:
        super().__init__()
        members, hidden = settings.critics, settings.critic_hidden
        self.bodies, size = nn.ModuleList(), features + actions
        if settings.critic:
            bodies = [
                Core(size, NetworkSettings(body=settings.critic), _KEY) for _ in range(members)
            ]
            if bodies[0].memory_size:
                raise InputError(
                    "learner.critic has a memory_size, but SAC gives it single steps with their "
                    "actions. Its critics get their memory with the policy's: see policy=gru."
                )
            self.bodies, size = nn.ModuleList(bodies), bodies[0].size
        # The last layer gives a value, and a slope for this many elements of the action. Under a
        # batch norm nothing bounds the slopes, and the policy would exploit them.
        self.slopes = actions if settings.critic_norm == "layer" else 0
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        for before, after in pairwise([size, *hidden, 1 + self.slopes]):
            bound = before**-0.5  # as nn.Linear starts
            self.weights.append(torch.empty(members, after, before).uniform_(-bound, bound))
            self.biases.append(torch.empty(members, after, 1).uniform_(-bound, bound))
        self.layers = list(zip(self.weights, self.biases, strict=True))
        by_batch = hidden if settings.critic_norm == "batch" else ()
        self.batch_norms = nn.ModuleList(JointBatchNorm(members, width) for width in by_batch)

    def forward(
        self,
        features: Tensor,
        actions: Tensor,
        members: list[int] | slice = slice(None),
        beside: Tensor | None = None,
    ) -> Tensor:
        """`[members, N]`. A batch norm measures these steps and those `beside`, if there are any.

        Those are features and actions side by side.
        """
        x, wanted = torch.cat([features, actions], -1), None
        if self.batch_norms and beside is not None:
            x, wanted = torch.cat([x, beside.detach()]), len(x)
        if self.bodies:
            x = torch.stack(
                [self.bodies[i](x) for i in np.arange(len(self.bodies))[members].tolist()]
            )
        for depth, (weight, bias) in enumerate(self.layers[:-1]):
            x = x @ weight[members].mT
            if self.batch_norms:
                x = (self.batch_norms[depth](x.float(), members, wanted) + bias[members].mT).relu()
            else:
                x = layer_norm(x + bias[members].mT, x.shape[-1:]).relu()
        x = x[..., :wanted, :] @ self.weights[-1][members].mT + self.biases[-1][members].mT
        return x[..., 0] + (x[..., 1:] * actions[..., : self.slopes]).sum(-1)

    @torch.no_grad()
    def polyak_update(self, online: "QEnsemble", tau: float) -> None:
        """Move a share `tau` of the way to the online network's weights."""
        for own, theirs in zip(self.layers, online.layers, strict=True):
            own[0].lerp_(theirs[0], tau)
            own[1].lerp_(theirs[1], tau)
        for target, source in zip(
            self.bodies.parameters(), online.bodies.parameters(), strict=True
        ):
            target.lerp_(source, tau)
