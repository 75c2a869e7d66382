"""Algorithms and loss terms as users would write them."""

import numpy as np
import torch
from torch import nn, optim
from torch.optim import lr_scheduler as schedules

from learner.algorithm import Algorithm, Result
from learner.hooks import Hook
from learner.ppo import PPO
from replay.table import Draw
from robots.spec import STATE

SCHEDULES = {
    "steps": lambda o: schedules.MultiStepLR(o, [2, 4, 4]),
    "cycle": lambda o: schedules.OneCycleLR(o, 0.1, total_steps=20, cycle_momentum=False),
    "numpy": lambda o: schedules.LambdaLR(o, lambda step: np.cos(np.float32(step / 9))),
    "plateau": lambda o: schedules.ReduceLROnPlateau(o, "max", patience=1, threshold=10),
    "sequence": lambda o: schedules.SequentialLR(
        o, [schedules.LinearLR(o, total_iters=2), schedules.CosineAnnealingLR(o, 5)], [2]
    ),
}


class Regression(Algorithm):
    """Fits the policy to noise, with an optimiser that only its scheduler holds."""

    def __init__(self, setup, optimiser="Adam", schedule="steps", lazy=False):
        super().__init__(setup)
        kind = getattr(optim, optimiser)
        self.build = lambda: SCHEDULES[schedule](kind(self.policy.trunk.parameters(), lr=0.01))
        self.held = {"policy": [] if lazy else [self.build()]}

    def draws(self):
        return {"rollouts": Draw()}

    def update(self, round):
        self.held["policy"] = (schedule,) = self.held["policy"] or [self.build()]
        seen = {STATE: torch.randn(8, *self.policy.spec.observations[STATE].shape)}

        def loss():
            self.zero_grad()
            (error := (self.policy(seen) - seen[STATE][:, :1, None]).square().mean()).backward()
            return error

        error = schedule.optimizer.step(loss).item()
        schedule.step(*[error] * isinstance(schedule, schedules.ReduceLROnPlateau))
        return Result({"loss": error})


class TidyPPO(PPO):
    def update(self, round):
        self.zero_grad()
        return super().update(round)


class Pull(Hook):
    """Draws every action to `goal`. It learns that goal twice, and counts its calls."""

    def __init__(self, setup, goal: float, weight: float = 100.0):
        super().__init__(setup)
        self.goal, self.weight = goal, weight
        self.shared, self.apart = nn.Parameter(torch.zeros(())), nn.Parameter(torch.zeros(()))
        self.sgd = optim.SGD([self.apart], lr=0.1, momentum=0.5)
        self.register_buffer("calls", torch.zeros((), dtype=torch.int64))

    def loss(self, minibatch):
        self.calls += 1
        self.sgd.zero_grad()
        (self.apart - self.goal).square().backward()
        self.sgd.step()
        actions = self.policy(minibatch.observations)[:, 0]
        assert actions.shape == minibatch.actions.shape
        loss = self.weight * (actions - self.goal).square().mean() + (self.shared - self.goal) ** 2
        found = {"pulled": actions.mean(), "shared": self.shared, "apart": self.apart}
        return loss, {name: value.item() for name, value in found.items()} | {"calls": self.calls}


class Unnamed(Hook):
    def loss(self, minibatch):
        return self.policy(minibatch.observations).mean()


class Dropout(torch.nn.Dropout):
    def __init__(self, inputs):
        super().__init__(0.5)
