"""Gymnasium's Ant-v5 and Humanoid-v5, which also observe the forces on their bodies."""

from abc import abstractmethod

import mujoco
import numpy as np

from robots.locomotion import Runner
from robots.spec import Arrays


class SpatialRunner(Runner):
    """As in Gymnasium, all but `qpos` and `qvel` is what the integrator's last stage left.

    A batch cannot work out the forces on bodies from that, so each row's data is read out.
    """

    substeps = 5
    persistent = True
    derived_size: int

    def __init__(self, size: int) -> None:
        self._derived = np.zeros((size, self.derived_size), np.float32)
        self._places, self._contact_costs = np.zeros(size), np.zeros(size)
        super().__init__(size)
        self._data = mujoco.MjData(self.batch.model)

    def get_state(self) -> Arrays:
        return super().get_state() | {"places": self._places.copy()}

    def set_state(self, state: Arrays) -> None:
        super().set_state(state)
        self._places[:] = state["places"]

    def expose_blow_ups(self) -> None:
        super().expose_blow_ups()
        self._places[np.isnan(self.qpos[:, 0])] = np.nan

    @abstractmethod
    def _read(self, model: mujoco.MjModel, data: mujoco.MjData) -> tuple[float, np.ndarray, float]:
        """Its x, the rest of its observation, and the cost of its contacts."""

    def _x(self) -> np.ndarray:
        return self._places.copy()

    def _observe(self) -> np.ndarray:
        return np.concatenate((self.qpos[:, 2:], self.qvel, self._derived), 1, dtype=np.float32)

    def _settle(self, rows: np.ndarray) -> None:
        self.batch.forward(np.sort(rows))
        for row in rows.tolist():
            self._take(row, with_forces=False)

    def _advance(self) -> None:
        super()._advance()
        for row in range(self.size):
            self._take(row, with_forces=True)

    def _take(self, row: int, with_forces: bool) -> None:
        model, data = self._row_models[row], self.batch.get_data(row, self._data)
        if with_forces:
            mujoco.mj_rnePostConstraint(model, data)
        else:
            data.cfrc_ext[:] = 0
        self._places[row], self._derived[row], self._contact_costs[row] = self._read(model, data)


class Ant(SpatialRunner):
    name = "Ant-v5"
    model_file = "ant.xml"
    control_cost = 0.5
    reset_noise = 0.1
    derived_size = 78
    gaussian_start = True

    def _read(self, model: mujoco.MjModel, data: mujoco.MjData) -> tuple[float, np.ndarray, float]:
        forces = np.minimum(np.maximum(data.cfrc_ext[1:].ravel(), -1), 1)
        return data.xpos[1, 0], forces, 5e-4 * forces.dot(forces)

    def _judge(self, speed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        up = (self.qpos[:, 2] >= 0.2) & (self.qpos[:, 2] <= 1)
        return speed + up - self._contact_costs, ~up


class Humanoid(SpatialRunner):
    name = "Humanoid-v5"
    model_file = "humanoid.xml"
    control_cost = 0.1
    reset_noise = 0.01
    derived_size = 303

    def _read(self, model: mujoco.MjModel, data: mujoco.MjData) -> tuple[float, np.ndarray, float]:
        forces, masses = data.cfrc_ext[1:].ravel(), model.body_mass
        parts = data.cinert[1:].ravel(), data.cvel[1:].ravel(), data.qfrc_actuator[6:], forces
        x = masses.dot(data.xipos[:, 0]) / masses.sum()
        return x, np.concatenate(parts), min(5e-7 * forces.dot(forces), 10)

    def _judge(self, speed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        up = (self.qpos[:, 2] > 1) & (self.qpos[:, 2] < 2)
        return 1.25 * speed + 5 * up - self._contact_costs, ~up
