"""Soft actor-critic (Haarnoja et al., 2018), arranged for scarce steps as in RLPD.

That is (Ball et al., 2023): half of each batch from demonstrations, layer-normed critics, and
several updates of the critics for each of the policy.
"""

import logging
import math
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from learner.algorithm import Algorithm, Result, Round, Setup
from learner.critics import CriticEncoder, QEnsemble
from learner.exploration import exploration_metrics
from learner.finetuning import Cloning, CriticWarmup, for_sac
from learner.hooks import Hooks, Metrics, Minibatch, mean_metrics
from learner.iql import IQLLoss
from learner.kernel.adam import adam_for
from learner.kernel.bfloat16 import is_halved
from learner.kernel.sac import SACKernel
from learner.muon import Muon
from learner.precision import autocast
from learner.sac_loss import SACLoss
from learner.sequences import batch_tensors, policy_draw, unroll
from learner.settings import SACSettings
from learner.shared_cameras import SharedCameras
from policies.mlp import mlp
from policies.overlay import Overlay
from policies.policy import Tensors, evaluating
from policies.residual_head import ResidualHead
from policies.squashed import SquashedPolicy
from replay.table import DEMONSTRATIONS, Batch, Draw
from robots.errors import InputError

log = logging.getLogger(__name__)

TRANSITIONS = "transitions"  # the replay buffer
_BUILT_IN = SquashedPolicy, ResidualHead


class SAC(Algorithm):
    policy: SquashedPolicy | Overlay
    reads_demonstrated_rewards = True  # a subclass that learns its reward does not

    def __init__(self, setup: Setup, **settings: Any) -> None:
        super().__init__(setup)
        if setup.data and setup.data.unrewarded and self.reads_demonstrated_rewards:
            log.warning(
                "The rewards in %s are all 0, so SAC learns that these demonstrations earn "
                "nothing. Record them with rewards, or imitate them with learner=adversarial_sac.",
                ", ".join(setup.data.unrewarded),
            )
        self.settings = own = SACSettings(**settings)
        self.policy = for_sac(setup, own).to(setup.device)
        policy, tables = self.actor, setup.tables
        if isinstance(self.policy, Overlay):
            self._require_stored_rewards("An overlay's steps are in its head's terms")
            if self.policy.settings.kind == "steering":  # no noise lies behind a person's actions
                tables -= {DEMONSTRATIONS}
        warmup = partial(CriticWarmup, steps=own.critic_warmup_updates)
        self.hooks = Hooks(
            replace(setup, policy=policy, tables=tables),
            own.extra_losses,
            warmup=warmup,
            cloning=partial(Cloning, settings=own, kind=own.bc_loss),
        )
        self.inherited = setup.inherited and policy is self.policy  # a head is new
        offline = DEMONSTRATIONS in tables and TRANSITIONS not in tables
        self._tables = [*[TRANSITIONS] * (not offline), *tables & {DEMONSTRATIONS}]
        self._draw = self._transitions_draw()
        # Of the critics and their targets alike, as in DrQ-v2.
        self.encoder = CriticEncoder(policy, own.critic_observations or policy.inputs)
        self._inputs = sorted({*self.encoder.inputs, *policy.inputs})
        # A subclass of the policy may read the pictures itself.
        shared = self.encoder.inputs if own.shared_encoder and type(policy) in _BUILT_IN else ()
        self._cameras = SharedCameras(
            policy, shared, own.feature_cache_bytes * (not setup.augmented)
        )
        self.encoder.borrow(self._cameras.encoders)
        features = self.encoder.core.size
        self.critics = QEnsemble(own, features, len(policy.log_std))
        self.target_critics = deepcopy(self.critics).requires_grad_(False)
        self._target_entropy = own.target_entropy
        if isinstance(policy, ResidualHead):  # or the temperature would chase what it cannot reach
            self._target_entropy = min(own.target_entropy, policy.settings.initial_log_std + 1)
        self.state_values = None
        if own.iql or offline:
            if own.critic_norm == "batch":
                raise InputError(
                    "IQL, which learns from recorded data, judges no successor's action, so it "
                    "has none for a batch norm to measure. Set learner.critic_norm=layer."
                )
            self.state_values = mlp([features, *own.critic_hidden, 1], "relu", 1.0, layer_norm=True)
        self.log_temperature = nn.Parameter(torch.tensor(math.log(own.initial_temperature)))
        self.to(self.device)
        self._build_optimisers()
        self.loss = self._build_loss()
        self._autocast = autocast(own.precision, self.device)

    @property
    def actor(self) -> SquashedPolicy:
        """The part of the policy that learns."""
        return self.policy.head if isinstance(self.policy, Overlay) else self.policy

    def _require_stored_rewards(self, reason: str, remedy: str = "Use learner.sac.SAC.") -> None:
        if type(self).rewards is not SAC.rewards:
            raise InputError(
                f"{reason}, and {type(self).__name__} has rewards of its own. {remedy}"
            )

    def _transitions_draw(self) -> Draw:
        own, draw = self.settings, policy_draw(self.actor, self.settings.batch_size, self.settings)
        if own.n_step > 1 and self.actor.memory_size:
            raise InputError("A policy with memory needs learner.n_step=1.")
        if own.n_step > 1:
            self._require_stored_rewards(
                "A table sums only the stored rewards", "Set learner.n_step=1."
            )
        return replace(draw, transitions=True, n_step=own.n_step, gamma=own.gamma)

    def _build_optimisers(self) -> None:
        adam, lent = adam_for(self.device), self._cameras.parameters()
        acting = [
            *self.actor.parameters(),
            self.log_temperature,
            *self.hooks.trained_with_policy(),
        ]
        kind = partial(Muon, gain=self.settings.muon) if self.settings.muon else adam
        actors = partial(kind, weight_decay=self.settings.policy_weight_decay)
        self.policy_adam = actors(each for each in acting if each not in set(lent))
        judging = nn.ModuleList(filter(None, [self.encoder, self.critics, self.state_values]))
        self.critic_adam = adam(judging.parameters(), weight_decay=self.settings.weight_decay)
        self.camera_adam = actors(lent) if any(each.requires_grad for each in lent) else None

    def _build_loss(self) -> SACLoss | SACKernel:
        networks = self.actor, self.encoder, self.critics, self.target_critics
        if self.state_values:
            return IQLLoss(*networks, self._draw, self._cameras, self.state_values, self.settings)
        if self.settings.kernel and SACKernel.fits(*networks[:3]):
            return SACKernel(*networks, is_halved(self.settings.precision))
        return SACLoss(*networks, self._draw, self._cameras)

    def draws(self) -> Mapping[str, Draw]:
        return self.hooks.draws() | dict.fromkeys(self._tables, self._draw)

    def rewards(self, batch: Batch) -> np.ndarray:
        """`[N]`: what the critics learn from. A subclass may put a learned reward here."""
        if batch.rewards is None:
            raise InputError(
                "SAC needs rewards, and some episodes of data.paths have none. Record them with "
                "the task's rewards, or clone them with +exp=bc policy=squashed and use init_from."
            )
        return batch.rewards

    def update(self, round: Round) -> Result:
        settings, updates, batch = self.settings, round.updates, self._interleaved(round)
        draw, size = self._draw, len(batch) // updates
        burned = size // draw.sequence * draw.burn_in
        self._load(batch, size)
        lr = settings.lr * (1 - round.progress if settings.schedule == "linear" else 1)
        errors, policy_metrics = [], []
        for update in range(updates):
            rows = slice(update * size + burned, (update + 1) * size)
            held = self.hooks.hold_policy(round, int(self.critic_adam.steps))
            with self._autocast():
                errors.append(self.loss.critics_backward(rows, self._targets(rows, round.rng)))
            self.critic_adam.step(lr)
            if self.camera_adam and held:  # it is part of the policy
                self.camera_adam.discard()
            elif self.camera_adam:
                self.camera_adam.step(lr)
            if int(self.critic_adam.steps) % settings.policy_every == 0:
                tau = 1 - (1 - (settings.target_rate or settings.tau)) ** settings.policy_every
                self.loss.update_targets(tau)
                if not held:
                    policy_metrics.append(self._policy_backward(rows, round.rng))
                    gather = partial(self._for_hooks, batch, slice(update * size, rows.stop))
                    policy_metrics[-1] |= self.hooks.backward(Minibatch(round, updates, gather))
                    self.log_temperature.data /= 1 - lr * settings.policy_weight_decay  # exempt
                    self.policy_adam.step(lr)
        td_errors = (
            torch.stack([*map(torch.as_tensor, errors)]).abs().numpy(force=True)
        )  # [updates, critics, N]
        metrics = {"critic_loss": np.square(td_errors).mean(), "temperature": self._temperature}
        metrics |= mean_metrics(policy_metrics) | {"lr": lr, "updates": updates}
        with evaluating(self.actor), torch.no_grad():
            seen, _ = self._for_hooks(batch, slice(0, size))
            metrics |= exploration_metrics(self.actor, seen)
        if round.batches[self._tables[0]].weights is None:
            return Result(metrics)
        by_sequence = td_errors.mean(1).reshape(updates, draw.sequence - draw.burn_in, -1).mean(1)
        return Result(metrics, {TRANSITIONS: by_sequence[:, : draw.sequences(1)].ravel()})

    def _interleaved(self, round: Round) -> Batch:
        """The tables' steps in the order of use: by update, then by time, then by table."""
        shares, layout = [], (round.updates, -1, self._draw.sequence)
        # The demonstrations may be empty until a person first intervenes.
        for batch in (round.batches[name] for name in self._tables if name in round.batches):
            for key in set(self._inputs) - batch.observations.keys():
                raise InputError(
                    f"SAC reads {key}, which the demonstrations lack. Leave it out of "
                    "policy.observations and learner.critic_observations."
                )
            weights = np.ones(len(batch)) if batch.weights is None else batch.weights
            # With a mean of 1, so that priorities do not tilt the balance between the tables.
            weights = (weights / weights.mean()).astype(np.float32)
            rewards = self.rewards(batch.newest(self._draw)) * self.settings.reward_scale
            batch = replace(batch, rewards=rewards.astype(np.float32), weights=weights)
            shares.append(
                batch.map(lambda rows: rows.reshape(*layout, *rows.shape[1:]).swapaxes(1, 2))
            )
        return Batch.joined(shares, axis=2).map(lambda rows: rows.reshape(-1, *rows.shape[3:]))

    def _load(self, batch: Batch, size: int) -> None:
        """Hand the round's steps to the loss, having taken `size` of them into the normalisers."""
        assert batch.next_observations is not None
        observations, following = (
            self._cameras.tensors({key: seen[key] for key in self._inputs})
            for seen in (batch.observations, batch.next_observations)
        )
        observations |= batch_tensors(batch, (), self.device)  # the memory
        sample = {key: value[:size] for key, value in observations.items()}
        self.encoder.update(sample)
        if not self.inherited:  # new statistics would change how a trained policy acts
            self.actor.update_normalisers(sample)
        executed = torch.tensor(batch.actions[:, 0], device=self.device)
        actions = self.actor.own_actions(observations, executed)
        self.policy_adam.gather()  # the kernel writes to their buffers
        self.critic_adam.gather()
        self.loss.load(observations, actions, following, np.asarray(batch.weights))
        assert batch.rewards is not None and batch.terminated is not None
        spans = np.float32(1) if batch.spans is None else batch.spans.astype(np.float32)
        discounts = np.float32(self.settings.gamma) ** spans * ~batch.terminated
        self._rewards: Any = self.loss.array(batch.rewards)
        self._discounts: Any = self.loss.array(discounts)

    def _for_hooks(self, batch: Batch, span: slice) -> tuple[Tensors, torch.Tensor]:
        batch, burn_in = batch[span], self._draw.burn_in
        rows = np.arange(len(batch)).reshape(self._draw.sequence, -1)
        steps = batch_tensors(batch, batch.observations, self.device)
        actions = torch.tensor(batch.actions[rows[burn_in:].ravel(), 0], device=self.device)
        return unroll(self.actor, steps, rows, burn_in)[0], actions

    def _targets(self, rows: slice, rng: np.random.Generator) -> Any:
        """In the loss's own arrays: numpy's for the kernel, and else tensors on the device."""
        pair = rng.permutation(self.settings.critics)[:2]  # as in REDQ (Chen et al., 2021)
        values: Any
        values, log_probs = self.loss.next_values(rows, self._noise(rows, rng), pair)
        lower = (np if isinstance(values, np.ndarray) else torch).minimum(values[0], values[-1])
        following = lower + (1 - self.settings.pessimism) * abs(values[0] - values[-1]) / 2
        if self.settings.entropy_backup:
            following -= self._temperature * log_probs
        return self._rewards[rows] + self._discounts[rows] * following

    def _policy_backward(self, rows: slice, rng: np.random.Generator) -> Metrics:
        noise, pessimism = self._noise(rows, rng), self.settings.policy_pessimism
        with self._autocast():
            value, entropy = self.loss.policy_backward(rows, noise, self._temperature, pessimism)
        assert self.log_temperature.grad is not None
        if not self.state_values:  # IQL has no use for it
            self.log_temperature.grad += entropy - self._target_entropy * noise.shape[1]
        return {"value": value, "entropy": entropy}

    def _noise(self, rows: slice, rng: np.random.Generator) -> np.ndarray:
        shape = (rows.stop - rows.start, *self.actor.spec.action.shape)
        return rng.standard_normal(shape, np.float32)

    @property
    def _temperature(self) -> float:
        return float(np.exp(self.log_temperature.item()))
