"""From an action to the controls of each physics step, late by the episode's delay."""

import numpy as np

from robots.chance import stream_of
from robots.mjcf.actuation import resting_controls
from robots.mjcf.simulation import Simulation

_DELAY = stream_of("action delay")


class Driver:
    def __init__(self, sim: Simulation, substeps: int, delay: tuple[float, float]) -> None:
        self._sim, self._substeps, self._delay = sim, substeps, delay
        self._actuators = [sim.model.actuator(name).id for name in sim.actuation.actuators]
        self._resting = resting_controls(sim.model, sim.anatomy.qpos)
        self._ctrl = sim.batch.bind("ctrl")
        kept = int(np.ceil(delay[1] / sim.dt)) + 1
        self._past = sim.memory("controls", (kept, sim.model.nu))  # the newest first
        self._shares = sim.memory("control shares", (substeps, kept))

    def reset(self, rows: np.ndarray) -> None:
        sim = self._sim
        sim.action[rows] = sim.previous_action[rows] = sim.actuation.rest
        self._past[rows] = self._ctrl[rows] = self._resting
        sim.stream = _DELAY
        late = sim.uniform(*self._delay, rows, (1, 1)) / sim.dt
        # In control periods. A physics step that spans two actions takes its share of each.
        begins = np.arange(self._substeps)[:, None] / self._substeps
        arrives = late - np.arange(self._past.shape[1])
        arrived = ((begins - arrives) * self._substeps + 1).clip(0, 1)
        self._shares[rows] = np.diff(arrived, axis=2, prepend=0)

    def drive(self, actions: np.ndarray) -> np.ndarray:
        """Simulate one control period. Returns the actions within the robot's limits."""
        sim, (low, high) = self._sim, self._sim.actuation.limits
        sim.previous_action[:], sim.action[:] = sim.action, actions
        executed = np.minimum(np.maximum(actions, low), high)
        self._past[:, 1:] = self._past[:, :-1]
        self._past[:, 0, self._actuators] = executed
        if self._delay[1]:
            sim.batch.rollout(self._substeps, self._shares @ self._past, record=())
        else:
            self._ctrl[:] = self._past[:, 0]
            sim.batch.step(nstep=self._substeps)
        return executed.astype(np.float32)
