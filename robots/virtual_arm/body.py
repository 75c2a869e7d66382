"""The virtual arm's mechanics: the twin's model, and a hand that can take hold of a joint."""

import mujoco
import numpy as np

from robots.so101.kinematics import to_radians, to_readings
from robots.so101.model import build_model

MAX_TORQUE = 3.4


class Body:
    """Arrays are `[6]`, in LeRobot's units."""

    def __init__(self, start: np.ndarray) -> None:
        self._model = build_model()
        self._data = mujoco.MjData(self._model)
        self._data.qpos[:] = to_radians(start)
        self._steps = 0
        self.held = np.full(6, np.nan)  # where a hand keeps each joint; NaN where it is free
        self.drive(start, np.zeros(6))

    @property
    def positions(self) -> np.ndarray:
        return to_readings(self._data.qpos)

    @property
    def loads(self) -> np.ndarray:
        """Signed shares of full torque."""
        return self._data.actuator_force / MAX_TORQUE

    def drive(self, goals: np.ndarray, strengths: np.ndarray) -> None:
        """Pull towards `goals` with at most these shares of full torque."""
        self._data.ctrl[:] = to_radians(goals)
        self._model.actuator_forcerange[:] = np.outer(strengths * MAX_TORQUE, (-1, 1))

    def advance_to(self, seconds: float) -> None:
        due = round(seconds / self._model.opt.timestep) - self._steps
        self._steps += due
        gripped = ~np.isnan(self.held)
        if due and not gripped.any():
            mujoco.mj_step(self._model, self._data, due)
            return
        for _ in range(due):
            mujoco.mj_step(self._model, self._data)
            self._data.qpos[gripped] = to_radians(self.held)[gripped]
            self._data.qvel[gripped] = 0
