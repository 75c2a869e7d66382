"""The reach task's goals, for hindsight: wherever the tool came to might have been the goal."""

import numpy as np

from robots.goals import Goals
from robots.recipe import Recipe
from robots.so101 import reach_task
from robots.spec import ENVIRONMENT_STATE, STATE, Arrays

REACH_GOALS = Recipe(f"{__name__}.ReachGoals")


class ReachGoals(Goals):
    features = (STATE, ENVIRONMENT_STATE)

    def achieved(self, seen: Arrays) -> np.ndarray:
        return seen[ENVIRONMENT_STATE][:, 3:6]

    def aimed_at(self, seen: Arrays, goals: np.ndarray) -> Arrays:
        return {ENVIRONMENT_STATE: reach_task.environment_state(seen[STATE], goals)}

    def judge(
        self, seen: Arrays, goals: np.ndarray, terminated: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return reach_task.reward(reach_task.environment_state(seen[STATE], goals)), terminated
