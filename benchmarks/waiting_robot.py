"""A robot that waits where a simulator would compute, so that two cores can stand in for many."""

import time
from collections.abc import Sequence

import numpy as np

from robots.robot import Robot, Step
from robots.spec import STATE, Arrays, Feature, RobotSpec
from robots.task import Task

STEP_SECONDS = 0.02


class WaitingRobot(Robot):
    """With HalfCheetah's sizes, so the learner has the reference workload's work to do."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        action = Feature((6,), low=(-1.0,) * 6, high=(1.0,) * 6)
        self.spec = RobotSpec("waiting", {STATE: Feature((17,))}, action)
        self._state = np.zeros((size, 17), np.float32)
        self._never = np.zeros(size, bool)

    def reset(self, rows: np.ndarray, seeds: Sequence[int], tasks: Sequence[Task]) -> Arrays:
        self._state[rows] = [np.random.default_rng(seed).normal(size=17) for seed in seeds]
        return {STATE: self._state[rows]}

    def step(self, actions: np.ndarray) -> Step:
        time.sleep(STEP_SECONDS)
        self._state[:, :6] = actions
        return Step({STATE: self._state.copy()}, actions[:, 0], self._never, self._never, actions)

    def get_state(self) -> Arrays:
        return {"state": self._state.copy()}

    def set_state(self, state: Arrays) -> None:
        self._state = state["state"].copy()
