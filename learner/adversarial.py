"""PPO and SAC with a discriminator's reward in place of the task's, which neither ever reads.

Its logit estimates log(expert's density / policy's density). The rewards are those of GAIL (Ho and
Ermon, 2016), AIRL (Fu, Luo and Levine, 2018) and FAIRL (Ghasemipour, Zemel and Gu, 2019).
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot, softplus

from learner.adam import Adam
from learner.algorithm import Result, Round, Setup
from learner.episode_spread import episode_spread
from learner.hooks import mean_metrics
from learner.ppo import PPO
from learner.sac import SAC, TRANSITIONS
from learner.settings import DiscriminatorSettings
from policies.action_map import ActionMap
from policies.encoder import Encoder, Normaliser
from policies.mlp import mlp
from policies.network import NetworkPolicy
from policies.network_settings import INPUT_CLIP, NetworkSettings
from policies.policy import to_tensors
from replay.step_columns import batch_of, steps_of
from replay.table import DEMONSTRATIONS, Batch, Draw
from robots.errors import InputError, suggest
from robots.spec import STATE, Arrays

REWARDS: dict[str, Callable[[Tensor], Tensor]] = {
    "gail": softplus,  # -log(1 - D)
    "airl": lambda logits: logits,  # log D - log(1 - D)
    # The forward KL is the policy's mean of h exp(h), in which h moves with the policy too. Its
    # whole policy gradient is that of the reward exp(h).
    "fairl": torch.exp,
    # The paper holds h fixed. Past h = -1 that pays less for what the policy does too seldom.
    "fairl_original": lambda logits: -logits * logits.exp(),
}


class Discriminator(nn.Module):
    """Tells demonstrated steps from the policy's, and turns its verdict into a reward.

    Both sides go through one encoder, so neither can be told by how it was normalised.
    With `absorbing`, a step that ends its episode leads to a state that is never left, and that
    is judged like any other (Kostrikov et al., 2019).
    """

    def __init__(self, setup: Setup, settings: DiscriminatorSettings, absorbing: bool) -> None:
        super().__init__()
        self.settings, self.absorbing, self._device = settings, absorbing, setup.device
        self._size = self._build_encoders(setup) + absorbing
        self.trunk = mlp([self._size, *settings.hidden, 1], "relu", output_gain=0.1)
        self.to(setup.device)
        self.adam = Adam(self.parameters())

    def _build_encoders(self, setup: Setup) -> int:
        """Returns the size of `_encoded`."""
        spec, policy = setup.spec or setup.policy.spec, setup.policy
        self.inputs = _inputs(setup, self.settings)
        shape = policy.settings if isinstance(policy, NetworkPolicy) else NetworkSettings()
        shape = replace(shape, history=1, focus=(), normalise=True)
        self.encoder = Encoder({key: spec.observations[key] for key in self.inputs}, shape)
        self._action, self._map = spec.action, ActionMap.of(spec, self.inputs, chunk=1)
        width = sum(spec.action.choices or ()) or spec.action.shape[0]
        self.action_normaliser = Normaliser(width, INPUT_CLIP)
        return self.encoder.size + (self.encoder.size if self.settings.state_only else width)

    def expert_steps(self, round: Round, draws: Mapping[str, Draw]) -> Batch:
        return round.batches[DEMONSTRATIONS].newest(draws[DEMONSTRATIONS])

    def learn(self, shown: Batch, own: Batch, rng: np.random.Generator) -> dict[str, float]:
        """A round's gradient steps, on the demonstrations' steps and the policy's own."""
        settings, metrics = self.settings, []
        for update in range(settings.updates):
            sides = [m[rng.integers(len(m), size=settings.batch_size)] for m in (shown, own)]
            for side in sides if update == 0 else ():
                self._update_normalisers(side)
            expert_inputs, policy_inputs = map(self._with_absorbing_states, sides)
            expert_logits, policy_logits = self.trunk(expert_inputs), self.trunk(policy_inputs)
            loss = softplus(-expert_logits).mean() + softplus(policy_logits).mean()
            penalty = self._penalty(expert_inputs, policy_inputs)
            (loss + settings.gradient_penalty * penalty).backward()
            self.adam.step(settings.lr)
            right = (expert_logits > 0).float().mean() + (policy_logits < 0).float().mean()
            metrics.append(
                {
                    "discriminator_loss": loss.item(),
                    "gradient_penalty": penalty.item(),
                    "discriminator_accuracy": right.item() / 2,
                }
            )
        return mean_metrics(metrics)

    @torch.no_grad()
    def rewards(self, steps: Batch) -> np.ndarray:
        """`[N]`."""
        return self._rewards(self._features(steps))

    @torch.no_grad()
    def absorbing_reward(self) -> float:
        """For each step in the absorbing state."""
        return self._rewards(self._absorbing_states(1)).item()

    def _rewards(self, features: Tensor) -> np.ndarray:
        logits = self.trunk(features)[:, 0].clamp(*self.settings.logit_range)
        return REWARDS[self.settings.reward](logits).cpu().numpy()

    def _penalty(self, expert_inputs: Tensor, policy_inputs: Tensor) -> Tensor:
        """The logit's squared gradient, between the two sides. It keeps the reward smooth."""
        if not self.settings.gradient_penalty:
            return expert_inputs.new_zeros(())
        count = min(len(expert_inputs), len(policy_inputs))
        shares = torch.rand(count, 1, device=self._device)
        between = (
            expert_inputs[-count:].lerp(policy_inputs[-count:], shares).detach().requires_grad_()
        )
        (grads,) = torch.autograd.grad(self.trunk(between).sum(), between, create_graph=True)
        return grads.square().sum(-1).mean()

    def _features(self, steps: Batch) -> Tensor:
        encoded = self._encoded(steps)
        return torch.cat([encoded, encoded.new_zeros(len(steps), int(self.absorbing))], -1)

    def _encoded(self, steps: Batch) -> Tensor:
        parts = [self.encoder(self._seen(steps.observations))]
        if self.settings.state_only:
            parts.append(self.encoder(self._seen(steps.next_observations or {})))
        else:
            parts.append(self.action_normaliser(self._actions(steps)))
        return torch.cat(parts, -1)

    def _with_absorbing_states(self, steps: Batch) -> Tensor:
        features = self._features(steps)
        if not self.absorbing:
            return features
        return torch.cat(
            [features, self._absorbing_states(int(np.asarray(steps.terminated).sum()))]
        )

    def _absorbing_states(self, count: int) -> Tensor:
        states = torch.zeros(count, self._size, device=self._device)
        states[:, -1] = 1
        return states

    def _update_normalisers(self, steps: Batch) -> None:
        self.encoder.update(self._seen(steps.observations))
        if not self.settings.state_only:
            self.action_normaliser.update(self._actions(steps))

    def _seen(self, observations: Arrays) -> dict[str, Tensor]:
        return to_tensors({key: observations[key] for key in self.inputs}, self._device)

    def _actions(self, steps: Batch) -> Tensor:
        """Choices one-hot, and position goals as steps: the goal itself is nearly the state."""
        actions = steps.actions[:, 0]
        if choices := self._action.choices:
            chosen = torch.tensor(actions - np.array(self._action.low or 0), device=self._device)
            return torch.cat(list(map(one_hot, chosen.long().T, choices)), -1).float()
        if self._map.joints is not None:
            actions = actions - steps.observations[STATE][:, self._map.joints]
        return torch.tensor(actions, device=self._device)


class MarginalDiscriminator(Discriminator):
    """Tells the target's points from those that the policy's steps lead to."""

    def _build_encoders(self, setup: Setup) -> int:
        assert setup.marginal
        if self.settings.observations:
            raise InputError(
                "With marginal.points the discriminator reads marginal.features. Set "
                "learner.discriminator.observations=null."
            )
        self._marginal, self.settings = setup.marginal, replace(self.settings, state_only=True)
        self.normaliser = Normaliser(len(setup.marginal.names), INPUT_CLIP)
        return len(setup.marginal.names)

    def expert_steps(self, round: Round, draws: Mapping[str, Draw]) -> Batch:
        count = self.settings.updates * self.settings.batch_size
        rows = round.rng.integers(len(self._marginal.points), size=count)
        never, points = np.zeros(count, bool), self._marginal.as_observations(rows)
        return Batch({}, never, never, never, rows, terminated=never, next_observations=points)

    def _encoded(self, steps: Batch) -> Tensor:
        return self.normaliser(self._points(steps))

    def _update_normalisers(self, steps: Batch) -> None:
        self.normaliser.update(self._points(steps))

    def _points(self, steps: Batch) -> Tensor:
        points = self._marginal.visited(steps.next_observations or {})
        return torch.tensor(points, dtype=torch.float32, device=self._device)


def _discriminator(setup: Setup, settings: Mapping[str, Any], absorbing: bool) -> Discriminator:
    kind = MarginalDiscriminator if setup.marginal else Discriminator
    return kind(setup, DiscriminatorSettings(**settings), absorbing)


def _inputs(setup: Setup, settings: DiscriminatorSettings) -> tuple[str, ...]:
    if setup.data is None:
        raise InputError(
            "Adversarial imitation needs demonstrations, as data.paths=[FOLDER], or points to "
            "cover, as marginal.points=FILE."
        )
    offered = setup.data.features
    chosen = settings.observations or [key for key in setup.policy.inputs if key in offered]
    for key in chosen:
        if key not in offered:
            raise InputError(
                f"learner.discriminator.observations: the demonstrations and the robot do not both "
                f"have {key}. {suggest(key, offered)}"
            )
    return tuple(sorted(chosen))


class AdversarialPPO(PPO):
    def __init__(self, setup: Setup, discriminator: Mapping[str, Any], **settings: Any) -> None:
        super().__init__(setup, **settings)
        self.discriminator = _discriminator(setup, discriminator, absorbing=False)
        self._marginal = setup.marginal
        self.reads_demonstrated_actions = (
            DEMONSTRATIONS in self.hooks.draws() or not self.discriminator.settings.state_only
        )

    def draws(self) -> Mapping[str, Draw]:
        if self._marginal:
            return super().draws()
        judging = self.discriminator.settings
        cloned = self.hooks.draws().get(DEMONSTRATIONS, Draw())
        size = max(judging.updates * judging.batch_size, cloned.size)
        return {**super().draws(), DEMONSTRATIONS: replace(cloned, size=size, transitions=True)}

    def update(self, round: Round) -> Result:
        rollouts = round.rollouts["rollouts"]
        own = Batch.joined([batch_of(steps_of(rollout)) for rollout in rollouts])
        shown = self.discriminator.expert_steps(round, self.draws())
        metrics = self.discriminator.learn(shown, own, round.rng)
        rewards = self.discriminator.rewards(own)
        if self._marginal and self._marginal.spread:
            spreads = episode_spread(self._marginal, rollouts, round.rng)
            rewards += self._marginal.spread * spreads
            metrics["episode_spread"] = float(spreads.mean())
        shares = np.split(rewards, np.cumsum([rollout.steps for rollout in rollouts[:-1]]))
        judged = [
            replace(rollout, rewards=share.reshape(rollout.rewards.shape))
            for rollout, share in zip(rollouts, shares, strict=True)
        ]
        result = super().update(replace(round, rollouts={"rollouts": judged}))
        return Result({**result.metrics, **metrics, "imitation_reward": float(rewards.mean())})


class AdversarialSAC(SAC):
    """Discriminator-Actor-Critic (Kostrikov et al., 2019). Steps are judged anew at each draw."""

    reads_demonstrated_rewards = False

    def __init__(
        self, setup: Setup, discriminator: Mapping[str, Any], absorbing: bool, **settings: Any
    ) -> None:
        super().__init__(setup, **settings)
        self.discriminator = _discriminator(setup, discriminator, absorbing)
        self.reads_demonstrated_actions = not self.discriminator.settings.state_only
        if setup.marginal and setup.marginal.spread:
            raise InputError("marginal.spread needs whole rollouts: use adversarial_ppo, or set 0.")
        if absorbing and self.settings.gamma == 1:
            raise InputError("learner.absorbing needs learner.gamma below 1.")

    def update(self, round: Round) -> Result:
        shown = self.discriminator.expert_steps(round, self.draws())
        own = round.batches[TRANSITIONS].newest(self._draw)
        metrics = self.discriminator.learn(shown, own, round.rng)
        if not self.reads_demonstrated_actions:  # so the critics cannot learn from those steps
            round = replace(round, batches={TRANSITIONS: round.batches[TRANSITIONS]})
        result = super().update(round)
        return replace(result, metrics={**result.metrics, **metrics})

    def rewards(self, batch: Batch) -> np.ndarray:
        rewards, gamma = self.discriminator.rewards(batch), self.settings.gamma
        if self.discriminator.absorbing:  # its value is a geometric series: no critic is needed
            rewards[batch.terminated] += gamma * self.discriminator.absorbing_reward() / (1 - gamma)
        return rewards
