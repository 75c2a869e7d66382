"""Soft actor-critic (Haarnoja et al., 2018), arranged for scarce steps as in RLPD.

That is (Ball et al., 2023): half of each batch from demonstrations, layer-normed critics, and
several updates of the critics for each of the policy.
"""

import math
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import nn

from learner.adam import Adam
from learner.algorithm import Algorithm, Result, Round, Setup
from learner.q_ensemble import QEnsemble
from learner.sac_kernel import KernelLoss
from learner.sac_loss import Networks, TorchLoss
from learner.settings import SACSettings
from learner.transitions import Transitions
from policies.encoder import Encoder
from policies.policy import Tensors
from policies.squashed import SquashedPolicy
from replay.table import DEMONSTRATIONS, Batch, Draw
from robots.errors import InputError, suggest

TRANSITIONS = "transitions"


class SAC(Algorithm):
    policy: SquashedPolicy

    def __init__(self, setup: Setup, **settings: Any) -> None:
        super().__init__(setup)
        policy = setup.policy
        if not isinstance(policy, SquashedPolicy):
            remedy = (
                "init_from must name a run of SAC, or of BC with policy=squashed. To learn from "
                "another policy, record it and give the episodes as data.paths."
                if setup.inherited
                else "Set policy=squashed."
            )
            raise InputError(f"SAC cannot train a {type(policy).__name__}. {remedy}")
        self.settings = SACSettings(**settings)
        self.inherited = setup.inherited
        self._tables = [TRANSITIONS, *setup.tables & {DEMONSTRATIONS}]
        offered, seen = policy.spec.observations, self.settings.critic_observations or policy.inputs
        for key in set(seen) - offered.keys():
            raise InputError(
                f"learner.critic_observations: {policy.spec.name} has no {key}. "
                f"{suggest(key, offered)}"
            )
        self._inputs = sorted({*seen, *policy.inputs})
        self.encoder = Encoder({key: offered[key] for key in seen}, policy.settings)
        sizes = self.encoder.size, len(policy.log_std)
        self.critics = QEnsemble(self.settings.critics, *sizes, self.settings.critic_hidden)
        self.target_critics = deepcopy(self.critics).requires_grad_(False)
        start = math.log(self.settings.initial_temperature)
        self.log_temperature = nn.Parameter(torch.tensor(start))
        self.to(self.device)
        self.policy_adam = Adam([*policy.parameters(), self.log_temperature])
        self.critic_adam = Adam(
            [*self.encoder.parameters(), *self.critics.parameters()],
            weight_decay=self.settings.weight_decay,
        )
        networks = Networks(policy, self.encoder, self.critics, self.target_critics)
        by_hand = self.settings.kernel and KernelLoss.fits(networks)
        self.loss = KernelLoss(networks) if by_hand else TorchLoss(networks)

    def draws(self) -> Mapping[str, Draw]:
        return dict.fromkeys(self._tables, Draw(self.settings.batch_size, transitions=True))

    def rewards(self, batch: Batch) -> np.ndarray:
        """`[N]`: what the critics learn from. A subclass may put a learned reward here."""
        if batch.rewards is None:
            raise InputError(
                "SAC needs rewards, and some episodes of data.paths have none. Record them with "
                "the task's rewards, or clone them with +exp=bc policy=squashed and use init_from."
            )
        return batch.rewards

    def update(self, round: Round) -> Result:
        settings, updates = self.settings, round.updates
        steps = self._transitions(round)
        size = len(steps.rewards) // updates
        self._update_normalisers({key: value[:size] for key, value in steps.observations.items()})
        self.loss.load(steps)
        lr = settings.lr * (1 - round.progress if settings.schedule == "linear" else 1)
        errors, figures = [], []
        for update in range(updates):
            rows = slice(update * size, (update + 1) * size)
            errors.append(self.loss.critics_backward(rows, self._targets(steps, rows, round.rng)))
            self.critic_adam.step(lr)
            done = int(self.critic_adam.steps)
            if done % settings.policy_every == 0:
                kept = (1 - settings.target_rate) ** settings.policy_every
                self.target_critics.follow(self.critics, 1 - kept)
                # A trained policy waits for its new critics, whose first slopes are noise.
                if not self.inherited or done > settings.critic_warmup_updates:
                    figures.append(self._policy_backward(rows, round.rng))
                    self.policy_adam.step(lr)
        error = np.abs(errors)  # [updates, critics, N]
        metrics = {"critic_loss": np.square(error).mean(), "temperature": self._temperature}
        if figures:
            metrics["value"], metrics["entropy"] = np.mean(figures, axis=0)
        priorities = {}
        if round.batches[TRANSITIONS].weights is not None:
            priorities[TRANSITIONS] = error[..., : settings.batch_size].mean(1).ravel()
        return Result(metrics | {"lr": lr, "updates": updates}, priorities)

    def _transitions(self, round: Round) -> Transitions:
        # The demonstrations may be empty until a person first intervenes.
        batches = [round.batches[name] for name in self._tables if name in round.batches]
        for key in set(self._inputs) - batches[-1].observations.keys():
            raise InputError(
                f"SAC reads {key}, which the demonstrations lack. Leave it out of "
                "policy.observations and learner.critic_observations."
            )
        batches = [replace(batch, rewards=self.rewards(batch)) for batch in batches]
        return Transitions.of(batches, self._inputs, round.updates, self.device)

    def _update_normalisers(self, observations: Tensors) -> None:
        self.encoder.update(observations)
        if not self.inherited:  # new statistics would change how a trained policy acts
            self.policy.update_normalisers(observations)

    def _targets(self, steps: Transitions, rows: slice, rng: np.random.Generator) -> np.ndarray:
        pair = rng.permutation(self.settings.critics)[:2]  # as in REDQ (Chen et al., 2021)
        values, log_probs = self.loss.next_values(rows, self._noise(rows, rng), pair)
        following = values.min(0) - self.settings.entropy_backup * self._temperature * log_probs
        return steps.rewards[rows] + self.settings.gamma * following * ~steps.terminated[rows]

    def _policy_backward(self, rows: slice, rng: np.random.Generator) -> tuple[float, float]:
        noise = self._noise(rows, rng)
        value, entropy = self.loss.policy_backward(rows, noise, self._temperature)
        assert self.log_temperature.grad is not None
        self.log_temperature.grad += entropy - self.settings.target_entropy * noise.shape[1]
        return value, entropy

    def _noise(self, rows: slice, rng: np.random.Generator) -> np.ndarray:
        shape = (rows.stop - rows.start, *self.policy.spec.action.shape)
        return rng.standard_normal(shape, np.float32)

    @property
    def _temperature(self) -> float:
        return float(np.exp(self.log_temperature.item()))
