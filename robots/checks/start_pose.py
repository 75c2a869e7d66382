"""A policy's episodes start where its data's did."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from robots.checks.findings import Findings
from robots.hardware.settings import HardwareSettings

# Of a motor's range. Demonstrations often start against a stop, a little past the declared limit.
_FORGIVEN = 0.05


def starting_at(
    start: np.ndarray | None, robot: HardwareSettings, kept: Collection[str], findings: Findings
) -> HardwareSettings:
    """`robot` with `start`, in its units, as the home of all motors but those `kept`."""
    free = [name for name, motor in robot.motors.items() if motor.holds and name not in kept]
    if not free:
        return robot
    if start is None:
        findings.warn(
            "It is not known where the policy's episodes started, so they start at the robot's "
            "home, which it may never have seen.",
            "Give dataset=PATH of its training data, or set each robot.motors.NAME.home.",
        )
        return robot
    motors = dict(robot.motors)
    for (name, motor), position in zip(robot.motors.items(), start.tolist(), strict=True):
        if name not in free:
            continue
        home = min(max(position, motor.low), motor.high)
        motors[name] = replace(motor, home=home)
        if abs(home - position) > _FORGIVEN * (motor.high - motor.low):
            findings.error(
                f"The policy's episodes started with {name} at {position:.1f}, outside its "
                f"limits, {motor.low:g} to {motor.high:g}.",
                f"Check the units and the calibration, or set robot.motors.{name}.home.",
            )
    pose = ", ".join(
        f"{name} {motor.home:.1f}{' (as you set it)' * (name in kept)}"
        for name, motor in motors.items()
        if motor.holds and motor.home is not None
    )
    findings.note(f"Home is where the policy's episodes started in training: {pose}.")
    return replace(robot, motors=motors)
