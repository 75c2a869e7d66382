"""The Feetech STS3215 servo, as Rhoban's bench fits have it (BAM, github.com/Rhoban/bam).

It is a soft spring: its duty cycle is proportional to its distance from the goal, with no integral
term, so a healthy arm stands some degrees under its goal. Units are N m, radians and seconds.
"""

from dataclasses import dataclass

import numpy as np

from robots.spec import Arrays

# The stiffness at 5 V, at 7.4 V and of the 12 V servo, with the gain P = 16 that LeRobot writes.
STIFFNESS_BY_VOLTS = {5.0: 6.3, 7.4: 9.3, 12.0: 18.2}
TYPICAL_STIFFNESS = STIFFNESS_BY_VOLTS[7.4]
LEAST_STIFFNESS, MOST_STIFFNESS = 2, 100  # of what can be simulated

DUTY_PER_RADIAN = 16 * 0.166
MAX_DUTY = 0.97
GRIPPER_TORQUE_LIMIT = 0.5  # LeRobot's driver sets it
ARMATURE = 0.026
LOAD_FRICTION = 0.24  # friction grows by this share of the outside torque
BACKLASH = np.radians(0.5)  # to each side, from the maker's model

# The 12 V servo has another motor, so these two differ. Damping is mostly back-EMF.
_FITTED = (STIFFNESS_BY_VOLTS[7.4], STIFFNESS_BY_VOLTS[12.0])
_DAMPING, _FRICTION = (0.62, 1.26), (0.052, 0.2)
_ACTUATOR_PARAMETERS = 10  # mjNGAIN and mjNBIAS


@dataclass(frozen=True)
class Servo:
    """What the six servos of one arm have in common."""

    stiffness: float = TYPICAL_STIFFNESS
    load_friction: float = LOAD_FRICTION
    backlash: float = BACKLASH

    @property
    def full_torque(self) -> float:
        """Of a standing servo at a duty cycle of 1."""
        return self.stiffness / DUTY_PER_RADIAN

    def model_fields(self) -> Arrays:
        """The rows of these `MjModel` fields for an arm's six joints and actuators."""
        gain, bias = np.zeros((2, 6, _ACTUATOR_PARAMETERS))
        gain[:, 0], bias[:, 1] = self.stiffness, -self.stiffness
        duty = np.array([MAX_DUTY] * 5 + [GRIPPER_TORQUE_LIMIT])
        return {
            "actuator_gainprm": gain,
            "actuator_biasprm": bias,
            "actuator_forcerange": np.outer(duty * self.full_torque, (-1, 1)),
            "dof_damping": np.full(6, np.interp(self.stiffness, _FITTED, _DAMPING)),
            "dof_frictionloss": np.full(6, np.interp(self.stiffness, _FITTED, _FRICTION)),
            "dof_armature": np.full(6, ARMATURE),
        }


def through_backlash(
    goals: np.ndarray, before: np.ndarray, backlash: np.ndarray | float
) -> np.ndarray:
    """The goals that the joints feel, after `before`: a change of direction is lost in the play."""
    return np.minimum(np.maximum(before, goals - backlash), goals + backlash)
