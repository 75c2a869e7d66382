"""The episodes under way on a batch of robots: limits, checks, totals, saving and restoring."""

import traceback
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from robots.errors import InputError, TaskError
from robots.robot import Robot, Step
from robots.spec import Arrays
from robots.state import nest, unnest
from robots.task import Task

DEFAULT_TIME_LIMIT = 1000


class Episodes:
    """Drives a robot. The caller starts a new episode in each row that ends."""

    def __init__(self, robot: Robot, tasks: Sequence[Task], longest: int | None = None) -> None:
        self.robot = robot
        self.tasks = tasks
        self.time_limit = robot.time_limit or DEFAULT_TIME_LIMIT
        if longest:
            self.time_limit = min(longest, self.time_limit)
        self.observation: Arrays = {  # [B, ...] what the next action answers
            key: np.zeros((robot.size, *feature.shape), feature.dtype)
            for key, feature in robot.spec.observations.items()
        }
        self.seeds = np.zeros(robot.size, np.int64)
        self.task_indices = np.zeros(robot.size, np.int32)
        self.lengths = np.zeros(robot.size, np.int64)
        self.returns = np.zeros(robot.size, np.float64)
        # Kept only for a robot that cannot save its state.
        self._actions: deque[np.ndarray] = deque(maxlen=self.time_limit)
        self._plays_again = not robot.saves_state
        self._settings: dict[str, float] = {}  # a curriculum's
        # Those of each action that is kept, after those of the reset before the oldest.
        self._past_settings: deque[dict[str, float]] = deque(maxlen=self.time_limit + 1)

    def adjust(self, settings: Mapping[str, float]) -> None:
        """The robot is told only when a value has changed. Call it before the first reset too."""
        if settings != self._settings:
            self._settings = dict(settings)
            with task_errors("adjust"):
                self.robot.adjust(dict(settings))
        if not self._past_settings:
            self._past_settings.append(self._settings)

    def start(self, rows: np.ndarray, seeds: Sequence[int], task_indices: Sequence[int]) -> None:
        self.seeds[rows], self.task_indices[rows] = seeds, task_indices
        self.lengths[rows], self.returns[rows] = 0, 0.0
        self._reset(rows)

    def step(self, actions: np.ndarray) -> Step:
        """The robot's step, with the time limit applied. Raises TaskError if the robot does."""
        self._past_settings.append(self._settings)
        try:
            step = self.robot.step(actions)
        except Exception:
            with task_errors("step"):  # entered only now, since it would cost every step
                raise
        if self._plays_again:
            self._actions.append(actions)
        self.lengths += 1
        self.returns += step.rewards
        self.observation = step.observation
        cut = step.truncated | (self.lengths >= self.time_limit)
        return replace(step, truncated=cut & ~step.terminated) if np.count_nonzero(cut) else step

    def faults(self, step: Step) -> dict[int, str]:
        """What is not finite in a step, by row."""
        return _not_finite({"reward": step.rewards, **step.observation})

    def get_state(self) -> Arrays:
        state = {name: getattr(self, name).copy() for name in _COUNTERS}
        state |= nest("observation", {key: v.copy() for key, v in self.observation.items()})
        longest = int(self.lengths.max()) if self._plays_again else 0
        past = list(self._past_settings)[-longest - 1 :] if self._settings else []
        state |= nest("settings", {key: np.array([s[key] for s in past]) for key in self._settings})
        if not self._plays_again:
            return state | nest("robot", self.robot.get_state() or {})
        return state | {"actions": np.array(list(self._actions)[len(self._actions) - longest :])}

    def set_state(self, state: Arrays) -> bool:
        """Go back to `state`. False if the robot, played again, ended up somewhere else."""
        for name in _COUNTERS:
            setattr(self, name, state[name].copy())
        columns = {key: values.tolist() for key, values in unnest("settings", state).items()}
        past = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        self.adjust(past[0] if past else {})
        self._reset(np.arange(self.robot.size))
        saved = {key: value.copy() for key, value in unnest("observation", state).items()}
        if not self._plays_again:
            self.robot.set_state(unnest("robot", state))
            self.observation = saved
            return True
        self._play_again(state["actions"], past)
        return all(np.array_equal(self.observation[key], saved[key]) for key in saved)

    def _play_again(self, actions: np.ndarray, settings: list[dict[str, float]]) -> None:
        """Step all rows together, starting each one's episode so that all arrive at once."""
        self._actions = deque(actions.copy(), maxlen=self.time_limit)
        for played, action in enumerate(self._actions, start=1):
            self.adjust(settings[played] if settings else {})
            self._past_settings.append(self._settings)
            with task_errors("step"):
                step = self.robot.step(action)
            self.observation = step.observation
            starting = self.lengths == len(actions) - played
            if (again := starting | step.terminated | step.truncated).any():
                self._reset(np.flatnonzero(again))

    def _reset(self, rows: np.ndarray) -> None:
        tasks = [self.tasks[index] for index in self.task_indices[rows]]
        with task_errors("reset"):
            first = self.robot.reset(rows, self.seeds[rows].tolist(), tasks)
            # Copied, because the caller may be keeping these as final observations.
            self.observation = {key: value.copy() for key, value in self.observation.items()}
            for key, value in self.observation.items():
                value[rows] = first[key]
        for fault in _not_finite(first).values():
            raise TaskError(f"{fault} after a reset")


_COUNTERS = ("seeds", "task_indices", "lengths", "returns")


def _not_finite(fields: Arrays) -> dict[int, str]:
    found = {}
    for name, values in fields.items():
        if values.dtype.kind == "f" and np.count_nonzero(np.isfinite(values)) < values.size:
            for row, *element in np.argwhere(~np.isfinite(values)).tolist()[::-1]:
                value = values[(row, *element)]
                found[row] = f"{name}{element or ''} is {'NaN' if np.isnan(value) else value}"
    return found


@contextmanager
def task_errors(method: str) -> Iterator[None]:
    """Report what a robot's own code raises as a TaskError, with its traceback as a note."""
    try:
        yield
    except (InputError, TaskError):
        raise
    except Exception as cause:
        error = TaskError(f"the task's {method} raised {type(cause).__name__}: {cause}")
        error.add_note("".join(traceback.format_exception(cause)).rstrip())
        raise error from cause
