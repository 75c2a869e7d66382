"""Ways to make a run's sets of training and test tasks."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np
from annotated_types import Ge, Gt, Le

from robots.errors import InputError
from robots.seeds import derive_rng
from robots.task import Task


@dataclass(frozen=True)
class TaskSets:
    train: tuple[Task, ...]
    test: tuple[Task, ...] = ()
    weights: tuple[float, ...] | None = None  # of the training tasks; None makes them equal


class TaskSampler(ABC):
    """Built as `cls(**settings)` and asked once, when a run is configured."""

    @abstractmethod
    def sample(self) -> TaskSets: ...


@dataclass(frozen=True)
class WeightedTask(Task):
    weight: float = 1.0


@dataclass(frozen=True)
class TaskList(TaskSampler):
    """Tasks written out, each training one with its weight."""

    train: tuple[WeightedTask, ...]
    test: tuple[Task, ...] = ()

    def sample(self) -> TaskSets:
        train = tuple(Task(task.id, task.params) for task in self.train)
        return TaskSets(train, self.test, tuple(task.weight for task in self.train))


@dataclass(frozen=True)
class TaskRanges(TaskSampler):
    """Tasks whose parameters are uniform within ranges.

    A task depends on `seed`, its set and its number alone, so runs with different seeds meet the
    same tasks, and asking for more of them keeps the first ones.
    """

    ranges: Mapping[str, Any]  # [lowest, highest] for each parameter: two numbers or two lists
    train: Annotated[int, Gt(0), Le(100_000)]
    test: Annotated[int, Ge(0), Le(100_000)] = 0
    fixed: Mapping[str, Any] = field(default_factory=dict)  # parameters that every task has
    seed: int = 0
    prefix: str = ""  # of the ids, which are train_0, train_1, ... and test_0, ...

    def __post_init__(self) -> None:
        if not self.ranges:
            raise InputError("tasks.sampler.ranges is empty. Give {NAME: [lowest, highest], ...}.")
        for name, given in self.ranges.items():
            if name in self.fixed:
                raise InputError(f"tasks.sampler has {name} in both ranges and fixed. Keep one.")
            if not _is_range(given):
                raise InputError(
                    f"tasks.sampler.ranges.{name}={given}: [lowest, highest] is wanted, as two "
                    "numbers or two lists of one length."
                )

    def sample(self) -> TaskSets:
        train = tuple(self._task("train", number) for number in range(self.train))
        return TaskSets(train, tuple(self._task("test", number) for number in range(self.test)))

    def _task(self, kind: str, number: int) -> Task:
        drawn = {}
        for name, (low, high) in self.ranges.items():
            rng = derive_rng(self.seed, f"{kind} task {name}", number)
            drawn[name] = np.asarray(rng.uniform(low, high)).tolist()
        return Task(f"{self.prefix}{kind}_{number}", {**self.fixed, **drawn})


def _is_range(given: Any) -> bool:
    try:
        low, high = corners = np.array(given, float)
    except (TypeError, ValueError):
        return False
    return bool(np.isfinite(corners).all() and np.all(low <= high))
