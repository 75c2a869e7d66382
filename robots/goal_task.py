"""A small task whose reward chance all but never finds: `robots.goal_task:SparseReach-v0`."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from robots.spec import Arrays

AXES = 6
SPEED = 0.2  # the longest step along an axis; the field goes from -1 to 1
TOLERANCE = 0.15


class SparseReach(gymnasium.Env):
    """A point pays 1 for each step that ends away from its goal. It has Gymnasium's goal form."""

    def __init__(self, ends_at_goal: bool = False) -> None:
        keys = ("observation", "achieved_goal", "desired_goal")
        self.observation_space = spaces.Dict({key: spaces.Box(-1, 1, (AXES,)) for key in keys})
        self.action_space = spaces.Box(-1, 1, (AXES,))
        self._ends_at_goal = ends_at_goal
        self._position = self._goal = np.zeros(AXES, np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Arrays, dict[str, Any]]:
        super().reset(seed=seed)
        self._position, self._goal = self.np_random.uniform(-0.8, 0.8, (2, AXES)).astype(np.float32)
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[Arrays, float, bool, bool, dict[str, Any]]:
        moved = self._position + SPEED * np.asarray(action, np.float32).clip(-1, 1)
        self._position = moved.clip(-1, 1)
        reward = float(self.compute_reward(self._position, self._goal, {}))
        terminated = self.compute_terminated(self._position, self._goal, {})
        return self._observe(), reward, terminated, False, {"is_success": reward == 0}

    def compute_reward(self, achieved: np.ndarray, desired: np.ndarray, info: Any) -> np.ndarray:
        return -(np.linalg.norm(achieved - desired, axis=-1) >= TOLERANCE).astype(np.float32)

    def compute_terminated(self, achieved: np.ndarray, desired: np.ndarray, info: Any) -> bool:
        return self._ends_at_goal and not self.compute_reward(achieved, desired, info)

    def _observe(self) -> Arrays:
        at, goal = self._position.copy(), self._goal.copy()
        return {"observation": at, "achieved_goal": at.copy(), "desired_goal": goal}


gymnasium.register("SparseReach-v0", f"{__name__}:SparseReach", max_episode_steps=25)
