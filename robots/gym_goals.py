"""The goals of a Gymnasium goal environment, for hindsight."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np

from robots.errors import InputError
from robots.goals import Goals
from robots.gym import make_environment
from robots.gym_wrappers import wrapped
from robots.spec import Arrays

ACHIEVED, DESIRED = "observation.achieved_goal", "observation.desired_goal"
_TRIAL_STEPS = 8


class GymGoals(Goals):
    """Steps are stored without their `info`, so the task's functions are given empty ones."""

    features = (ACHIEVED, DESIRED)

    def __init__(self, id: str, kwargs: Mapping[str, Any], wrappers: list[dict[str, Any]]) -> None:
        self._id, self._task = id, wrapped(make_environment(id, **kwargs), wrappers)
        self._reward = self._task.get_wrapper_attr("compute_reward")
        self._ends = None
        if self._task.has_wrapper_attr("compute_terminated"):
            self._ends = self._task.get_wrapper_attr("compute_terminated")
        assert isinstance(self._task.observation_space, gymnasium.spaces.Dict)
        self._shape = self._task.observation_space["achieved_goal"].shape or ()

    def check(self) -> None:
        """A step's reward must follow from its goals, in a batch as well as alone."""
        self._task.reset(seed=0)
        self._task.action_space.seed(0)
        steps = [self._task.step(self._task.action_space.sample())]
        while len(steps) < _TRIAL_STEPS and not any(steps[-1][2:4]):
            steps.append(self._task.step(self._task.action_space.sample()))
        steps *= 2  # so that there is a batch, however soon the episode ended
        achieved, desired = (
            np.array([step[0][key] for step in steps]) for key in ("achieved_goal", "desired_goal")
        )
        paid = np.array([step[1] for step in steps], float)
        try:
            found = self._rewards(achieved, desired)
        except Exception as error:  # whatever a user's function raises
            raise InputError(
                f"replay.hindsight: compute_reward of {self._id} must take batches of goals and "
                f"empty infos. It raised {error!r}."
            ) from error
        if found.shape != paid.shape or not np.allclose(found, paid, atol=1e-5):
            raise InputError(
                f"replay.hindsight: {self._id} paid {paid[:2]} for two steps, but its "
                f"compute_reward gives {found.ravel()[:2]}, of shape {list(found.shape)}, for a "
                f"batch of {len(paid)} that begins with them. Rewards must follow from the goals "
                "alone, with no wrapper changing them."
            )

    def achieved(self, seen: Arrays) -> np.ndarray:
        return seen[ACHIEVED]

    def aimed_at(self, seen: Arrays, goals: np.ndarray) -> Arrays:
        return {DESIRED: goals}

    def judge(
        self, seen: Arrays, goals: np.ndarray, terminated: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        achieved, old, new = (
            each.reshape(-1, *self._shape) for each in (seen[ACHIEVED], seen[DESIRED], goals)
        )
        if ends := self._ends:
            # An ending that the old goal does not explain, such as a fall, stays.
            terminated = np.array(
                [
                    ends(at, goal, {}) or (ended and not ends(at, before, {}))
                    for at, before, goal, ended in zip(achieved, old, new, terminated, strict=True)
                ],
                bool,
            )
        return self._rewards(achieved, new), terminated

    def _rewards(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        return np.asarray(self._reward(achieved, desired, np.full(len(achieved), {})), np.float32)
