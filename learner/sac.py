"""Soft actor-critic (Haarnoja et al., 2018), arranged for scarce steps as in RLPD.

That is (Ball et al., 2023): half of each batch from demonstrations, layer-normed critics, and
several updates of the critics for each of the policy.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from learner.adam import Adam
from learner.algorithm import Algorithm, Result, Round, Setup
from learner.q_ensemble import QEnsemble
from learner.sac_settings import SACSettings
from learner.transitions import Transitions
from policies.encoder import Encoder
from policies.policy import Tensors
from policies.squashed import SquashedPolicy
from replay.table import Batch, Draw
from robots.errors import InputError, suggest

TRANSITIONS, DEMONSTRATIONS = "transitions", "demonstrations"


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
        # The target critics share the encoder, as in DrQ-v2.
        self.encoder = Encoder({key: offered[key] for key in seen}, policy.settings)
        size = self.encoder.size + len(policy.log_std)
        self.critics = QEnsemble(self.settings.critics, size, self.settings.critic_hidden)
        self.target_critics = deepcopy(self.critics).requires_grad_(False)
        start = math.log(self.settings.initial_temperature)
        self.log_temperature = nn.Parameter(torch.tensor(start))
        self.to(self.device)
        self._actor_parameters = [*policy.parameters(), self.log_temperature]
        self.policy_adam = Adam(self._actor_parameters)
        self.critic_adam = Adam([*self.encoder.parameters(), *self.critics.parameters()])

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
        settings = self.settings
        steps = self._transitions(round)
        self._update_normalisers(steps)
        figures: dict[str, list[Tensor]] = defaultdict(list)
        errors = []
        for first in range(0, round.updates, settings.policy_every):
            # The policy and the target critics stand still for these updates, so one pass will do.
            count = min(settings.policy_every, round.updates - first)
            group = steps.rows(first, first + count)
            actions = self.policy.own_actions(group.observations, group.actions).chunk(count)
            for update, targets in enumerate(self._targets(group).chunk(count)):
                batch = steps.rows(first + update, first + update + 1)
                errors.append(self._update_critics(batch, actions[update], targets))
            self.target_critics.follow(self.critics, 1 - (1 - settings.target_rate) ** count)
            # A trained policy waits for its new critics, whose first gradients are noise.
            if not self.inherited or self.critic_adam.steps > settings.critic_warmup_updates:
                for name, value in self._update_policy(batch.observations).items():
                    figures[name].append(value)
        error = torch.stack(errors)  # [updates, critics, N]
        metrics = {name: float(torch.stack(values).mean()) for name, values in figures.items()}
        metrics |= {
            "critic_loss": float(error.square().mean()),
            "temperature": float(self.log_temperature.detach().exp()),
            "updates": round.updates,
        }
        priorities = error[..., : settings.batch_size].abs().mean(1).flatten().cpu().numpy()
        prioritised = round.batches[TRANSITIONS].weights is not None
        return Result(metrics, {TRANSITIONS: priorities} if prioritised else {})

    def _transitions(self, round: Round) -> Transitions:
        # The demonstrations may be empty until a person first intervenes.
        batches = [round.batches[name] for name in self._tables if name in round.batches]
        for key in set(self._inputs) - batches[-1].observations.keys():
            raise InputError(
                f"SAC reads {key}, which the demonstrations lack. Leave it out of "
                "policy.observations and learner.critic_observations."
            )
        rewards = [self.rewards(batch) for batch in batches]
        return Transitions.of(batches, rewards, self._inputs, round.updates, self.device)

    @torch.no_grad()
    def _update_normalisers(self, steps: Transitions) -> None:
        observations = steps.rows(0, 1).observations
        self.encoder.update(observations)
        if not self.inherited:  # new statistics would change how a trained policy acts
            self.policy.update_normalisers(observations)

    @torch.no_grad()
    def _targets(self, steps: Transitions) -> Tensor:
        following, critics = steps.next_observations, self.settings.critics
        actions, log_probs = self.policy.sample(following)
        pair = torch.randperm(critics)[:2] if critics > 2 else None  # REDQ (Chen et al., 2021)
        values = self.target_critics(self.encoder(following), actions, pair).amin(0)
        if self.settings.entropy_backup:
            values -= self.log_temperature.exp() * log_probs
        return steps.rewards + self.settings.gamma * (1 - steps.terminated) * values

    def _update_critics(self, batch: Transitions, actions: Tensor, targets: Tensor) -> Tensor:
        """Returns the errors, `[critics, N]`."""
        values = self.critics(self.encoder(batch.observations), actions)
        errors = values.detach() - targets
        values.backward(errors * batch.weights / len(targets))  # the slope of half the mean square
        self.critic_adam.step(self.settings.lr)
        return errors

    def _update_policy(self, observations: Tensors) -> Tensors:
        actions, log_probs = self.policy.sample(observations)
        with torch.no_grad():
            features = self.encoder(observations)
        value, entropy = self.critics(features, actions).mean(), -log_probs.mean()
        excess = entropy.detach() - self.settings.target_entropy * actions.shape[1]
        loss = self.log_temperature * excess - value - self.log_temperature.detach().exp() * entropy
        loss.backward(inputs=self._actor_parameters)
        self.policy_adam.step(self.settings.lr)
        return {"value": value.detach(), "entropy": entropy.detach()}
