"""Tells demonstrated steps from the policy's, and turns its verdict into a reward.

Its logit estimates log(expert's density / policy's density). The rewards are those of GAIL (Ho and
Ermon, 2016), AIRL (Fu, Luo and Levine, 2018) and FAIRL (Ghasemipour, Zemel and Gu, 2019).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot, softplus

from learner.adam import Adam
from learner.algorithm import Setup
from learner.settings import DiscriminatorSettings
from policies.action_map import ActionMap
from policies.encoder import Encoder
from policies.mlp import mlp
from policies.network import NetworkPolicy
from policies.network_settings import INPUT_CLIP, NetworkSettings
from policies.normaliser import Normaliser
from policies.policy import to_tensors
from replay.table import Batch
from robots.errors import InputError, suggest
from robots.spec import STATE, Arrays

REWARDS: dict[str, Callable[[Tensor], Tensor]] = {
    "gail": softplus,  # -log(1 - D)
    "airl": lambda logits: logits,  # log D - log(1 - D)
    "fairl": lambda logits: -logits * logits.exp(),
}


@dataclass(frozen=True)
class Moves:
    """`[N, ...]`: all that is judged of some steps. There is no place for a task's reward."""

    observations: Arrays
    actions: np.ndarray
    next_observations: Arrays
    terminated: np.ndarray

    @classmethod
    def of(cls, batch: Batch) -> Self:
        assert batch.next_observations is not None and batch.terminated is not None
        return cls(
            batch.observations, batch.actions[:, 0], batch.next_observations, batch.terminated
        )

    def __len__(self) -> int:
        return len(self.terminated)

    def __getitem__(self, rows: np.ndarray) -> "Moves":
        return Moves(
            {key: value[rows] for key, value in self.observations.items()},
            self.actions[rows],
            {key: value[rows] for key, value in self.next_observations.items()},
            self.terminated[rows],
        )


class Discriminator(nn.Module):
    """Both sides go through one encoder, so neither can be told by how it was normalised.

    With `absorbing`, a step that ends its episode leads to a state that is never left, and that
    is judged like any other (Kostrikov et al., 2019).
    """

    def __init__(self, setup: Setup, settings: DiscriminatorSettings, absorbing: bool) -> None:
        super().__init__()
        self.settings, self.absorbing, self._device = settings, absorbing, setup.device
        spec, policy = setup.spec or setup.policy.spec, setup.policy
        self.inputs = _inputs(setup, settings)
        shape = policy.settings if isinstance(policy, NetworkPolicy) else NetworkSettings()
        shape = replace(shape, history=1, focus=(), normalise=True)
        self.encoder = Encoder({key: spec.observations[key] for key in self.inputs}, shape)
        self._action, self._map = spec.action, ActionMap.of(spec, self.inputs, chunk=1)
        width = sum(spec.action.choices or ()) or spec.action.shape[0]
        self.action_normaliser = Normaliser(width, INPUT_CLIP)
        second = self.encoder.size if settings.state_only else width
        self._size = self.encoder.size + second + absorbing
        self.trunk = mlp([self._size, *settings.hidden, 1], "relu", output_gain=0.1)
        self.to(setup.device)
        self.adam = Adam(self.parameters())

    def learn(self, shown: Moves, own: Moves, rng: np.random.Generator) -> dict[str, float]:
        """A round's gradient steps, on the demonstrations' steps and the policy's own."""
        settings, figures = self.settings, []
        for update in range(settings.updates):
            sides = [m[rng.integers(len(m), size=settings.batch_size)] for m in (shown, own)]
            for side in sides if update == 0 else ():
                self._update_normalisers(side)
            experts, policys = map(self._with_absorbing_states, sides)
            expert_logits, policy_logits = self.trunk(experts), self.trunk(policys)
            loss = softplus(-expert_logits).mean() + softplus(policy_logits).mean()
            penalty = self._penalty(experts, policys)
            (loss + settings.gradient_penalty * penalty).backward()
            self.adam.step(settings.lr)
            right = (expert_logits > 0).float().mean() + (policy_logits < 0).float().mean()
            figures.append([loss.item(), penalty.item(), right.item() / 2])
        names = ("discriminator_loss", "gradient_penalty", "discriminator_accuracy")
        return dict(zip(names, np.mean(figures, axis=0).tolist(), strict=True))

    @torch.no_grad()
    def rewards(self, moves: Moves) -> np.ndarray:
        """`[N]`."""
        return self._rewards(self._features(moves))

    @torch.no_grad()
    def absorbing_reward(self) -> float:
        """For each step in the absorbing state."""
        return self._rewards(self._absorbing_states(1)).item()

    def _rewards(self, features: Tensor) -> np.ndarray:
        logits = self.trunk(features)[:, 0].clamp(*self.settings.logit_range)
        return REWARDS[self.settings.reward](logits).cpu().numpy()

    def _penalty(self, experts: Tensor, policys: Tensor) -> Tensor:
        """The logit's squared slope, between the two sides. It keeps the reward smooth."""
        if not self.settings.gradient_penalty:
            return experts.new_zeros(())
        count = min(len(experts), len(policys))
        shares = torch.rand(count, 1, device=self._device)
        between = experts[-count:].lerp(policys[-count:], shares).detach().requires_grad_()
        (slopes,) = torch.autograd.grad(self.trunk(between).sum(), between, create_graph=True)
        return slopes.square().sum(-1).mean()

    def _features(self, moves: Moves) -> Tensor:
        parts = [self.encoder(self._seen(moves.observations))]
        if self.settings.state_only:
            parts.append(self.encoder(self._seen(moves.next_observations)))
        else:
            parts.append(self.action_normaliser(self._actions(moves)))
        return torch.cat([*parts, parts[0].new_zeros(len(moves), int(self.absorbing))], -1)

    def _with_absorbing_states(self, moves: Moves) -> Tensor:
        features = self._features(moves)
        if not self.absorbing:
            return features
        return torch.cat([features, self._absorbing_states(int(moves.terminated.sum()))])

    def _absorbing_states(self, count: int) -> Tensor:
        states = torch.zeros(count, self._size, device=self._device)
        states[:, -1] = 1
        return states

    def _update_normalisers(self, moves: Moves) -> None:
        self.encoder.update(self._seen(moves.observations))
        if not self.settings.state_only:
            self.action_normaliser.update(self._actions(moves))

    def _seen(self, observations: Arrays) -> dict[str, Tensor]:
        return to_tensors({key: observations[key] for key in self.inputs}, self._device)

    def _actions(self, moves: Moves) -> Tensor:
        """Choices one-hot, and position goals as steps: the goal itself is nearly the state."""
        actions = moves.actions
        if choices := self._action.choices:
            chosen = torch.tensor(actions - np.array(self._action.low or 0), device=self._device)
            return torch.cat(list(map(one_hot, chosen.long().T, choices)), -1).float()
        if self._map.joints is not None:
            actions = actions - moves.observations[STATE][:, self._map.joints]
        return torch.tensor(actions, device=self._device)


def _inputs(setup: Setup, settings: DiscriminatorSettings) -> tuple[str, ...]:
    if setup.data is None:
        raise InputError("Adversarial imitation needs demonstrations: give data.paths=[FOLDER].")
    offered = setup.data.features
    chosen = settings.observations or [key for key in setup.policy.inputs if key in offered]
    for key in chosen:
        if key not in offered:
            raise InputError(
                f"learner.discriminator.observations: the demonstrations and the robot do not both "
                f"have {key}. {suggest(key, offered)}"
            )
    return tuple(sorted(chosen))
