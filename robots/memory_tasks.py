"""Two small tasks that cannot be solved without memory: `robots.memory_tasks:ID`."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.classic_control import CartPoleEnv

_POSITIONS = slice(0, None, 2)  # of the cart and the pole; the others are their velocities


class CartPoleNoVelocity(CartPoleEnv):
    """`CartPoleNoVelocity-v0`: Gymnasium's CartPole-v1, showing the two positions alone."""

    def __init__(self, render_mode: str | None = None) -> None:
        super().__init__(render_mode=render_mode)
        whole = self.observation_space
        assert isinstance(whole, spaces.Box)
        self.observation_space = spaces.Box(whole.low[_POSITIONS], whole.high[_POSITIONS])

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        observation, info = super().reset(seed=seed, options=options)
        return observation[_POSITIONS], info

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = super().step(action)
        return observation[_POSITIONS], reward, terminated, truncated, info


class DelayedCue(gymnasium.Env):
    """`DelayedCue-v0`: the first observation shows a sign, which is asked for `delay` steps later.

    An observation is the cue (-1 or 1, and later 0) and whether this is the step of the choice.
    That step ends the episode, and pays 1 if the action has the cue's sign, or else -1.
    """

    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, delay: int = 20) -> None:
        self.delay, self.cue, self.steps = delay, 0, 0

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.cue, self.steps = 2 * int(self.np_random.integers(2)) - 1, 0
        return self.observe(), {}

    def step(self, action: np.ndarray) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        chosen, right = self.steps == self.delay, bool(action[0] * self.cue > 0)
        self.steps += 1
        reward = (1.0 if right else -1.0) if chosen else 0.0
        return self.observe(), reward, chosen, False, {"is_success": chosen and right}

    def observe(self) -> Any:
        return np.array([self.cue * (self.steps == 0), self.steps == self.delay], np.float32)


gymnasium.register("CartPoleNoVelocity-v0", f"{__name__}:CartPoleNoVelocity", max_episode_steps=500)
gymnasium.register("DelayedCue-v0", f"{__name__}:DelayedCue", max_episode_steps=1000)
