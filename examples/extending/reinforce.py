"""An algorithm of your own: the plain policy gradient, with no critic."""

from collections.abc import Mapping

import numpy as np
import torch

from learner.adam import Adam
from learner.advantages import advantages
from learner.algorithm import Algorithm, Result, Round, Setup
from policies.policy import StochasticPolicy, to_tensors
from replay.table import Draw


class Reinforce(Algorithm):
    policy: StochasticPolicy

    def __init__(self, setup: Setup, lr: float = 0.01, gamma: float = 0.7) -> None:
        super().__init__(setup)
        self.lr, self.gamma = lr, gamma
        self.adam = Adam(self.policy.parameters())

    def draws(self) -> Mapping[str, Draw]:
        return {"rollouts": Draw()}

    def update(self, round: Round) -> Result:
        loss = torch.zeros((), device=self.device)
        for rollout in round.rollouts["rollouts"]:
            steps, width = rollout.rewards.shape
            returns = advantages(rollout, np.zeros((steps + 1, width)), np.zeros(1), self.gamma, 1)
            arrays = {key: value[:-1] for key, value in rollout.observations.items()}
            arrays |= {"actions": rollout.sampled_actions, "advantages": returns - returns.mean()}
            rows = {k: v.flatten(0, 1) for k, v in to_tensors(arrays, self.device).items()}
            log_probs = self.policy.distribution(rows).log_prob(rows["actions"])
            loss = loss - (rows["advantages"] * log_probs).mean()
        loss.backward()
        self.adam.step(self.lr)
        return Result({"loss": loss.item()})
