"""What every robot simulated by `mujoco.batch` shares: its state, and noticing a blow-up."""

import logging

import mujoco
import numpy as np
from mujoco.batch import Batch

from robots.robot import Robot
from robots.spec import Arrays

log = logging.getLogger(__name__)


class MujocoRobot(Robot):
    """One simulation a row, on the caller's thread: actors, not threads, fill the cores.

    A row of `batch.state` is all that a simulation remembers.
    """

    persistent = False  # then each row has an MjData, which can be read after a step

    def __init__(self, size: int, model: mujoco.MjModel) -> None:
        super().__init__(size)
        silence_mujoco()
        self.batch = Batch(model, size, nthread=1, persistent=self.persistent)
        self.qpos = self.batch.bind("qpos")  # [B, nq], live
        self.qvel = self.batch.bind("qvel")  # [B, nv], live
        self._blank_state = self.batch.state[0].copy()

    def get_state(self) -> Arrays:
        return {"physics": self.batch.state.copy()}

    def set_state(self, state: Arrays) -> None:
        self.batch.state[:] = state["physics"]

    def clear(self, rows: np.ndarray) -> None:
        """Forget the last episode, the solver's warm start included."""
        self.batch.state[rows] = self._blank_state
        self.batch.warning[rows] = 0

    def expose_blow_ups(self) -> None:
        """Turn the rows that MuJoCo warned about to NaN. Call it after stepping.

        MuJoCo answers a diverging simulation by putting it back at its default pose, which would
        be learned as a real transition. NaN lets the caller stop, or reset that row alone.
        """
        if not np.count_nonzero(self.batch.warning):
            return
        for row, kind in np.argwhere(self.batch.warning[:, :, 1]):
            cause = mujoco.mju_warningText(kind, self.batch.warning[row, kind, 0])
            log.warning("%s, row %d: %s", self.spec.name, row, cause)
            self.qpos[row] = self.qvel[row] = np.nan
        self.batch.warning[:] = 0


def silence_mujoco() -> None:
    """Else it prints over the progress display and leaves MUJOCO_LOG.TXT in the user's folder."""
    config = mujoco.MjLogConfig.get()
    config.logto_file = config.logto_console = False
    config.set()


def poses_of(batch: Batch) -> np.ndarray:
    """`[B, n]`: all that decides where a model's bodies are."""
    fields = ("qpos", "mocap_pos", "mocap_quat")
    return np.hstack([batch.bind(field).reshape(batch.nsim, -1) for field in fields])
