"""The homing task with a camera, which shows the way to the goal and a lamp that success lights."""

import gymnasium
import numpy as np
from gymnasium import spaces

from tests.imitation.homing import Homing

ROBOT = ["robot=gym", "robot.id=tests.improving.lamp:Lamp-v0"]
SHAPE = (24, 32, 3)


class Lamp(Homing):
    observation_space = spaces.Dict(
        **Homing.observation_space.spaces, pixels=spaces.Box(0, 255, SHAPE, np.uint8)
    )

    def reset(self, **arguments):
        seen, info = super().reset(**arguments)
        return self._pictured(seen), info

    def step(self, action):
        seen, *rest = super().step(action)
        return self._pictured(seen), *rest

    def _pictured(self, seen):
        way = self.goal - self.position
        picture = np.zeros(SHAPE, np.uint8)
        picture[:8, :, :2] = np.clip(128 + 60 * way, 0, 255)
        picture[8:] = 255 * (np.linalg.norm(way) < 0.15)
        return seen | {"pixels": picture}


gymnasium.register("Lamp-v0", Lamp)
