"""Proximal policy optimisation (Schulman et al., 2017).

Rollouts may come from an older policy, so that collection can overlap learning. The decoupled
objective (Hilton, Cobbe and Schulman, 2022) makes that cheap: it clips against the policy at the
start of the update, and weights each step by that policy's capped ratio to the one that acted.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from learner.action_bounds import ActionBounds
from learner.advantages import advantages as gae
from learner.algorithm import Algorithm, Result, Round, Setup
from learner.critics import Critic
from learner.exploration import exploration_metrics
from learner.finetuning import Cloning, CriticWarmup, Rehearsal, WarmStart
from learner.hooks import Hooks, Metrics, Minibatch, mean_metrics
from learner.kernel.adam import adam_for
from learner.kernel.ppo import MAX_LOG_RATIO, METRICS, PPOKernel
from learner.precision import autocast
from learner.sequences import FIRST, cut_into_sequences, unroll
from learner.settings import PPOSettings
from learner.symmetry import Symmetry
from policies.encoder import Normaliser
from policies.network import NetworkPolicy
from policies.policy import StochasticPolicy, Tensors, evaluating, to_tensors
from policies.residual import ResidualPolicy
from replay.rollout import Rollout
from replay.step_columns import stored_memory
from replay.table import Draw
from robots.errors import InputError
from robots.spec import HISTORY, MEMORY, Arrays

_NOISE_SAMPLE = 16  # sequences on which exploration is measured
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
    schedule_state = ("adaptive_lr",)
    data_parallel = True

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
            symmetry=partial(Symmetry, weight=own.symmetry),
            bounds=partial(ActionBounds, weight=own.bounds_weight),
        )
        policy, self.inherited = self.hooks.setup.policy, self.hooks.setup.inherited
        if not (isinstance(policy, StochasticPolicy) and policy.chunk == 1):
            raise InputError(
                "PPO needs a policy with a likelihood and policy.chunk=1. Clone any other "
                "first: given as init_from, it is frozen and PPO trains a residual on it."
            )
        self.policy, self.critic = policy, Critic(policy, own).to(self.device)
        trained = [*policy.parameters(), *self.hooks.trained_with_policy()]
        adam = adam_for(self.device)
        self.policy_adam = adam(trained, own.max_grad_norm, epsilon=1e-5)
        self.critic_adam = adam(self.critic.parameters(), own.max_grad_norm, epsilon=1e-5)
        self.register_buffer("adaptive_lr", torch.tensor(own.lr, dtype=torch.float64))
        self.kernel = PPOKernel.of(policy, self.critic, own)
        # A user's layers may have dropout, whose noise would pass for a step that went too far.
        built_in = type(policy) in (NetworkPolicy, ResidualPolicy)
        own_layers = not built_in or policy.recipe.settings.get("body")
        self._remeasures_kl = bool(own_layers and (own.max_kl or own.schedule == "adaptive"))
        self._length = own.sequence_length if self.critic.encoder.core.memory_size else 1
        self._autocast = autocast(own.precision, self.device)
        for module in (*policy.modules(), *self.critic.modules()):
            if isinstance(module, Normaliser):
                module.gather = self.team.concatenate

    def draws(self) -> Mapping[str, Draw]:
        return self.hooks.draws() | {"rollouts": Draw()}

    def update(self, round: Round) -> Result:
        settings, lr = self.settings, self._learning_rate(round.progress)
        rollouts = round.rollouts["rollouts"]
        if self.kernel:
            self.kernel.threads.borrow(round.idle_cores)
        with evaluating(self):
            steps, explained_variance = self._prepare(rollouts)
        if self.kernel:
            self.policy_adam.gather()  # the kernel writes to their buffers
            self.critic_adam.gather()
            self.kernel.load(**vars(steps))
        executed = self._flat([rollout.executed_actions for rollout in rollouts])
        sequences = cut_into_sequences([r.rewards.shape for r in rollouts], self._length)
        counts, total = map(self.team.counts, (sequences.shape[1], len(steps.actions)))
        minibatches = min(max(1, sum(total) // settings.minibatch_size), sum(counts))
        held = stopped = self.hooks.hold_policy(round, int(self.critic_adam.steps))
        for _ in range(settings.epochs):
            epoch = []
            for chosen in self._own_parts(round.rng, counts, minibatches):
                rows = sequences[:, chosen if len(chosen) else [0]]  # which then has no weight
                epoch.append(self._backward(steps, rows))
                if self._remeasures_kl:
                    epoch[-1]["kl"] = self._kl_without_dropout(steps, rows)
                if not held:
                    gather = partial(self._for_hooks, steps, executed, rows)
                    epoch[-1] |= self.hooks.backward(Minibatch(round, minibatches, gather))
                epoch[-1]["kl"] = self.team.average(self.parameters(), len(chosen), epoch[-1]["kl"])
                stopped = stopped or epoch[-1]["kl"] > (settings.max_kl or math.inf)
                self.critic_adam.step(lr)
                if stopped:
                    self.policy_adam.discard()
                else:
                    self.policy_adam.step(lr)
        metrics = mean_metrics(epoch)  # of the last one
        if settings.schedule == "adaptive" and not held:
            self._adapt_learning_rate(metrics["kl"])
        with evaluating(self.policy), torch.no_grad():
            seen, _ = unroll(self.policy, steps.observations, rows[:, :_NOISE_SAMPLE])
            metrics |= exploration_metrics(self.policy, seen)
        return Result(metrics | {"lr": lr, "explained_variance": explained_variance})

    def _own_parts(
        self, rng: np.random.Generator, counts: list[int], minibatches: int
    ) -> Iterator[np.ndarray]:
        """This learner's sequences in each minibatch of an epoch. `counts` has each learner's."""
        order = rng.permutation(sum(counts)) - sum(counts[: self.team.rank])
        for chosen in np.array_split(order, minibatches):
            yield chosen[(chosen >= 0) & (chosen < counts[self.team.rank])]

    def _backward(self, steps: Steps, rows: np.ndarray) -> Metrics:
        """Add the gradient of the clipped objective and the value loss on these sequences."""
        if self.kernel:
            return self.kernel.backward(rows[0])
        clip, index = self.settings.clip, torch.as_tensor(rows.ravel(), device=self.device)
        with self._autocast():
            distribution = self.policy.distribution(
                unroll(self.policy, steps.observations, rows)[0]
            )
            values = self.critic(self.critic.encoder.unroll(steps.observations, rows)[0])
        log_ratio = distribution.log_prob(steps.actions[index]) - steps.log_probs[index]
        log_ratio = log_ratio.clamp(max=MAX_LOG_RATIO)
        ratio, advantages = log_ratio.exp(), steps.advantages[index]
        clipped = ratio.clamp(1 - clip, 1 + clip)
        policy_loss = -torch.minimum(ratio * advantages, clipped * advantages).mean()
        value_loss = 0.5 * (values - steps.targets[index]).square().mean()
        entropy = distribution.entropy().mean()
        (policy_loss + value_loss - self.settings.entropy_weight * entropy).backward()
        kl, clip_share = (ratio - 1 - log_ratio).mean(), (clipped != ratio).float().mean()
        metrics = torch.stack([policy_loss, value_loss, entropy, kl, clip_share])
        return dict(zip(METRICS, metrics.tolist(), strict=True))

    @torch.no_grad()
    def _kl_without_dropout(self, steps: Steps, rows: np.ndarray) -> float:
        with evaluating(self.policy):
            seen, _ = unroll(self.policy, steps.observations, rows)
            log_probs = self.policy.distribution(seen).log_prob(steps.actions[rows.ravel()])
        log_ratio = (log_probs - steps.log_probs[rows.ravel()]).clamp(max=MAX_LOG_RATIO)
        return float((log_ratio.exp() - 1 - log_ratio).mean())

    def _for_hooks(
        self, steps: Steps, executed: Tensor, rows: np.ndarray
    ) -> tuple[Tensors, Tensor]:
        return unroll(self.policy, steps.observations, rows)[0], executed[rows.ravel()]

    @torch.no_grad()
    def _prepare(self, rollouts: Sequence[Rollout]) -> tuple[Steps, float]:
        seen, following = zip(*map(self._inputs, rollouts), strict=True)
        observations = {key: self._flat([arrays[key] for arrays in seen]) for key in seen[0]}
        self.critic.encoder.update(observations)
        if not self.inherited:  # new statistics would change how a trained policy acts
            self.policy.update_normalisers(observations)

        estimates = map(self._estimate, rollouts, seen, following)
        values, advantages = map(self._flat, zip(*estimates, strict=True))
        returns = values + advantages
        all_returns, all_advantages = map(self.team.concatenate, (returns, advantages))
        unexplained = all_advantages.var(0, False) / (all_returns.var(0, False) + 1e-12)
        if self.settings.normalise_rewards:
            self.critic.rescale(all_returns)
        advantages = (advantages - all_advantages.mean()) / (all_advantages.std(0, False) + 1e-8)

        actions = self._flat([rollout.sampled_actions for rollout in rollouts])
        log_probs = self._flat([rollout.log_probs for rollout in rollouts])
        by_person = self._flat([rollout.interventions for rollout in rollouts])
        if self.settings.decoupled or by_person.any():
            sequences = cut_into_sequences([r.rewards.shape for r in rollouts], self._length)
            proximal = self._log_probs(observations, actions, sequences)
            behaviour = torch.where(by_person, proximal, log_probs)
            log_probs = proximal if self.settings.decoupled else behaviour
            importance = (log_probs - behaviour).exp().clamp(max=self.settings.max_importance)
            advantages *= importance * ~by_person
        steps = Steps(observations, actions, log_probs, advantages, returns / self.critic.scale)
        return steps, float(1 - unexplained)

    def _inputs(self, rollout: Rollout) -> tuple[Arrays, Arrays]:
        """What the networks read at each step, `[T, B, ...]`, and what GAE bootstraps from.

        That is where the last row led, and then the final observation of each episode that ended.
        """
        history, finals = self.critic.encoder.settings.history, rollout.final_observations
        seen = {key: value[:-1] for key, value in rollout.observations.items()}
        after = rollout.observations
        if history > 1:
            seen, after = rollout.windows(tuple(seen), history)
            finals = {key: value[rollout.ended] for key, value in after.items()}
        seen |= {key: value for key, value in rollout.extras.items() if not key.startswith(HISTORY)}
        if self.critic.encoder.core.memory_size:
            seen[MEMORY], seen[FIRST] = stored_memory(rollout, self.policy.memory_size)
        return seen, {
            key: np.concatenate([after[key][-1], finals[key]]) for key in self.critic.inputs
        }

    def _estimate(
        self, rollout: Rollout, seen: Arrays, following: Arrays
    ) -> tuple[np.ndarray, np.ndarray]:
        """Values and GAE's advantages, `[T, B]`, in the rewards' own units."""
        length, width = rollout.rewards.shape
        if self.critic.encoder.core.memory_size:
            flat = self._recurrent_values(rollout, seen, following)
        else:
            both = {key: np.concatenate([_merged(seen[key]), v]) for key, v in following.items()}
            flat = self._values(to_tensors(both, self.device))
        values, final_values = np.split(
            flat.cpu().numpy() * self.critic.scale, [(length + 1) * width]
        )
        values = values.reshape(length + 1, width)
        gamma, lam = self.settings.gamma, self.settings.gae_lambda
        return values[:-1], gae(rollout, values, final_values, gamma, lam)

    def _values(self, observations: Tensors) -> Tensor:
        if self.kernel:
            return self.kernel.values(observations)
        parts = self._parts(np.arange(len(observations[self.critic.inputs[0]]))[None])
        return torch.cat(
            [self.critic(self.critic.encoder.unroll(observations, p)[0]) for p in parts]
        )

    def _recurrent_values(self, rollout: Rollout, seen: Arrays, following: Arrays) -> Tensor:
        """Of `seen`, and then of `following`, each with the memory of the step that led to it."""
        encoder, count = self.critic.encoder, rollout.steps
        steps = to_tensors({key: _merged(value) for key, value in seen.items()}, self.device)
        features = torch.empty(count, encoder.core.size, device=self.device)
        memories = torch.empty(count, encoder.core.memory_size, device=self.device)
        for rows in self._parts(cut_into_sequences([rollout.rewards.shape], self._length)):
            found, after = encoder.unroll(steps, rows)
            assert after is not None
            features[rows.ravel()], memories[rows.ravel()] = found, after
        before = np.r_[count - rollout.rewards.shape[1] : count, np.flatnonzero(rollout.ended)]
        beyond = encoder.unroll_next(to_tensors(following, self.device), memories[before])
        return self.critic(torch.cat([features, beyond]))

    def _log_probs(self, observations: Tensors, actions: Tensor, sequences: np.ndarray) -> Tensor:
        if self.kernel:
            return self.kernel.log_probs(observations, actions)
        log_probs = torch.empty(len(actions), device=self.device)
        for rows in self._parts(sequences):
            with self._autocast():  # as in the update, or its first ratios would not be 1
                distribution = self.policy.distribution(unroll(self.policy, observations, rows)[0])
            log_probs[rows.ravel()] = distribution.log_prob(actions[rows.ravel()])
        return log_probs

    def _parts(self, sequences: np.ndarray) -> list[np.ndarray]:
        """A whole round of images may not fit through the networks at once."""
        size = math.ceil(max(self.settings.minibatch_size, 512) / len(sequences))
        return np.split(sequences, range(size, sequences.shape[1], size), axis=1)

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
    return array.reshape(math.prod(array.shape[:2]), *array.shape[2:])
