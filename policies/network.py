"""The built-in policy: an MLP over normalised vectors and, if there are any, encoded images."""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from policies.action_map import ActionMap
from policies.distributions import Categoricals, Distribution, Gaussian
from policies.encoder import Encoder
from policies.mlp import mlp
from policies.network_predictor import NetworkPredictor
from policies.network_settings import NETWORK_POLICY, NetworkSettings
from policies.policy import LossKind, Moments, StochasticPolicy, Tensors, to_arrays, to_tensors
from policies.predictor import Predictor
from policies.snapshot import Snapshot
from robots.recipe import Recipe
from robots.spec import STATE, Arrays, RobotSpec

_LEAST_LOG_STD = -4.0  # or the likelihood of an action that never varies would grow for ever


class NetworkPolicy(StochasticPolicy):
    """Gaussian for continuous actions, categorical for choices."""

    numpy_predictor = "policies.network_predictor.NetworkPredictor"
    # The offset and scale are learned from demonstrations where the actions have no bounds.
    action_offset: Tensor
    action_scale: Tensor

    def __init__(self, spec: RobotSpec, **settings: Any) -> None:
        super().__init__(spec)
        self.settings = NetworkSettings(**settings)
        self.inputs = self.settings.inputs(spec)
        self.history, self.chunk = self.settings.history, self.settings.chunk
        self.choices = spec.action.choices
        self.encoder = Encoder({key: spec.observations[key] for key in self.inputs}, self.settings)
        width = sum(self.choices) if self.choices else spec.action.shape[0]
        sizes = [self.encoder.size, *self.settings.hidden, self.chunk * width]
        self.trunk = mlp(sizes, self.settings.activation, output_gain=0.01)
        if not self.choices:
            self.log_std = nn.Parameter(torch.full((width,), self.settings.initial_log_std))
            self._map = ActionMap.of(spec, self.inputs, self.chunk)
            self.register_buffer("action_offset", torch.tensor(self._map.offset))
            self.register_buffer("action_scale", torch.tensor(self._map.scale))

    def outputs(self, observation: Tensors) -> Tensor:
        """Means or logits, `[B, chunk, n]`."""
        return self.trunk(self.encoder(observation)).unflatten(-1, (self.chunk, -1))

    def forward(self, observation: Tensors) -> Tensor:
        outputs = self.outputs(observation)
        if self.choices:
            first = outputs.new_tensor(self.spec.action.low or 0).long()
            return Categoricals(outputs, self.choices).mode() + first
        limit, low, high = map(outputs.new_tensor, (self._map.limit, self._map.low, self._map.high))
        steps = self.action_offset + self.action_scale * outputs.clamp(-limit, limit)
        return (steps + self._readings(observation)).clamp(low, high)

    def distribution(self, observation: Tensors) -> Distribution:
        first = self.outputs(observation)[:, 0]
        return Categoricals(first, self.choices) if self.choices else Gaussian(first, self.log_std)

    def update_normalisers(self, observation: Tensors) -> None:
        self.encoder.update(observation)

    @torch.no_grad()
    def limit_noise(self, least: float, most: float) -> None:
        if not self.choices:
            self.log_std.clamp_(math.log(least), math.log(most))

    def fit(self, statistics: Mapping[str, Moments]) -> None:
        tensor = self.encoder.normaliser.mean.new_tensor
        self.encoder.fit(statistics)
        if not self.choices:
            # A scale of 0 holds an action that never varied at exactly its value.
            free, action = np.isinf(self._map.limit), statistics["action"]
            self.action_offset.copy_(tensor(np.where(free, action.mean, self._map.offset)))
            self.action_scale.copy_(tensor(np.where(free, action.std, self._map.scale)))

    def imitation_loss(
        self, observation: Tensors, actions: Tensor, padding: Tensor, kind: LossKind
    ) -> Tensor:
        """Per element, in the network's own action space. Choices take the likelihood always."""
        outputs = self.outputs(observation)
        if self.choices:
            chosen = actions - actions.new_tensor(self.spec.action.low or 0)
            losses = -Categoricals(outputs, self.choices).log_prob(chosen)
        elif kind == "mse":
            losses = (outputs - self._outputs_for(observation, actions)).square().sum(-1)
        else:
            gaussian = Gaussian(outputs, self.log_std.clamp(min=_LEAST_LOG_STD))
            losses = -gaussian.log_prob(self._outputs_for(observation, actions))
        real = ~padding
        return (losses * real).sum() / (real.sum() * actions.shape[-1])

    def predictor(self) -> Predictor:
        return self._predictor(NetworkPredictor, self.outputs)

    def _predictor(
        self, kind: type[NetworkPredictor], layers: Callable[[Tensors], Tensor]
    ) -> Predictor:
        """torch runs the layers, and numpy samples from their outputs."""

        @torch.no_grad()
        def network(observation: Arrays) -> np.ndarray:
            return layers(to_tensors({key: observation[key] for key in self.inputs})).numpy()

        head = to_arrays({name: v for name, v in self.state_dict().items() if "." not in name})
        recipe = Recipe(NETWORK_POLICY, asdict(self.settings))  # without a subclass's own settings
        return kind(Snapshot(0, head, self.spec, recipe, self.inputs), network)

    def _outputs_for(self, observation: Tensors, actions: Tensor) -> Tensor:
        """The inverse of `forward`: the outputs that come nearest to these actions."""
        steps = actions - self._readings(observation) - self.action_offset
        limit = steps.new_tensor(self._map.limit)
        outputs = torch.where(self.action_scale > 0, steps / self.action_scale, 0.0)
        return outputs.clamp(-limit, limit)

    def _readings(self, observation: Tensors) -> Tensor | float:
        """The joints that position goals are steps from, `[B, 1, action]`."""
        if self._map.joints is None:
            return 0.0
        state = observation[STATE]
        return (state[:, -1] if self.history > 1 else state)[:, None, self._map.joints]
