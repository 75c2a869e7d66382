"""A saved policy for use in a program's own loop."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from evaluators.few_shot import layout_of, read_demonstrated
from policies.runner import PolicyRunner
from policies.snapshot import Snapshot
from replay.datasets.settings import DataSettings
from robots.errors import InputError, suggest
from robots.spec import Arrays
from robots.task import Task
from robots.task_feature import TASK, encode_task


class LoadedPolicy:
    """Acts deterministically, as evaluators do. A small MLP runs without importing torch."""

    def __init__(
        self, snapshot: Snapshot, tasks: Mapping[str, Task] = {}, device: str = "cpu"
    ) -> None:
        self.spec = snapshot.spec
        self.inputs = snapshot.inputs
        self._snapshot, self._tasks = snapshot, tasks
        self._runner = PolicyRunner(snapshot, device, threads=None)
        self._state: Arrays = {}  # empty until it has acted, and if it needs none
        self._first = np.zeros(0, bool)

    def reset(self, rows: Sequence[int] | np.ndarray | None = None) -> None:
        """Call when an episode starts: it forgets its memory, history and the chunk under way.

        In a batch, `rows` are the indices, or a mask, of those that start. None is all of them.
        """
        if rows is None:
            self._state = {}
        elif self._state:
            self._first[rows] = True

    def act(
        self, observation: Mapping[str, Any] | np.ndarray, task: str | Task | None = None
    ) -> np.ndarray:
        """The next action, in the robot's units, for one raw observation or a batch of them.

        A policy with a single input also takes the bare array. One that is conditioned on the
        task needs `task`: the id of one of its run's, or any `Task`.
        """
        told = task is not None and TASK in self.inputs
        sensed = [key for key in self.inputs if not (told and key == TASK)]
        if not isinstance(observation, Mapping):
            observation = {next((key for key in sensed if key != TASK), TASK): observation}
        batch, single = {}, False
        for key in sensed:
            feature = self.spec.observations[key]
            if key not in observation:
                remedy = "Give task=ID" if key == TASK else f"It needs {sensed}"
                raise InputError(f"The observation has no {key}. {remedy}.")
            value = np.asarray(observation[key], feature.dtype)
            single = value.shape == feature.shape
            if not single and value.shape[1:] != feature.shape:
                raise InputError(f"{key} has the shape {value.shape}; {feature.shape} is wanted.")
            batch[key] = value[None] if single else value
        size = len(batch[sensed[0]])
        if told and task is not None:
            batch[TASK] = np.tile(self._encoded(task), (size, 1))
        if not self._state:
            self._state, self._first = self._runner.initial_state(size), np.ones(size, bool)
        elif size != len(self._first):
            raise InputError(
                f"The policy holds the state of {len(self._first)} robots, and was given {size} "
                "observations. Call reset() first."
            )
        prediction, self._state = self._runner.act(batch, self._state, self._first, None)
        self._first = np.zeros(size, bool)
        return prediction.actions[0, 0] if single else prediction.actions[:, 0]

    def demonstrated(self, path: str | Path) -> Task:
        """For a few-shot policy: the task that a dataset's episodes show, to be given to `act`."""
        found = read_demonstrated(DataSettings((str(path),)), self._snapshot)
        if len(found) > 1:
            raise InputError(f"{path} shows {len(found)} tasks, and one is wanted.")
        (task,), layout = found.values(), layout_of(self._snapshot)
        assert layout
        return replace(task, shots=min(len(task.sketches), layout.shots))

    def to_torch(self) -> Any:
        """The `policies.policy.Policy` module."""
        from policies.policy import restore_policy

        return restore_policy(self._snapshot).eval()

    def _encoded(self, task: str | Task) -> np.ndarray:
        if isinstance(task, str):
            if task not in self._tasks:
                raise InputError(
                    f"The policy's run had no task '{task}'. {suggest(task, self._tasks)} For a "
                    "new one, give a robots.task.Task."
                )
            task = self._tasks[task]
        return encode_task(self.spec.observations[TASK], task)
