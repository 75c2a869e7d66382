"""SAC's policy: the built-in network, with noise that depends on the state and a tanh after it."""

import math
from typing import Any

import numpy as np
from torch import Tensor
from torch.nn.functional import softplus

from policies.distributions import Gaussian
from policies.network import NetworkPolicy
from policies.network_predictor import SquashedPredictor
from policies.network_settings import LOG_STD_RANGE
from policies.policy import Tensors
from policies.predictor import Predictor
from robots.errors import InputError
from robots.spec import RobotSpec


class SquashedPolicy(NetworkPolicy):
    numpy_predictor = "policies.network_predictor.SquashedPredictor"

    def __init__(self, spec: RobotSpec, **settings: Any) -> None:
        super().__init__(spec, **settings)
        if self.choices or (np.isinf(self._map.limit) & (self._map.low < self._map.high)).any():
            raise InputError(
                f"policy=squashed, which SAC trains, needs continuous actions with bounds. Those "
                f"of {spec.name} {'are choices' if self.choices else 'have none'}: use PPO."
            )
        if self.chunk > 1:
            raise InputError("policy=squashed needs policy.chunk=1.")
        self.trunk = self._trunk(2 * len(self.log_std))

    def outputs(self, observation: Tensors) -> Tensor:
        return self.distribution(observation).mean.tanh()[:, None]

    def distribution(self, observation: Tensors) -> Gaussian:
        means, shifts = self._last_layer(observation).chunk(2, -1)
        return Gaussian(means, (self.log_std + shifts).clamp(*LOG_STD_RANGE))

    def sample(self, observation: Tensors, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Actions as they would be executed, `[B, action]`, and the draws' log-densities.

        Critics learn from executed actions alone, so they must not be asked about others.
        """
        gaussian = self.distribution(observation)
        raw = gaussian.mean + gaussian.log_std.exp() * noise
        # log(1 - tanh(raw)^2), in a form that stays finite (Haarnoja et al., 2018, appendix C).
        log_det = 2 * (math.log(2) - raw - softplus(-2 * raw))
        log_probs = -(0.5 * (noise.square() + math.log(math.tau)) + gaussian.log_std + log_det)
        return raw.tanh().clamp(*self.own_range(observation)), log_probs.sum(-1)

    def own_actions(self, observation: Tensors, actions: Tensor) -> Tensor:
        """From the robot's units to [-1, 1], both `[B, action]`."""
        return self._outputs_for(observation, actions[:, None])[:, 0]

    def own_range(self, observation: Tensors) -> tuple[Tensor, Tensor]:
        """The least and most that can be executed: near a joint's end, less than [-1, 1]."""
        rows = len(observation[self.inputs[0]])
        low, high = (
            self.own_actions(observation, self.log_std.new_tensor(end).expand(rows, -1))
            for end in (self._map.low, self._map.high)
        )
        return low, high

    def predictor(self) -> Predictor:
        return self._predictor(SquashedPredictor, self._last_layer)
