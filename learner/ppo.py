"""Proximal policy optimisation (Schulman et al., 2017).

Rollouts may come from an older policy, so that collection can overlap learning. The decoupled
objective (Hilton, Cobbe and Schulman, 2022) makes that cheap: it clips against the policy at the
start of the update, and weights each step by that policy's capped ratio to the one that acted.

With demonstrations, a decaying cloning term keeps the policy near them while it is still weak
(as in Rajeswaran et al., 2018). Rehearsed data has the same term at a constant weight, since
nothing else speaks for the earlier tasks.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from learner.adam import Adam
from learner.advantages import advantages
from learner.algorithm import Algorithm, Result, Round, Setup
from learner.bc import imitation_draw, imitation_loss
from learner.critic import Critic
from learner.ppo_kernel import KernelLoss
from learner.ppo_loss import FIGURES, Steps, TorchLoss
from learner.settings import PPOSettings
from policies.network import NetworkPolicy
from policies.network_settings import NetworkSettings
from policies.policy import StochasticPolicy, Tensors, to_tensors
from policies.residual import ResidualPolicy, with_residual
from replay.rollout import Rollout
from replay.table import DEMONSTRATIONS, REHEARSAL, Draw
from robots.errors import InputError

_ADAPTIVE_FACTOR = 1.5
_ADAPTIVE_RANGE = (1e-6, 1e-2)


class PPO(Algorithm):
    policy: StochasticPolicy
    adaptive_lr: Tensor

    def __init__(self, setup: Setup, **settings: Any) -> None:
        super().__init__(setup)
        self.settings = PPOSettings(**settings)
        self.policy = policy = self._trainable(setup)
        self.corrects = isinstance(policy, ResidualPolicy)
        self.inherited = setup.inherited
        if self.inherited:  # a clone's noise was never tuned for exploring
            policy.limit_noise(*self.settings.starting_noise)
        self.clones = DEMONSTRATIONS in setup.tables and self._bc_weight(0) + self._bc_weight(1) > 0
        self.clones &= not self.corrects  # the frozen policy is what keeps it near them
        share = 0 if self.corrects else setup.rehearsal_share
        self.rehearsal_weight = self.settings.rehearsal_weight * share / (1 - share)
        shape = policy.settings if isinstance(policy, NetworkPolicy) else NetworkSettings()
        shape = replace(shape, hidden=self.settings.critic_hidden or shape.hidden)
        self.critic = Critic(policy.spec, self.settings.critic_observations, shape).to(self.device)
        self.policy_adam = Adam(policy.parameters(), self.settings.max_grad_norm, epsilon=1e-5)
        self.critic_adam = Adam(self.critic.parameters(), self.settings.max_grad_norm, epsilon=1e-5)
        self.register_buffer("adaptive_lr", torch.tensor(self.settings.lr, dtype=torch.float64))
        self.loss: TorchLoss | KernelLoss = TorchLoss(policy, self.critic, self.settings)
        if self.settings.kernel and KernelLoss.fits(policy, self.critic):
            self.loss = KernelLoss(cast(NetworkPolicy, policy), self.critic, self.settings)

    def draws(self) -> Mapping[str, Draw]:
        shown = imitation_draw(self.policy, self.settings.bc_steps)
        cloned = {DEMONSTRATIONS: self.clones, REHEARSAL: self.rehearsal_weight}
        return {"rollouts": Draw()} | {table: shown for table, used in cloned.items() if used}

    def update(self, round: Round) -> Result:
        settings = self.settings
        steps, explained_variance = self._prepare(round.rollouts["rollouts"])
        self.loss.load(steps)
        lr = self._learning_rate(round.progress)
        # A trained policy waits for its new critic, whose first advantages are noise.
        warming_up = self.inherited and round.index < settings.critic_warmup_rounds
        count = len(steps.actions)
        minibatches = max(1, count // settings.minibatch_size)
        bc_weight = self._bc_weight(round.progress) if self.clones and not warming_up else 0.0
        rehearsal_weight = 0.0 if warming_up else self.rehearsal_weight
        held = warming_up
        for _ in range(settings.epochs):
            figures, bc_loss, rehearsal_loss = np.zeros(len(FIGURES)), 0.0, 0.0
            for rows in np.array_split(round.rng.permutation(count), minibatches):
                found = self.loss.backward(rows)
                figures += found / minibatches
                held = held or found[FIGURES.index("kl")] > (settings.max_kl or math.inf)
                if bc_weight:
                    bc_loss += self._clone(round, DEMONSTRATIONS, bc_weight, minibatches)
                if rehearsal_weight:
                    rehearsal_loss += self._clone(round, REHEARSAL, rehearsal_weight, minibatches)
                self.critic_adam.step(lr)
                if held:
                    self.policy_adam.discard()
                else:
                    self.policy_adam.step(lr)
        metrics = dict(zip(FIGURES, figures.tolist(), strict=True))  # of the last epoch
        if bc_weight:
            metrics |= {"bc_loss": bc_loss, "bc_weight": bc_weight}
        if rehearsal_weight:
            metrics |= {"rehearsal_loss": rehearsal_loss, "rehearsal_weight": rehearsal_weight}
        if settings.schedule == "adaptive" and not warming_up:
            self._adapt_learning_rate(metrics["kl"])
        return Result(metrics | {"lr": lr, "explained_variance": explained_variance})

    def _trainable(self, setup: Setup) -> StochasticPolicy:
        """The policy itself if each of its steps has a likelihood, or else a residual on it."""
        policy, settings = setup.policy, self.settings
        if isinstance(policy, ResidualPolicy):
            return policy
        if isinstance(policy, StochasticPolicy) and policy.history == policy.chunk == 1:
            return policy
        if not setup.inherited:
            raise InputError(
                "PPO needs a policy with a likelihood, policy.history=1 and policy.chunk=1. Clone "
                "any other first: given as init_from, it is frozen and PPO trains a residual on it."
            )
        spec = setup.spec or policy.spec
        residual = with_residual(policy, spec, settings.residual_hidden, settings.residual_limit)
        return residual.to(self.device)

    def _clone(self, round: Round, table: str, weight: float, minibatches: int) -> float:
        """Add the cloning term's gradient to that of the loss, whether kernel or torch made it."""
        batch = round.batches[table]
        rows = round.rng.integers(len(batch), size=math.ceil(len(batch) / minibatches))
        loss = imitation_loss(self.policy, batch, rows, "mse", self.device)
        (weight * loss).backward()
        return loss.item() / minibatches

    def _bc_weight(self, progress: float) -> float:
        first, last = self.settings.bc_weight, self.settings.bc_final_weight
        return first + (last - first) * min(1.0, progress / self.settings.bc_decay_share)

    @torch.no_grad()
    def _prepare(self, rollouts: Sequence[Rollout]) -> tuple[Steps, float]:
        seen = [{key: v[:-1] for key, v in r.observations.items()} | r.extras for r in rollouts]
        observations = {key: self._flat([arrays[key] for arrays in seen]) for key in seen[0]}
        self.critic.encoder.update(observations)
        if self.corrects or not self.inherited:  # they would change how a trained policy acts
            self.policy.update_normalisers(observations)

        values, estimates = zip(*map(self._estimate, rollouts), strict=True)
        gains = self._flat(estimates)
        returns = self._flat(values) + gains
        explained_variance = float(1 - gains.var(0, False) / (returns.var(0, False) + 1e-12))
        if self.settings.normalise_rewards:
            self.critic.rescale(returns)
        gains = (gains - gains.mean()) / (gains.std(0, False) + 1e-8)

        actions = self._flat([rollout.sampled_actions for rollout in rollouts])
        log_probs = self._flat([rollout.log_probs for rollout in rollouts])
        by_person = self._flat([rollout.interventions for rollout in rollouts])
        if self.settings.decoupled or by_person.any():
            now = self.loss.log_probs(observations, actions)
            acted = torch.where(by_person, now, log_probs)
            log_probs = now if self.settings.decoupled else acted
            gains *= (log_probs - acted).exp().clamp(max=self.settings.max_importance) * ~by_person
        steps = Steps(observations, actions, log_probs, gains, returns / self.critic.scale)
        return steps, explained_variance

    def _estimate(self, rollout: Rollout) -> tuple[np.ndarray, np.ndarray]:
        """Values and advantages, `[T, B]`, in the rewards' own units."""
        length, width = rollout.rewards.shape
        inputs: Tensors = to_tensors(
            {
                key: np.concatenate([_merged(rollout.observations[key]), final])
                for key, final in rollout.final_observations.items()
                if key in self.critic.inputs
            },
            self.device,
        )
        flat = self.loss.values(inputs).cpu().numpy() * self.critic.scale
        values, final_values = np.split(flat, [(length + 1) * width])
        values = values.reshape(length + 1, width)
        gamma, lam = self.settings.gamma, self.settings.gae_lambda
        return values[:-1], advantages(rollout, values, final_values, gamma, lam)

    def _flat(self, arrays: Sequence[np.ndarray]) -> Tensor:
        return torch.tensor(np.concatenate([_merged(a) for a in arrays]), device=self.device)

    def _learning_rate(self, progress: float) -> float:
        if self.settings.schedule == "linear":
            return self.settings.lr * (1 - progress)
        return float(self.adaptive_lr)

    def _adapt_learning_rate(self, kl: float) -> None:
        if kl > 2 * self.settings.target_kl:
            self.adaptive_lr /= _ADAPTIVE_FACTOR
        elif kl < self.settings.target_kl / 2:
            self.adaptive_lr *= _ADAPTIVE_FACTOR
        self.adaptive_lr.clamp_(*_ADAPTIVE_RANGE)


def _merged(array: np.ndarray) -> np.ndarray:
    """`[T, B, ...]` -> `[T * B, ...]`."""
    return array.reshape(-1, *array.shape[2:])
