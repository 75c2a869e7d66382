"""Behaviour cloning: gradient steps on the policy's own imitation loss.

It is DAgger (Ross, Gordon and Bagnell, 2011) when the table it reads grows by an expert's labels.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from learner.adam import Adam
from learner.algorithm import Algorithm, Result, Round, Setup
from learner.feature_cache import FeatureCache
from learner.freezing import CachedForward, freeze
from learner.hooks import Hooks, Minibatch, mean_metrics, steps_for_hooks
from learner.muon import Muon
from learner.precision import autocast
from learner.preset import PresetOptimiser, share_of_rate, unless_auto
from learner.sequences import batch_tensors, policy_draw, unroll_batch
from learner.settings import BCSettings
from policies.policy import LossKind, Policy, StochasticPolicy, evaluating
from policies.predictor import SENTENCE, sentences
from replay.table import DEMONSTRATIONS, VALIDATION, Batch, Draw
from robots.errors import InputError
from robots.task import DEFAULT_TASK, Task


def imitation_loss(
    policy: Policy,
    batch: Batch,
    draw: Draw,
    kind: LossKind,
    device: torch.device,
    tasks: Sequence[Task] = (),
) -> Tensor:
    """`tasks` are those that `batch.tasks` indexes, for a policy that is told them."""
    observation, actions, padding = unroll_batch(policy, batch, draw, policy.inputs, device)
    if policy.reads_task and len(tasks) > 1:
        observation[SENTENCE] = torch.tensor(sentences(tasks)[batch.tasks])
    return policy.imitation_loss(observation, actions, padding, kind)


class BC(Algorithm):
    data_parallel = True

    def __init__(self, setup: Setup, **settings: Any) -> None:
        super().__init__(setup)
        self.settings = BCSettings(**settings)
        self.tables = setup.tables
        size = unless_auto(self.settings.batch_size, self.policy.batch_size)
        self._draw = policy_draw(self.policy, size, self.settings)
        if self._draw.sequences(1) < self.team.size:
            raise InputError(
                f"learner.count={self.team.size} is more than a batch can be split among. Raise "
                "learner.batch_size."
            )
        self._tasks = setup.data.tasks if setup.data else ()
        if len(said := {task.id for task in self._tasks} - {DEFAULT_TASK.id}) == 1:
            self.policy.set_default_task(said.pop())
        self._autocast = autocast(self.settings.precision, self.device)
        frozen = freeze(self.policy, self.settings.frozen)
        cache = FeatureCache(room := self.settings.feature_cache_bytes * (not setup.augmented))
        self._cached = [
            CachedForward(n, self.policy.get_submodule(n), cache) for n in frozen if room
        ]
        self._encoded: set[int] = set()  # steps, by their ids
        self._set_noise()
        self.hooks = Hooks(setup, self.settings.extra_losses)
        own, others = self.settings, [*self.hooks.trained_with_policy()]
        preset = self.policy.training_preset() if own.optimiser == "auto" and not own.muon else None
        self.preset = preset and PresetOptimiser(preset, own, others)
        if not self.preset:
            self.adam = (partial(Muon, gain=own.muon) if own.muon else Adam)(
                [*self.policy.parameters(), *others],
                max_norm=unless_auto(own.max_grad_norm, 1.0),
                weight_decay=unless_auto(own.weight_decay, 0.0),
            )

    def draws(self) -> Mapping[str, Draw]:
        draws = {DEMONSTRATIONS: self._draw}
        if VALIDATION in self.tables:
            draw = policy_draw(self.policy, self.settings.validation_steps, self.settings)
            draws[VALIDATION] = replace(draw, every=self.settings.validation_every)
        return self.hooks.draws() | draws

    def update(self, round: Round) -> Result:
        rates, size, steps = self._learning_rates(round.progress), self._draw.size, []
        batch = round.batches[DEMONSTRATIONS]
        if self.settings.update_normalisers and isinstance(self.policy, StochasticPolicy):
            self.policy.update_normalisers(
                batch_tensors(batch[:size], self.policy.inputs, self.device)
            )
        self._encode_ahead(batch)
        for first in range(0, len(batch), size):
            rows, weight = self._own_rows(batch, slice(first, first + size))
            loss = self._loss(batch[rows])
            loss.backward()
            gather = partial(steps_for_hooks, self.policy, batch, rows, self._draw, self.device)
            extra = self.hooks.backward(Minibatch(round, round.updates, gather))
            self.team.average(self.parameters(), weight)
            if self.preset:
                self.preset.step(rates)
            else:
                self.adam.step(*rates)
            steps.append(extra | {"loss": loss.item()})
        self._set_noise()  # which weight decay would move
        metrics = mean_metrics(steps) | {"lr": rates[0]}
        if VALIDATION in round.batches:
            metrics["validation_loss"] = self._validate(round.batches[VALIDATION])
        return Result(metrics)

    @torch.no_grad()
    def _encode_ahead(self, batch: Batch) -> None:
        """Cache the round's new pictures in full batches, rather than a few in each update."""
        size = self._draw.size
        if len(batch) == size or self._draw.sequence > 1 or not any(c.used for c in self._cached):
            return
        ids, rows = np.unique(batch.ids, return_index=True)
        new = rows[[step not in self._encoded for step in ids.tolist()]]
        self._encoded.update(ids.tolist())
        forked = torch.random.fork_rng(devices=[])
        with forked, evaluating(self.policy):
            for first in range(0, len(new), size):
                self._loss(batch[new[first : first + size]])

    def _own_rows(self, batch: Batch, rows: slice) -> tuple[slice, int]:
        """This learner's whole sequences among those rows, and the actions that they hold."""
        length, (rank, size) = self._draw.sequence, (self.team.rank, self.team.size)
        count = (rows.stop - rows.start) // length
        own = slice(*(rows.start + length * (count * n // size) for n in (rank, rank + 1)))
        return own, int((~batch.padding[own]).sum())

    def _set_noise(self) -> None:
        if self.settings.noise and isinstance(self.policy, StochasticPolicy):
            self.policy.limit_noise(self.settings.noise, self.settings.noise)

    def _loss(self, batch: Batch) -> Tensor:
        kind = self.settings.loss
        with self._autocast():
            return imitation_loss(self.policy, batch, self._draw, kind, self.device, self._tasks)

    @torch.no_grad()
    def _validate(self, batch: Batch) -> float:
        torch.manual_seed(0)  # a loss that draws noise, as diffusion's does, draws the same again
        self.policy.eval()
        size = self._draw.size
        parts = (batch[first : first + size] for first in range(0, len(batch), size))
        total = sum(self._loss(part).item() * len(part) for part in parts)
        self.policy.train()
        return total / len(batch)

    def _learning_rates(self, progress: float) -> list[float]:
        """One for each group of parameters."""
        if self.preset:
            return self.preset.rates(progress)
        return [
            unless_auto(self.settings.lr, 1e-3) * share_of_rate(self.settings.schedule, progress)
        ]
