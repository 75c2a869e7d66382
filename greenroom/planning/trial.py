"""One robot that is tried before a run starts, and the metrics that it then reports."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np

from robots.episodes import Episodes, task_errors
from robots.errors import InputError, suggest
from robots.metrics import EPISODE_METRICS, is_reported
from robots.recipe import Recipe
from robots.robot import Robot
from robots.seeds import derive_seed
from robots.task import Task


@contextmanager
def trial_robot(recipe: Recipe) -> Iterator[Robot]:
    with task_errors("constructor"):
        robot: Robot = recipe.build(Robot, 1)
    try:
        yield robot
    finally:
        robot.stop()


def require_metrics(
    asked: Mapping[str, str], robot: Robot, tasks: Sequence[Task], seed: int
) -> None:
    """`asked` has the setting that asks for each metric, by the name that it is logged under."""
    wanted = {name.split("/", 2)[2]: key for name, key in asked.items() if is_reported(name)}
    reported = _reported(robot, tasks, seed, set(wanted))
    for name, key in wanted.items():
        if name not in reported:
            known = [*EPISODE_METRICS, *sorted(reported)]
            hint = suggest(name, known)
            raise InputError(
                f"{key}: the robot reports no metric {name}. "
                + (f"{hint} " if hint.startswith("Did") else "")
                + f"There are {', '.join(known)}. A Gymnasium task reports the keys in robot.info."
            )


def _reported(robot: Robot, tasks: Sequence[Task], seed: int, wanted: set[str]) -> set[str]:
    """Plays an episode of each task with idle actions, but only until all of `wanted` is seen."""
    episodes, names = Episodes(robot, tasks), set[str]()
    action = robot.spec.action
    highest = action.low if action.choices else action.high  # so the first of any choices
    idle = np.clip(np.zeros((1, *action.shape)), action.low or -np.inf, highest or np.inf)
    for index in range(len(tasks)):
        episodes.start(np.array([0]), [derive_seed(seed, "trial", index)], [index])
        ended = False
        while not (ended or wanted <= names):
            step = episodes.step(idle.astype(action.dtype))
            names.update(step.metrics)
            ended = bool(step.terminated[0] or step.truncated[0])
    return names
