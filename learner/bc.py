"""Behaviour cloning: gradient steps on the policy's own imitation loss.

It is DAgger (Ross, Gordon and Bagnell, 2011) when the table it reads grows by an expert's labels.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from learner.adam import Adam
from learner.algorithm import Algorithm, Result, Round, Setup
from learner.hooks import Hooks, Minibatch, mean_metrics, steps_for_hooks
from learner.muon import Muon
from learner.preset import PresetOptimiser, share_of_rate, unless_auto
from learner.sequences import batch_tensors, policy_draw, unroll_batch
from learner.settings import BCSettings
from policies.policy import LossKind, Policy, StochasticPolicy
from policies.predictor import SENTENCE, sentences
from replay.table import DEMONSTRATIONS, VALIDATION, Batch, Draw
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
    def __init__(self, setup: Setup, **settings: Any) -> None:
        super().__init__(setup)
        self.settings = BCSettings(**settings)
        self.tables = setup.tables
        size = unless_auto(self.settings.batch_size, self.policy.batch_size)
        self._draw = policy_draw(self.policy, size, self.settings)
        self._tasks = setup.data.tasks if setup.data else ()
        if len(said := {task.id for task in self._tasks} - {DEFAULT_TASK.id}) == 1:
            self.policy.set_default_task(said.pop())
        # Without the instruction, bfloat16 would be slower than float32.
        able = self.device.type == "cuda" or torch.cpu._is_avx512_bf16_supported()
        self._halved = self.settings.precision == "bfloat16" and able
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
        for first in range(0, len(batch), size):
            loss = self._loss(batch[rows := slice(first, first + size)])
            loss.backward()
            gather = partial(steps_for_hooks, self.policy, batch, rows, self._draw, self.device)
            extra = self.hooks.backward(Minibatch(round, round.updates, gather))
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

    def _set_noise(self) -> None:
        if self.settings.noise and isinstance(self.policy, StochasticPolicy):
            self.policy.limit_noise(self.settings.noise, self.settings.noise)

    def _loss(self, batch: Batch) -> Tensor:
        kind = self.settings.loss
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self._halved):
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
