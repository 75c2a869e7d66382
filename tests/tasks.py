"""Small Gymnasium tasks whose right answers are known."""

import os
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

from robots.recipe import Recipe


def gym_robot(name, **kwargs):
    return Recipe("robots.gym.GymRobot", {"id": f"tests.tasks:{name}-v0", "kwargs": kwargs})


def gym_words(name, **kwargs):
    settings = [f"robot.kwargs.{key}={value}" for key, value in kwargs.items()]
    return ["robot=gym", f"robot.id=tests.tasks:{name}-v0", *settings]


class Counting(gymnasium.Env):
    """Pays 1 a step and shows the step's number. A task's `length` ends it for good."""

    observation_space = spaces.Box(0, np.inf, (1,))
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, length=None, blind=False, fault=None, fault_at=3, seconds=0):
        self.length, self.blind, self.seconds = length, blind, seconds
        self.fault, self.fault_at = fault, fault_at

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count, self.end = 0, (options or {}).get("length", self.length)
        return self.observe(), {}

    def step(self, action):
        time.sleep(self.seconds)
        self.count += 1
        observation, reward = self.observe(), 1.0
        if self.count == self.fault_at:
            if self.fault == "raise":
                raise ZeroDivisionError("the gearbox jammed")
            if self.fault == "crash":
                os._exit(9)
            reward = np.nan if self.fault == "reward" else reward
            observation = observation * np.nan if self.fault == "observation" else observation
        return observation, reward, self.count == self.end, False, {}

    def observe(self):
        return np.array([0 if self.blind else self.count], np.float32)


class Unrepeatable(Counting):
    def observe(self):
        return np.random.default_rng().random(1, np.float32)


class Matching(gymnasium.Env):
    """One step: name the picture's bright corner and the hint. `secret` gives both away."""

    observation_space = spaces.Dict(
        camera=spaces.Box(0, 255, (3, 8, 8), np.uint8),
        hint=spaces.Discrete(3),
        secret=spaces.Box(0, 3, (2,)),
    )
    action_space = spaces.MultiDiscrete([2, 3], start=[0, 5])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.answer = self.np_random.integers([2, 3])
        camera = np.zeros((3, 8, 8), np.uint8)
        camera[:, :4, 4 * self.answer[0] : 4 * self.answer[0] + 4] = 255
        self.seen = {"camera": camera, "hint": self.answer[1], "secret": self.answer.astype("f4")}
        return self.seen, {}

    def step(self, action):
        assert self.action_space.contains(action)
        right = action - [0, 5] == self.answer
        return self.seen, float(right.mean()), True, False, {"is_success": right.all()}


class Gated(Counting):
    """Its steps wait for as long as a file exists."""

    def __init__(self, gate):
        super().__init__(length=3)
        self.gate = Path(gate)

    def step(self, action):
        while self.gate.exists():
            time.sleep(0.01)
        return super().step(action)


for task in (Counting, Unrepeatable, Matching, Gated):
    gymnasium.register(f"{task.__name__}-v0", task)
