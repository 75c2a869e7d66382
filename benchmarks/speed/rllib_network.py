"""Greenroom's network as an RLlib module: its own have no initial noise, nor a small image."""

from typing import Any

import torch
from gymnasium import spaces
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor, nn

from benchmarks.speed.peer import PixelFeatures
from policies.mlp import mlp


class _Tower(nn.Module):
    def __init__(self, space: Any, policy: dict[str, Any], outputs: int, gain: float) -> None:
        super().__init__()
        self.pixels = None
        if isinstance(space, spaces.Dict):
            self.pixels = PixelFeatures([space["image"].shape], space["state"].shape[0], policy)
        inputs = self.pixels.size if self.pixels else space.shape[0]
        self.trunk = mlp([inputs, *policy["hidden"], outputs], policy["activation"], gain)

    def forward(self, seen: Any) -> Tensor:
        return self.trunk(
            self.pixels(seen["state"], seen["image"]) if self.pixels else seen.float()
        )


class Network(TorchRLModule, ValueFunctionAPI):
    def setup(self) -> None:
        policy, actions = self.model_config["policy"], self.action_space
        self.chooses = isinstance(actions, spaces.Discrete)
        width = int(actions.n) if self.chooses else actions.shape[0]
        self.actor = _Tower(self.observation_space, policy, width, 0.01)
        self.critic = _Tower(self.observation_space, policy, 1, 1.0)
        if not self.chooses:
            self.log_std = nn.Parameter(torch.full((width,), policy["initial_log_std"]))

    def _forward(self, batch: dict[str, Any], **_: Any) -> dict[str, Tensor]:
        outputs = self.actor(batch[Columns.OBS])
        if not self.chooses:
            outputs = torch.cat([outputs, self.log_std.expand_as(outputs)], -1)
        return {Columns.ACTION_DIST_INPUTS: outputs}

    def compute_values(self, batch: dict[str, Any], embeddings: Any = None) -> Tensor:
        return self.critic(batch[Columns.OBS])[:, 0]
