"""A state-value network. It may see what the policy cannot, and never leaves the learner."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from policies.encoder import Encoder
from policies.mlp import mlp
from policies.network_settings import NetworkSettings
from policies.policy import Tensors
from robots.errors import InputError, suggest
from robots.spec import RobotSpec


class Critic(nn.Module):
    """Predicts returns in units of their own running spread, whatever the rewards' size."""

    moments: Tensor  # of all returns so far: count, sum, sum of squares

    def __init__(
        self, spec: RobotSpec, inputs: Sequence[str] | None, settings: NetworkSettings
    ) -> None:
        super().__init__()
        for key in inputs or ():
            if key not in spec.observations:
                raise InputError(
                    f"learner.critic_observations: {spec.name} has no {key}. "
                    f"{suggest(key, spec.observations)}"
                )
        self.inputs = tuple(inputs or spec.observations)
        self.encoder = Encoder({key: spec.observations[key] for key in self.inputs}, settings)
        self.trunk = mlp([self.encoder.size, *settings.hidden, 1], settings.activation, 1.0)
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
        """Take in more returns, keeping every value as it is (van Hasselt et al., 2016)."""
        before, first = self.scale, not self.moments.any()
        wide = returns.double()
        self.moments += torch.stack([wide.new_tensor(len(wide)), wide.sum(), wide.square().sum()])
        if not first:
            for parameter in self.trunk[-1].parameters():
                parameter.mul_(before / self.scale)
