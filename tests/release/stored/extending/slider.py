"""A robot of your own: a point on a line that is paid for staying near the middle."""

from collections.abc import Sequence

import numpy as np

from robots.robot import Robot, Step
from robots.spec import STATE, Arrays, Feature, RobotSpec
from robots.task import Task


class Slider(Robot):
    time_limit = 20
    spec = RobotSpec("slider", {STATE: Feature((1,))}, Feature((1,), low=(-1,), high=(1,)), fps=10)

    def __init__(self, size: int, speed: float = 0.2) -> None:
        super().__init__(size)
        self.speed = speed
        self.positions = np.zeros((size, 1), np.float32)

    def reset(self, rows: np.ndarray, seeds: Sequence[int], tasks: Sequence[Task]) -> Arrays:
        self.positions[rows, 0] = [np.random.default_rng(seed).uniform(-1, 1) for seed in seeds]
        return {STATE: self.positions[rows]}

    def step(self, actions: np.ndarray) -> Step:
        self.positions += self.speed * actions
        distances = np.abs(self.positions[:, 0])
        terminated, truncated = np.zeros((2, self.size), bool)
        observation = {STATE: self.positions.copy()}
        return Step(observation, -distances, terminated, truncated, actions, distances < 0.1)
