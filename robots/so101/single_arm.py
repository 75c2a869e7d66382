"""One simulated SO-101 on its own clock, and a hand that can take hold of a joint."""

from collections import deque

import mujoco
import numpy as np

from robots.so101.kinematics import gravity_torques, to_radians, to_readings
from robots.so101.model import build_model
from robots.so101.servo import ARMATURE, MAX_DUTY, Servo, through_backlash

_DELAY = 0.025  # seconds from a goal's arrival to its effect
_IMMOVABLE = 1e4  # kg m²


class SingleArm:
    """Arrays are `[6]`, in LeRobot's units."""

    def __init__(
        self,
        start: np.ndarray,
        servo: Servo,
        delay: float = _DELAY,
        in_free_space: bool = False,
        model: mujoco.MjModel | None = None,
    ) -> None:
        """`model` may have props, whose joints come after the arm's."""
        self._servo, self._model = servo, model or build_model()
        if in_free_space:
            bits = mujoco.mjtDisableBit
            self._model.opt.disableflags |= bits.mjDSBL_CONTACT | bits.mjDSBL_LIMIT
        for name, values in servo.model_fields().items():
            getattr(self._model, name)[:6] = values
        self._unloaded_friction = self._model.dof_frictionloss[:6].copy()
        self.data = mujoco.MjData(self._model)
        self.data.qpos[:6] = self.data.ctrl[:] = to_radians(start)
        self._steps = 0
        self._delay_steps = round(delay / self._model.opt.timestep)
        self._on_their_way: deque[tuple[int, np.ndarray]] = deque()  # the step when due, and goals
        self.held = np.full(6, np.nan)  # where a hand keeps each joint; NaN where it is free
        self.payload = 0.0  # kilograms at the tool point
        self.power(np.zeros(6))

    @property
    def positions(self) -> np.ndarray:
        return to_readings(self.data.qpos[:6])

    @property
    def loads(self) -> np.ndarray:
        """Signed duty cycles, which is what the servo reports as its load."""
        return self.data.actuator_force / self._servo.full_torque

    def aim(self, goals: np.ndarray) -> None:
        """A servo without torque takes its goal at once, so none is left over when it gets some."""
        radians, limp = to_radians(goals), self._model.actuator_forcerange[:, 1] == 0
        for earlier in (self.data.ctrl, *(waiting for _, waiting in self._on_their_way)):
            earlier[limp] = radians[limp]
        self._on_their_way.append((self._steps + self._delay_steps, radians))

    def power(self, duty_limits: np.ndarray) -> None:
        torques = np.minimum(duty_limits, MAX_DUTY) * self._servo.full_torque
        self._model.actuator_forcerange[:] = np.outer(torques, (-1, 1))

    def advance_to(self, seconds: float) -> None:
        model, data, servo = self._model, self.data, self._servo
        gripped = ~np.isnan(self.held)
        # Else a held servo's torque would swing the other links before the joint is put back.
        model.dof_armature[:6] = np.where(gripped, _IMMOVABLE, ARMATURE)
        while self._steps < round(seconds / model.opt.timestep):
            while self._on_their_way and self._on_their_way[0][0] <= self._steps:
                _, goals = self._on_their_way.popleft()
                data.ctrl[:] = through_backlash(goals, data.ctrl, servo.backlash)
            self._apply_payload()
            outside = np.abs(data.qfrc_applied[:6] - gravity_torques(self.positions))
            model.dof_frictionloss[:6] = self._unloaded_friction + servo.load_friction * outside
            mujoco.mj_step(model, data)
            data.qpos[:6][gripped], data.qvel[:6][gripped] = to_radians(self.held)[gripped], 0
            self._steps += 1

    def _apply_payload(self) -> None:
        model, data = self._model, self.data
        data.qfrc_applied[:] = 0
        if self.payload:
            weight, hand = self.payload * model.opt.gravity, model.body("wrist_roll").id
            mujoco.mj_applyFT(
                model, data, weight, np.zeros(3), data.site("tool").xpos, hand, data.qfrc_applied
            )
