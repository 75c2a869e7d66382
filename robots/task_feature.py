"""The task as an observation, for policies that are conditioned on it.

The feature's element names say how to compute it: `id.3` is a bit of the id's hash, and
`params.goal.0` is that number among the parameters. So a checkpoint's or a dataset's spec is all
that anyone needs to encode a task, including one that nobody had thought of when it was made.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from robots.demonstrated_task import DemonstratedTask, SketchLayout
from robots.errors import InputError
from robots.recipe import Recipe
from robots.robot import Step
from robots.seeds import derive_rng, derive_seed
from robots.spec import Arrays, Feature
from robots.task import Task
from robots.wrapper import RobotWrapper

TASK = "observation.task"


def id_feature(size: int) -> Feature:
    return Feature((size,), names=tuple(f"id.{bit}" for bit in range(size)))


def params_feature(task: Task) -> Feature:
    """For tasks that have the numbers that this one has."""
    if not (names := tuple(name for name, _ in _numbers(task.params))):
        raise InputError(
            f"tasks.condition=params, but the task '{task.id}' has no number among its params. "
            "Give it some, or set tasks.condition=id."
        )
    return Feature((len(names),), names=names)


def encode_task(feature: Feature, task: Task, seed: int = 0) -> np.ndarray:
    """`[size]`. The seed chooses among a task's demonstrations."""
    if SketchLayout.of(feature):
        if not isinstance(task, DemonstratedTask):
            raise InputError(f"The policy is shown demonstrations, and '{task.id}' has none.")
        return task.shown(feature, 1, derive_rng(seed, "shown demonstrations"))[0]
    numbers, values = dict(_numbers(task.params)), []
    for name in feature.names or ():
        if name.startswith("id."):
            values.append(derive_seed(0, f"task {task.id} {name}") % 2 * 2 - 1.0)
        elif name in numbers:
            values.append(numbers[name])
        else:
            raise InputError(
                f"The policy is told a task's {name}, which the task '{task.id}' lacks: it has "
                f"{', '.join(numbers) or 'no numbers'}. See tasks.condition."
            )
    return np.array(values, np.float32)


def showing_task(robot: Recipe, feature: Feature | None) -> Recipe:
    """That robot with `feature` as its `observation.task`, or as it is if there is none."""
    if feature is None:
        return robot
    settings = {"robot": robot.to_json(), "feature": feature.to_json()}
    return Recipe(f"{__name__}.{ShowingTask.__name__}", settings)


class ShowingTask(RobotWrapper):
    def __init__(self, size: int, robot: Mapping[str, Any], feature: Mapping[str, Any]) -> None:
        super().__init__(size, robot)
        self._feature = Feature.from_json(feature)
        self.add_feature(TASK, self._feature, "tasks.condition")
        self._codes = np.zeros((size, *self._feature.shape), np.float32)

    def reset(self, rows: np.ndarray, seeds: Sequence[int], tasks: Sequence[Task]) -> Arrays:
        self._codes[rows] = [
            encode_task(self._feature, *pair) for pair in zip(tasks, seeds, strict=True)
        ]
        return {**self.inner.reset(rows, seeds, tasks), TASK: self._codes[rows]}

    def step(self, actions: np.ndarray) -> Step:
        step = self.inner.step(actions)
        return replace(step, observation={**step.observation, TASK: self._codes.copy()})


def _numbers(value: Any, name: str = "params") -> Iterator[tuple[str, float]]:
    if isinstance(value, Mapping):
        for key in sorted(value):
            yield from _numbers(value[key], f"{name}.{key}")
    elif isinstance(value, list | tuple | np.ndarray):
        for position, inner in enumerate(value):
            yield from _numbers(inner, f"{name}.{position}")
    elif isinstance(value, int | float | np.number):
        yield name, float(value)
