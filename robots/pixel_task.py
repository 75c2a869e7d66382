"""A small task that cannot be solved without looking: `robots.pixel_task:PixelReach-v0`."""

from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces

from robots.spec import Arrays

SIDE = 32  # pixels
SPEED = 0.2  # the longest step along an axis; the field goes from -1 to 1
TOLERANCE = 0.15
_SPOT_WIDTH = 0.12
_PIXEL_CENTRES = np.linspace(-1, 1, 2 * SIDE + 1, dtype=np.float32)[1::2]


class PixelReach(gymnasium.Env):
    """Steer the green spot onto the red one. The state holds the green one's position alone."""

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 10}  # type: ignore[misc]

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode
        self.observation_space = spaces.Dict(
            image=spaces.Box(0, 255, (SIDE, SIDE, 3), np.uint8), state=spaces.Box(-1, 1, (2,))
        )
        self.action_space = spaces.Box(-1, 1, (2,))
        self._position = self._target = np.zeros(2, np.float32)
        self._background = np.zeros((SIDE, SIDE, 3), np.uint8)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Arrays, dict[str, Any]]:
        super().reset(seed=seed)
        self._position, self._target = self.np_random.uniform(-0.8, 0.8, (2, 2)).astype(np.float32)
        self._background[..., 0] = _spot(self._target)
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[Arrays, float, bool, bool, dict[str, Any]]:
        moved = self._position + SPEED * np.asarray(action, np.float32).clip(-1, 1)
        self._position = moved.clip(-1, 1)
        distance = float(np.hypot(*(self._target - self._position)))
        return self._observe(), -distance, False, False, {"is_success": distance < TOLERANCE}

    def render(self) -> Any:
        return self._observe()["image"].repeat(8, axis=0).repeat(8, axis=1)

    def _observe(self) -> Arrays:
        image = self._background.copy()
        image[..., 1] = _spot(self._position)
        return {"image": image, "state": self._position.copy()}


def _spot(centre: np.ndarray) -> np.ndarray:
    """`[SIDE, SIDE]`, 0 to 255. Its soft edge shows where it is to a fraction of a pixel."""
    across, down = np.exp(-0.5 * np.square((_PIXEL_CENTRES - centre[:, None]) / _SPOT_WIDTH))
    return 255 * down[:, None] * across


gymnasium.register("PixelReach-v0", f"{__name__}:PixelReach", max_episode_steps=16)
