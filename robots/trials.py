"""Meta-RL's trials, as in RL² (Duan et al., 2016): episodes of one task, played as one episode.

So a policy's memory and a learner's returns run through the trial, and neither knows of it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from robots.episodes import DEFAULT_TIME_LIMIT
from robots.recipe import Recipe
from robots.robot import Step
from robots.seeds import derive_seed
from robots.spec import Arrays, Feature
from robots.state import nest, unnest
from robots.task import DEFAULT_TASK, Task
from robots.wrapper import RobotWrapper

FEEDBACK = "observation.feedback"


def feedback(action: Feature, executed: Any, rewards: Any, ended: Any) -> np.ndarray:
    """`[..., n]`: the last action, with choices one-hot, its reward, and if it ended an episode."""
    parts = [np.asarray(executed)]
    if action.choices:
        chosen = np.moveaxis(parts[0] - np.array(action.low or 0), -1, 0)
        parts = [c[..., None] == np.arange(n) for c, n in zip(chosen, action.choices, strict=True)]
    return np.concatenate([*parts, np.stack([rewards, ended], -1)], -1, dtype=np.float32)


def in_trials(robot: Recipe, episodes: int | None) -> Recipe:
    """That robot playing trials of so many episodes, or as it is for None."""
    if episodes is None:
        return robot
    return Recipe(f"{__name__}.{Trials.__name__}", {"robot": robot.to_json(), "episodes": episodes})


class Trials(RobotWrapper):
    """A trial ends as its last episode does, and has that one's success."""

    _SAVED = ("returns", "_episode", "_steps")

    def __init__(self, size: int, robot: Mapping[str, Any], episodes: int) -> None:
        super().__init__(size, robot)
        action = self.spec.action
        width = sum(action.choices or ()) or action.shape[0]
        names = (*(f"last_action.{n}" for n in range(width)), "last_reward", "last_ended")
        self.add_feature(FEEDBACK, Feature((len(names),), names=names), "tasks.trial")
        self.goals = None  # another goal would contradict the rewards that were observed
        self._episode_limit = self.inner.time_limit or DEFAULT_TIME_LIMIT
        self.time_limit = episodes * self._episode_limit
        self.returns = np.zeros((size, episodes))  # of each episode of the trials under way
        self._episode, self._steps = np.zeros((2, size), np.int64)
        self._trials: list[tuple[int, Task]] = [(0, DEFAULT_TASK)] * size  # seed and task

    def reset(self, rows: np.ndarray, seeds: Sequence[int], tasks: Sequence[Task]) -> Arrays:
        for row, seed, task in zip(rows, seeds, tasks, strict=True):
            self._trials[row] = seed, task
        self.returns[rows] = self._episode[rows] = self._steps[rows] = 0
        nothing = np.zeros((len(rows), *self.spec.observations[FEEDBACK].shape), np.float32)
        return {**self._start_episodes(rows), FEEDBACK: nothing}

    def step(self, actions: np.ndarray) -> Step:
        step = self.inner.step(actions)
        self.returns[np.arange(self.size), self._episode] += step.rewards
        self._steps += 1
        cut = step.truncated | (self._steps >= self._episode_limit)
        goes_on = (cut | step.terminated) & (self._episode + 1 < self.returns.shape[1])
        if len(rows := np.flatnonzero(goes_on)):
            self._episode[rows] += 1
            self._steps[rows] = 0
            for key, first in self._start_episodes(rows).items():
                step.observation[key][rows] = first
        told = feedback(self.spec.action, step.executed, step.rewards, goes_on)
        return replace(
            step,
            observation={**step.observation, FEEDBACK: told},
            terminated=step.terminated & ~goes_on,
            truncated=cut & ~goes_on,
        )

    def get_state(self) -> Arrays | None:
        if (inner := self.inner.get_state()) is None:
            return None
        return nest("inner", inner) | {name: getattr(self, name).copy() for name in self._SAVED}

    def set_state(self, state: Arrays) -> None:
        for name in self._SAVED:
            getattr(self, name)[:] = state[name]
        self._start_episodes(np.arange(self.size))  # each row may be past its trial's first
        self.inner.set_state(unnest("inner", state))

    def _start_episodes(self, rows: np.ndarray) -> Arrays:
        seeds = [derive_seed(self._trials[r][0], "episode", int(self._episode[r])) for r in rows]
        return self.inner.reset(rows, seeds, [self._trials[row][1] for row in rows])
