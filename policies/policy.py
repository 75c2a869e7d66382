"""The interface of a policy: raw observations in, actions in the robot's units out."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from policies.distributions import Distribution
from policies.predictor import Prediction, Predictor
from policies.snapshot import Snapshot
from robots.recipe import Recipe
from robots.spec import Arrays, RobotSpec

type Tensors = dict[str, Tensor]


class Policy(nn.Module, ABC):
    """Built as `cls(spec, **settings)`. Its `state_dict` holds all that it has learned."""

    recipe: Recipe  # how to build it again; set by `build_policy`
    history: int = 1  # observations per call; above 1 they come as [B, history, ...]
    chunk: int = 1  # actions per call

    def __init__(self, spec: RobotSpec) -> None:
        super().__init__()
        self.spec = spec
        self.inputs = tuple(key for key, f in spec.observations.items() if not f.privileged)

    @abstractmethod
    def forward(self, observation: Tensors) -> Tensor:
        """The deterministic actions, `[B, chunk, action]`."""

    def predictor(self) -> Predictor:
        """How actors run it. This one never explores."""
        return _Deterministic(self)

    def snapshot(self, version: int) -> Snapshot:
        return Snapshot(version, to_arrays(self.state_dict()), self.spec, self.recipe, self.inputs)


class StochasticPolicy(Policy):
    """A policy with a likelihood, which PPO can train. Its predictor must sample from it."""

    @abstractmethod
    def distribution(self, observation: Tensors) -> Distribution:
        """Over actions in the policy's own space: those of `Rollout.sampled_actions`."""

    def update_normalisers(self, observation: Tensors) -> None:
        """Take a batch of observations into the running statistics, if there are any."""


def build_policy(recipe: Recipe, spec: RobotSpec) -> Policy:
    policy: Policy = recipe.build(Policy, spec)
    policy.recipe = recipe
    return policy


def restore_policy(snapshot: Snapshot) -> Policy:
    with torch.random.fork_rng(devices=[]):  # the initial weights are thrown away
        policy = build_policy(snapshot.policy, snapshot.spec)
    policy.load_state_dict(to_tensors(snapshot.weights))
    return policy


def to_tensors(arrays: Mapping[str, np.ndarray], device: torch.device | str = "cpu") -> Tensors:
    # Always a copy: Ray's arrays are read-only, and MKL's results can depend on alignment.
    return {key: torch.tensor(value, device=device) for key, value in arrays.items()}


def to_arrays(tensors: Mapping[str, Tensor]) -> Arrays:
    return {key: value.detach().cpu().numpy().copy() for key, value in tensors.items()}


class _Deterministic:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy.eval()
        self.history, self.chunk = policy.history, policy.chunk

    @torch.no_grad()
    def predict(self, observation: Arrays, rng: np.random.Generator | None) -> Prediction:
        inputs = to_tensors({key: observation[key] for key in self._policy.inputs})
        actions = self._policy(inputs).numpy()
        return Prediction(actions, actions[:, 0], np.zeros(len(actions), np.float32))
