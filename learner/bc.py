"""Behaviour cloning: gradient steps on the policy's own imitation loss.

It is DAgger (Ross, Gordon and Bagnell, 2011) when the table it reads grows by an expert's labels.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from learner.adam import Adam
from learner.algorithm import Algorithm, Result, Round, Setup
from learner.hooks import Hooks, Minibatch, mean_metrics, steps_for_hooks
from learner.muon import Muon
from learner.sequences import batch_tensors, policy_draw, unroll_batch
from learner.settings import BCSettings
from policies.policy import LossKind, Policy, StochasticPolicy
from replay.table import DEMONSTRATIONS, VALIDATION, Batch, Draw


def imitation_loss(
    policy: Policy, batch: Batch, draw: Draw, kind: LossKind, device: torch.device
) -> Tensor:
    return policy.imitation_loss(*unroll_batch(policy, batch, draw, policy.inputs, device), kind)


class BC(Algorithm):
    def __init__(self, setup: Setup, **settings: Any) -> None:
        super().__init__(setup)
        self.settings = BCSettings(**settings)
        self.tables = setup.tables
        self._draw = policy_draw(self.policy, self.settings.batch_size, self.settings)
        self._set_noise()
        self.hooks = Hooks(setup, self.settings.extra_losses)
        optimiser = partial(Muon, gain=self.settings.muon) if self.settings.muon else Adam
        self.adam = optimiser(
            [*self.policy.parameters(), *self.hooks.trained_with_policy()],
            max_norm=self.settings.max_grad_norm,
            weight_decay=self.settings.weight_decay,
        )

    def draws(self) -> Mapping[str, Draw]:
        draws = {DEMONSTRATIONS: self._draw}
        if VALIDATION in self.tables:
            draw = policy_draw(self.policy, self.settings.validation_steps, self.settings)
            draws[VALIDATION] = replace(draw, every=self.settings.validation_every)
        return self.hooks.draws() | draws

    def update(self, round: Round) -> Result:
        lr, size, steps = self._learning_rate(round.progress), self._draw.size, []
        batch = round.batches[DEMONSTRATIONS]
        if self.settings.update_normalisers and isinstance(self.policy, StochasticPolicy):
            self.policy.update_normalisers(
                batch_tensors(batch[:size], self.policy.inputs, self.device)
            )
        for first in range(0, len(batch), size):
            loss = self._loss(batch[rows := slice(first, first + size)])
            loss.backward()
            gather = partial(steps_for_hooks, self.policy, batch, rows, self._draw, self.device)
            extra = self.hooks.backward(Minibatch(round, round.updates, gather))
            self.adam.step(lr)
            steps.append(extra | {"loss": loss.item()})
        self._set_noise()  # which weight decay would move
        metrics = mean_metrics(steps) | {"lr": lr}
        if VALIDATION in round.batches:
            metrics["validation_loss"] = self._validate(round.batches[VALIDATION])
        return Result(metrics)

    def _set_noise(self) -> None:
        if self.settings.noise and isinstance(self.policy, StochasticPolicy):
            self.policy.limit_noise(self.settings.noise, self.settings.noise)

    def _loss(self, batch: Batch) -> Tensor:
        return imitation_loss(self.policy, batch, self._draw, self.settings.loss, self.device)

    @torch.no_grad()
    def _validate(self, batch: Batch) -> float:
        torch.manual_seed(0)  # a loss that draws noise, as diffusion's does, draws the same again
        self.policy.eval()
        size = self._draw.size
        parts = (batch[first : first + size] for first in range(0, len(batch), size))
        total = sum(self._loss(part).item() * len(part) for part in parts)
        self.policy.train()
        return total / len(batch)

    def _learning_rate(self, progress: float) -> float:
        shares = {
            "constant": 1,
            "linear": 1 - progress,
            "cosine": (1 + math.cos(math.pi * progress)) / 2,
        }
        return self.settings.lr * shares[self.settings.schedule]
