"""The interface of a batch of robots."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from robots.errors import InputError
from robots.recipe import Recipe
from robots.spec import Arrays, RobotSpec
from robots.task import Task


@dataclass(frozen=True)
class Step:
    """What one control step did. The caller may keep and change the arrays."""

    observation: Arrays  # [B, ...], after the step and before any reset
    rewards: np.ndarray  # [B]
    terminated: np.ndarray  # [B] a true ending: nothing could have followed
    truncated: np.ndarray  # [B] cut short for a reason of the robot's own
    executed: np.ndarray  # [B, action] the action after the robot's limits
    success: np.ndarray | None = None  # [B] read when an episode ends; None if never defined
    metrics: Arrays = field(default_factory=dict)  # [B] each, to log; NaN where there is no value


class Robot(ABC):
    """`size` robots stepped together. Built as `cls(size, **settings)`.

    An episode must depend on its seed, its task and its actions alone. A robot never resets
    itself and need not count steps: its caller applies `time_limit` and resets what has ended.
    """

    spec: RobotSpec
    time_limit: int | None = None
    simulated = True  # False: it only declares a spec, and its steps come over the link
    notes: tuple[str, ...] = ()  # warnings about its settings, shown once before a run starts
    findings: tuple[str, ...] = ()  # what it worked out for itself, shown likewise
    goals: Recipe | None = None  # of a `Goals`, if its steps can be relabelled in hindsight

    def __init__(self, size: int) -> None:
        self.size = size

    @classmethod
    def files(cls, settings: Mapping[str, Any]) -> Mapping[str, Sequence[Path]]:
        """By each setting that names a file: that file and all that it needs, as absolute paths.

        A run keeps copies and changes the setting. Open it with `robots.paths.robot_file`.
        """
        return {}

    @abstractmethod
    def reset(self, rows: np.ndarray, seeds: Sequence[int], tasks: Sequence[Task]) -> Arrays:
        """Start an episode in each of `rows`; return their observations, `[len(rows), ...]`."""

    @abstractmethod
    def step(self, actions: np.ndarray) -> Step:
        """Apply `[B, action]`, in the spec's units, for one control period."""

    def adjust(self, settings: Mapping[str, float]) -> None:
        """Give settings the values that a curriculum has reached. Their names may be dotted.

        What follows must depend on these values and on the robot's state, not on earlier calls.
        """
        raise InputError(f"{self.spec.name} has no setting that a curriculum can change.")

    def stop(self) -> None:  # noqa: B027
        """Come to a safe halt and release whatever is held."""

    @property
    def saves_state(self) -> bool:
        return type(self).get_state is not Robot.get_state

    def get_state(self) -> Arrays | None:
        """A copy of all that `set_state` needs, or None to have episodes played again."""
        return None

    def set_state(self, state: Arrays) -> None:
        """Go on from `state` bit for bit. Every row was just reset with its own seed and task."""
        raise NotImplementedError

    def render(self, row: int) -> np.ndarray:
        """A picture of one robot for people, uint8 `[height, width, 3]`."""
        raise InputError(f"{self.spec.name} cannot be drawn, so there is no video to make.")
