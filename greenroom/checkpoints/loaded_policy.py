"""A saved policy for use in a program's own loop."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array

from evaluators.few_shot import layout_of, read_demonstrated
from policies.runner import PolicyRunner
from policies.snapshot import Snapshot
from replay.datasets.settings import DataSettings
from robots.errors import InputError, suggest
from robots.spaces.space_map import SpaceMap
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

    def act(self, observation: Any, task: str | Task | None = None, native: bool = False) -> Any:
        """The next action, in the robot's units, for one raw observation or a batch of them.

        Features by name, or the bare array of a policy with a single input, give a vector. Any
        other observation is read as a Gymnasium task's own, and gives what its `step` takes. So
        does every observation with `native`. A policy that is conditioned on the task needs
        `task`: the id of one of its run's, or any `Task`. For one of LeRobot's it is a sentence.
        """
        told = task is not None and TASK in self.inputs
        sensed = [key for key in self.inputs if not (told and key == TASK)]
        spaces = self._spaces if native or not self._is_features(observation, sensed) else None
        if spaces:
            if TASK in sensed:
                raise InputError(f"The observation has no {TASK}. Give task=ID.")
            batch, single = spaces.observations.read_given(observation, sensed)
        elif native:
            raise InputError("This policy holds no Gymnasium spaces, so give it named features.")
        else:
            batch, single = self._features(observation, sensed)
        size = len(batch[sensed[0]])
        if told and task is not None:
            batch[TASK] = np.tile(self._encoded(task), (size, 1))
        if task is not None:
            said = Task(task) if isinstance(task, str) else task
            batch = self._runner.told(batch, [said], np.zeros(size, int))
        if not self._state:
            self._state, self._first = self._runner.initial_state(size), np.ones(size, bool)
        elif size != len(self._first):
            raise InputError(
                f"The policy holds the state of {len(self._first)} robots, and was given {size} "
                "observations. Call reset() first."
            )
        prediction, self._state = self._runner.act(batch, self._state, self._first, None)
        self._first = np.zeros(size, bool)
        if not spaces:
            return prediction.actions[0, 0] if single else prediction.actions[:, 0]
        space, (sent, _) = spaces.actions.space, spaces.actions.send(prediction.actions[:, 0])
        return sent[0] if single else concatenate(space, sent, create_empty_array(space, size))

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

    @cached_property
    def _spaces(self) -> SpaceMap | None:
        """Its task's, unless it was cloned from renamed features or from a part of them."""
        if not (spaces := SpaceMap.of(self.spec)):
            return None
        own = replace(self.spec, observations=spaces.observations.features)
        read = [key for key in self.inputs if key != TASK]
        fits = spaces.actions.feature.shape == self.spec.action.shape
        return spaces if fits and not self.spec.mismatches(own, read) else None

    def _is_features(self, observation: Any, sensed: Sequence[str]) -> bool:
        if not self._spaces:
            return True
        if isinstance(observation, Mapping):
            return any(key in observation for key in sensed)
        leaf, *others = self._spaces.observations.leaves.values()
        if leaf.path and isinstance(self._spaces.observations.space, Mapping):
            return True  # the bare array of one key
        if others or leaf.path or (leaf.picture and leaf.picture.span):
            return False
        if isinstance(observation, tuple) and not all(map(np.isscalar, observation)):
            return False
        return leaf.feature.shape in (np.shape(observation), np.shape(observation)[1:])

    def _features(self, observation: Any, sensed: Sequence[str]) -> tuple[Arrays, bool]:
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
        return batch, single

    def _encoded(self, task: str | Task) -> np.ndarray:
        if isinstance(task, str):
            if task not in self._tasks:
                raise InputError(
                    f"The policy's run had no task '{task}'. {suggest(task, self._tasks)} For a "
                    "new one, give a robots.task.Task."
                )
            task = self._tasks[task]
        return encode_task(self.spec.observations[TASK], task)
