"""Short ways to start and drive the simulated robots."""

from pathlib import Path

import numpy as np
import yaml

from robots.recipe import Recipe
from robots.robot import Robot
from robots.spec import STATE
from robots.task import DEFAULT_TASK

CONF = Path(__file__).parents[2] / "conf"


def shipped(group, name, **settings):
    section = yaml.safe_load((CONF / group / f"{name}.yaml").read_text())
    return Recipe.from_json(section | settings)


def build(name, size, **settings):
    return shipped("robot", name, **settings).build(Robot, size)


def start(robot, seeds=None, task=DEFAULT_TASK):
    seeds = range(robot.size) if seeds is None else seeds
    return robot.reset(np.arange(robot.size), seeds, [task] * robot.size)


def to_action(robot, observation, moves):
    """`moves`, from -1 to 1, as a policy would send them."""
    if robot.spec.action.max_step is not None:
        moves = observation[STATE] + moves * robot.spec.action.max_step
    return moves.astype(np.float32)


def play(robot, observation, act, steps):
    """The last of `steps` steps."""
    for _ in range(steps):
        step = robot.step(act(observation))
        observation = step.observation
    return step
