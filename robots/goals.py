"""A task's goals, for hindsight: what a step would have shown and earned under another one."""

from abc import ABC, abstractmethod

import numpy as np

from robots.spec import Arrays


class Goals(ABC):
    """`seen` holds the `features` alone. A goal is a vector."""

    features: tuple[str, ...]  # the observations that it reads

    def check(self) -> None:  # noqa: B027
        """Called once before a run starts: raise an `InputError` if hindsight cannot work."""

    @abstractmethod
    def achieved(self, seen: Arrays) -> np.ndarray:
        """`[N, goal]`: the goals that these observations would fulfil."""

    @abstractmethod
    def aimed_at(self, seen: Arrays, goals: np.ndarray) -> Arrays:
        """The features that change with the goal. With a history, all are `[N, history, n]`."""

    @abstractmethod
    def judge(
        self, seen: Arrays, goals: np.ndarray, terminated: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Under `goals`: the rewards of the steps that led to `seen`, and if each is terminal.

        `seen` and `terminated` are as they were under the episode's own goal.
        """
