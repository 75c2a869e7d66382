"""The built-in policy: an encoder, a user's body and a GRU if there are any, and an MLP."""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from policies.action_map import ActionMap
from policies.core import Core
from policies.distributions import Categoricals, Distribution, Gaussian
from policies.encoder import Encoder
from policies.mlp import mlp
from policies.network_predictor import NetworkPredictor
from policies.network_settings import NETWORK_POLICY, NetworkSettings
from policies.policy import LossKind, Moments, StochasticPolicy, Tensors, on_arrays, to_arrays
from policies.predictor import Predictor
from policies.snapshot import Snapshot
from robots.errors import InputError
from robots.recipe import Recipe
from robots.spec import MEMORY, STATE, RobotSpec

_LEAST_LOG_STD = -4.0  # or the likelihood of an action that never varies would grow for ever
_UNROLLED = "unrolled"  # the key of the core's outputs in the steps that `unroll` returns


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
        if self.settings.backbone and self.settings.freeze_backbone:
            cameras = range(len(self.encoder.images))
            self.frozen_modules = tuple(f"encoder.images.{n}.backbone" for n in cameras)
        width = sum(self.choices) if self.choices else spec.action.shape[0]
        self.core = Core(self.encoder.size, self.settings)
        self.memory_size = self.core.memory_size
        if self.memory_size:
            self.settings.require_single_steps()
        self.trunk = self._trunk(self.chunk * width)
        if not self.choices:
            self.log_std = nn.Parameter(torch.full((width,), self.settings.initial_log_std))
            self._map = ActionMap.of(spec, self.inputs, self.chunk)
            self.register_buffer("action_offset", torch.tensor(self._map.initial_offset))
            self.register_buffer("action_scale", torch.tensor(self._map.scale))

    def outputs(self, observation: Tensors) -> Tensor:
        """Means or logits, `[B, chunk, n]`."""
        return self._last_layer(observation).unflatten(-1, (self.chunk, -1))

    def unroll(self, observation: Tensors, first: Tensor) -> tuple[Tensors, Tensor]:
        steps, memories = super().unroll(observation, first)
        if self.memory_size:
            encoded = self.encoder(steps).unflatten(0, first.shape)
            outputs, memories = self.core.unroll(encoded, first, observation.get(MEMORY))
            steps[_UNROLLED] = outputs.flatten(0, 1)
        return steps, memories

    def forward(self, observation: Tensors) -> Tensor:
        outputs = self.outputs(observation)
        if self.choices:
            first = outputs.new_tensor(self.spec.action.low or 0).long()
            return Categoricals(outputs, self.choices).mode() + first
        limit, low, high = map(outputs.new_tensor, (self._map.limit, self._map.low, self._map.high))
        steps = self.action_offset + self.action_scale * outputs.clamp(-limit, limit)
        actions = steps + self._readings(observation)
        if self._map.whole is not None:
            actions = torch.where(outputs.new_tensor(self._map.whole) > 0, actions.round(), actions)
        return actions.clamp(low, high)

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
        elif kind == "l1":
            losses = (outputs - self._outputs_for(observation, actions)).abs().sum(-1)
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
        head = to_arrays({name: v for name, v in self.state_dict().items() if "." not in name})
        recipe = Recipe(NETWORK_POLICY, asdict(self.settings))  # without a subclass's own settings
        predictor = kind(Snapshot(0, head, self.spec, recipe, self.inputs), on_arrays(self, layers))
        predictor.memory_size = self.memory_size  # with the body's
        return predictor

    def _trunk(self, outputs: int) -> nn.Sequential:
        sizes = [self.core.size, *self.settings.hidden, outputs]
        return mlp(sizes, self.settings.activation, 0.01, self.settings.layer_norm)

    def _last_layer(self, observation: Tensors) -> Tensor:
        if not self.memory_size:
            return self.trunk(self.core(self.encoder(observation)))
        if _UNROLLED not in observation:
            raise InputError(
                "This policy is recurrent, and was given steps without its memory. Pass sequences "
                "through policy.unroll first, or use a policy without memory."
            )
        return self.trunk(observation[_UNROLLED])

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
