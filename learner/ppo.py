"""Proximal policy optimisation (Schulman et al., 2017).

Rollouts may come from an older policy, so that collection can overlap learning. The decoupled
objective (Hilton, Cobbe and Schulman, 2022) makes that cheap: it clips against the policy at the
start of the update, and weights each step by that policy's capped ratio to the one that acted.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from learner.adam import Adam
from learner.advantages import advantages as gae
from learner.algorithm import Algorithm, Result, Round, Setup
from learner.critics import Critic
from learner.finetuning import Cloning, CriticWarmup, Rehearsal, WarmStart, has_step_likelihood
from learner.hooks import Hooks, Metrics, Minibatch, mean_metrics
from learner.ppo_kernel import MAX_LOG_RATIO, METRICS, PPOKernel
from learner.settings import PPOSettings
from policies.policy import StochasticPolicy, Tensors, to_tensors
from replay.rollout import Rollout
from replay.table import Draw
from robots.errors import InputError

_ADAPTIVE_FACTOR = 1.5
_ADAPTIVE_RANGE = (1e-6, 1e-2)


@dataclass(frozen=True)
class Steps:
    """One round's steps, flat: every tensor is `[N, ...]`."""

    observations: Tensors
    actions: Tensor
    log_probs: Tensor  # under the policy that the update stays close to
    advantages: Tensor  # times each step's importance weight
    targets: Tensor  # returns, in the critic's units


class PPO(Algorithm):
    policy: StochasticPolicy
    adaptive_lr: Tensor

    def __init__(self, setup: Setup, **settings: Any) -> None:
        super().__init__(setup)
        self.settings = own = PPOSettings(**settings)
        self.hooks = Hooks(
            setup,
            own.extra_losses,
            warmup=partial(CriticWarmup, rounds=own.critic_warmup_rounds),
            warm_start=partial(WarmStart, settings=own),
            cloning=partial(Cloning, settings=own),
            rehearsal=partial(Rehearsal, settings=own),
        )
        policy, self.inherited = self.hooks.setup.policy, self.hooks.setup.inherited
        if not (isinstance(policy, StochasticPolicy) and has_step_likelihood(policy)):
            raise InputError(
                "PPO needs a policy with a likelihood, policy.history=1 and policy.chunk=1. Clone "
                "any other first: given as init_from, it is frozen and PPO trains a residual on it."
            )
        self.policy, self.critic = policy, Critic(policy, own).to(self.device)
        trained = [*policy.parameters(), *self.hooks.trained_with_policy()]
        self.policy_adam = Adam(trained, own.max_grad_norm, epsilon=1e-5)
        self.critic_adam = Adam(self.critic.parameters(), own.max_grad_norm, epsilon=1e-5)
        self.register_buffer("adaptive_lr", torch.tensor(own.lr, dtype=torch.float64))
        self.kernel = PPOKernel.of(policy, self.critic, own)

    def draws(self) -> Mapping[str, Draw]:
        return self.hooks.draws() | {"rollouts": Draw()}

    def update(self, round: Round) -> Result:
        settings, lr = self.settings, self._learning_rate(round.progress)
        steps, explained_variance = self._prepare(round.rollouts["rollouts"])
        if self.kernel:
            self.policy_adam.gather()  # the kernel writes to their buffers
            self.critic_adam.gather()
            self.kernel.load(**vars(steps))
        executed = self._flat([rollout.executed_actions for rollout in round.rollouts["rollouts"]])
        count = len(steps.actions)
        minibatches = max(1, count // settings.minibatch_size)
        held = stopped = self.hooks.hold_policy(round, int(self.critic_adam.steps))
        for _ in range(settings.epochs):
            epoch = []
            for rows in np.array_split(round.rng.permutation(count), minibatches):
                epoch.append(
                    self.kernel.backward(rows) if self.kernel else self._backward(steps, rows)
                )
                if not held:
                    gather = partial(self._for_hooks, steps, executed, rows)
                    epoch[-1] |= self.hooks.backward(Minibatch(round, minibatches, gather))
                stopped = stopped or epoch[-1]["kl"] > (settings.max_kl or math.inf)
                self.critic_adam.step(lr)
                if stopped:
                    self.policy_adam.discard()
                else:
                    self.policy_adam.step(lr)
        metrics = mean_metrics(epoch)  # of the last one
        if settings.schedule == "adaptive" and not held:
            self._adapt_learning_rate(metrics["kl"])
        return Result(metrics | {"lr": lr, "explained_variance": explained_variance})

    def _backward(self, steps: Steps, rows: np.ndarray) -> Metrics:
        """Add the gradient of the clipped objective and the value loss on these steps."""
        clip, index = self.settings.clip, torch.as_tensor(rows, device=self.device)
        observations = {key: value[index] for key, value in steps.observations.items()}
        distribution = self.policy.distribution(observations)
        log_ratio = distribution.log_prob(steps.actions[index]) - steps.log_probs[index]
        log_ratio = log_ratio.clamp(max=MAX_LOG_RATIO)
        ratio, advantages = log_ratio.exp(), steps.advantages[index]
        clipped = ratio.clamp(1 - clip, 1 + clip)
        policy_loss = -torch.minimum(ratio * advantages, clipped * advantages).mean()
        value_loss = 0.5 * (self.critic(observations) - steps.targets[index]).square().mean()
        entropy = distribution.entropy().mean()
        (policy_loss + value_loss - self.settings.entropy_weight * entropy).backward()
        kl, clip_share = (ratio - 1 - log_ratio).mean(), (clipped != ratio).float().mean()
        values = torch.stack([policy_loss, value_loss, entropy, kl, clip_share])
        return dict(zip(METRICS, values.tolist(), strict=True))

    def _for_hooks(
        self, steps: Steps, executed: Tensor, rows: np.ndarray
    ) -> tuple[Tensors, Tensor]:
        return {key: value[rows] for key, value in steps.observations.items()}, executed[rows]

    @torch.no_grad()
    def _prepare(self, rollouts: Sequence[Rollout]) -> tuple[Steps, float]:
        seen = [{key: v[:-1] for key, v in r.observations.items()} | r.extras for r in rollouts]
        observations = {key: self._flat([arrays[key] for arrays in seen]) for key in seen[0]}
        self.critic.encoder.update(observations)
        if not self.inherited:  # new statistics would change how a trained policy acts
            self.policy.update_normalisers(observations)

        values, advantages = map(self._flat, zip(*map(self._estimate, rollouts), strict=True))
        returns = values + advantages
        explained_variance = float(1 - advantages.var(0, False) / (returns.var(0, False) + 1e-12))
        if self.settings.normalise_rewards:
            self.critic.rescale(returns)
        advantages = (advantages - advantages.mean()) / (advantages.std(0, False) + 1e-8)

        actions = self._flat([rollout.sampled_actions for rollout in rollouts])
        log_probs = self._flat([rollout.log_probs for rollout in rollouts])
        by_person = self._flat([rollout.interventions for rollout in rollouts])
        if self.settings.decoupled or by_person.any():
            proximal = self._log_probs(observations, actions)
            behaviour = torch.where(by_person, proximal, log_probs)
            log_probs = proximal if self.settings.decoupled else behaviour
            importance = (log_probs - behaviour).exp().clamp(max=self.settings.max_importance)
            advantages *= importance * ~by_person
        steps = Steps(observations, actions, log_probs, advantages, returns / self.critic.scale)
        return steps, explained_variance

    def _estimate(self, rollout: Rollout) -> tuple[np.ndarray, np.ndarray]:
        """Values and GAE's advantages, `[T, B]`, in the rewards' own units."""
        length, width = rollout.rewards.shape
        inputs = {
            key: np.concatenate([_merged(rollout.observations[key]), final])
            for key, final in rollout.final_observations.items()
            if key in self.critic.inputs
        }
        flat = self._values(to_tensors(inputs, self.device)).cpu().numpy() * self.critic.scale
        values, final_values = np.split(flat, [(length + 1) * width])
        values = values.reshape(length + 1, width)
        gamma, lam = self.settings.gamma, self.settings.gae_lambda
        return values[:-1], gae(rollout, values, final_values, gamma, lam)

    def _values(self, observations: Tensors) -> Tensor:
        if self.kernel:
            return self.kernel.values(observations)
        return torch.cat([self.critic(part) for part in self._parts(observations)])

    def _log_probs(self, observations: Tensors, actions: Tensor) -> Tensor:
        if self.kernel:
            return self.kernel.log_probs(observations, actions)
        parts = self._parts(observations | {"action": actions})
        return torch.cat([self.policy.distribution(p).log_prob(p["action"]) for p in parts])

    def _parts(self, steps: Tensors) -> list[Tensors]:
        size = max(self.settings.minibatch_size, 512)  # a whole round of images may not fit
        columns = [value.split(size) for value in steps.values()]
        return [dict(zip(steps, part, strict=True)) for part in zip(*columns, strict=True)]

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
