"""Settings that name a metric, checked against what the robot reports in a trial episode."""

from collections.abc import Mapping, Sequence

import numpy as np

from robots.episodes import Episodes
from robots.errors import InputError, suggest
from robots.metrics import EPISODE_METRICS, logged_name
from robots.recipe import Recipe
from robots.robot import Robot
from robots.seeds import derive_seed
from robots.task import Task


def require_metrics(
    section: str, named: Mapping[str, str], recipe: Recipe, tasks: Sequence[Task], seed: int
) -> None:
    """`named` holds names of metrics under `section`, `train` or `eval`, by their config keys."""
    prefix = f"{section}/metrics/"
    logged = {key: logged_name(section, name) for key, name in named.items()}
    wanted = {key: name.removeprefix(prefix) for key, name in logged.items() if prefix in name}
    reported = _reported(recipe, tasks, seed, set(wanted.values())) if wanted else set()
    for key, name in wanted.items():
        if name not in reported:
            known = [*EPISODE_METRICS, *sorted(reported)]
            hint = suggest(name, known)
            raise InputError(
                f"{key}={named[key]}: the robot reports no such metric. "
                + (f"{hint} " if hint.startswith("Did") else "")
                + f"There are {', '.join(known)}. A Gymnasium task reports the keys in robot.info."
            )


def _reported(recipe: Recipe, tasks: Sequence[Task], seed: int, wanted: set[str]) -> set[str]:
    """Plays an episode of each task with idle actions, but only until all of `wanted` is seen."""
    episodes, names = Episodes(recipe.build(Robot, 1), tasks), set[str]()
    action = episodes.robot.spec.action
    highest = action.low if action.choices else action.high  # so the first of any choices
    idle = np.clip(np.zeros((1, *action.shape)), action.low or -np.inf, highest or np.inf)
    try:
        for index in range(len(tasks)):
            episodes.start(np.array([0]), [derive_seed(seed, "trial", index)], [index])
            ended = False
            while not (ended or wanted <= names):
                step = episodes.step(idle.astype(action.dtype))
                names.update(step.metrics)
                ended = bool(step.terminated[0] or step.truncated[0])
    finally:
        episodes.robot.stop()
    return names
