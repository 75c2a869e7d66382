"""The rate of a workload's simulator alone: one process on each core, with no policy."""

import multiprocessing
import os
import time

import numpy as np

from greenroom.config.schema import Config
from robots.locomotion import Runner
from robots.recipe import Recipe
from robots.robot import Robot
from robots.task import DEFAULT_TASK

_SECONDS = 4.0


def physics_rate(config: Config) -> float:
    cores = len(os.sched_getaffinity(0))
    with multiprocessing.get_context("spawn").Pool(cores) as pool:
        return sum(pool.starmap(_rate, [(config.robot, config.rollout.shard_size)] * cores, 1))


def _rate(recipe: Recipe, size: int) -> float:
    """Of MuJoCo's own call for Gymnasium's runners, and else of the robot's whole step."""
    robot: Robot = recipe.build(Robot, size)
    rng, action = np.random.default_rng(0), robot.spec.action
    if isinstance(robot, Runner):
        robot.batch = timed = _Timed(robot.batch)
    else:
        timed = _Timed(robot)
    steps, ended, end = 0, np.arange(size), time.monotonic() + _SECONDS
    while time.monotonic() < end:
        if len(ended):
            robot.reset(ended, (steps + ended).tolist(), [DEFAULT_TASK] * len(ended))
        shape = (size, *action.shape)
        if action.choices:
            actions = rng.integers(action.choices, size=shape)
        else:
            actions = rng.uniform(*action.bounds(), shape).astype(np.float32)
        step = (robot if isinstance(robot, Runner) else timed).step(actions)
        steps, ended = steps + size, np.flatnonzero(step.terminated | step.truncated)
    return steps / timed.seconds


class _Timed:
    def __init__(self, inner: object) -> None:
        self._inner, self.seconds = inner, 0.0

    def __getattr__(self, name: str) -> object:
        return getattr(self._inner, name)

    def step(self, *arguments: object, **options: object) -> object:
        start = time.perf_counter()
        result = self._inner.step(*arguments, **options)
        self.seconds += time.perf_counter() - start
        return result
