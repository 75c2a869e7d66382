"""One robot that is tried before a run starts, and the metrics that it then reports."""

import pickle
import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

import numpy as np

from robots.episodes import Episodes, task_errors
from robots.errors import InputError, TaskError, suggest
from robots.metrics import EPISODE_METRICS, is_reported
from robots.recipe import Recipe
from robots.robot import Robot
from robots.seeds import derive_seed
from robots.spec import Feature
from robots.task import Task

_REPEATED_STEPS = 2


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
    for index in range(len(tasks)):
        episodes.start(np.array([0]), [derive_seed(seed, "trial", index)], [index])
        ended = False
        while not (ended or wanted <= names):
            step = episodes.step(_idle(robot.spec.action))
            names.update(step.metrics)
            ended = bool(step.terminated[0] or step.truncated[0])
    return names


def repeat_note(episodes: Episodes, seed: int) -> str | None:
    """A warning if the same seed and actions give another start of an episode the second time."""

    def generators() -> dict[str, bytes]:
        states = {"np.random": np.random.get_state(), "random": random.getstate()}  # noqa: NPY002
        return {name: pickle.dumps(state) for name, state in states.items()}

    before = generators()
    with suppress(TaskError):  # `rollout.on_error` says what becomes of that
        if _opening(episodes, seed) != _opening(episodes, seed):
            used = [name for name, state in generators().items() if state != before[name]]
            cause = (
                f"It draws from {' and '.join(used)}, which its seed does not reach"
                if used
                else "It ignores its seed, or carries something over from one episode to the next"
            )
            return (
                f"{episodes.robot.spec.name} does not repeat an episode from the same seed, so "
                f"no run or resume with it will repeat. {cause}. A Gymnasium task should call "
                "super().reset(seed=seed) and draw from self.np_random."
            )
    return None


def _opening(episodes: Episodes, seed: int) -> list[bytes]:
    episodes.start(np.array([0]), [derive_seed(seed, "trial", 0)], [0])
    seen = [value.tobytes() for value in episodes.observation.values()]
    for _ in range(_REPEATED_STEPS):
        step = episodes.step(_idle(episodes.robot.spec.action))
        seen += [value.tobytes() for value in (step.rewards, *step.observation.values())]
        if step.terminated[0] or step.truncated[0]:
            break
    return seen


def _idle(action: Feature) -> np.ndarray:
    """For one robot: as near to 0 as may be, or the first of any choices."""
    if action.choices:
        return np.array([action.low or [0] * len(action.choices)], np.int64)
    return np.clip(np.zeros((1, *action.shape), np.float32), *action.bounds())
