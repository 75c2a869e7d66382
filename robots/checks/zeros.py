"""Helps to find each joint's zero offset: its reading in the pose that the model calls zero."""

from contextlib import suppress

import numpy as np

from robots.checks.findings import Findings
from robots.checks.ports import NO_PORT
from robots.hardware.device import Device
from robots.hardware.drivers import buses
from robots.hardware.limits import Limits
from robots.hardware.servos import RETRIES
from robots.hardware.workspace import Workspace

_UNDER_THE_TABLE = -0.01  # metres: more than play in the gears and the model's own error


def check_zeros(device: Device, findings: Findings) -> None:
    """Only the workspace needs the model's angles, so a robot without one is left alone."""
    motors = device.settings.motors
    joints = [name for name, motor in motors.items() if motor.unit == "deg" and not motor.grips]
    held, now = _readings_when_calibrated(device), readings_now(device)
    if not (device.settings.boxes() and (joints := [name for name in joints if name in held])):
        return
    lines = [
        "A joint's robot.motors.NAME.zero_offset is its reading in the model's zero pose. On an "
        "SO-101 that is:",
        "facing forward, the upper arm upright, the forearm and hand level, the moving jaw on top.",
        f"    {'':<20}{'zero_offset':>12}{'as calibrated':>15}{'now':>8}",
    ]
    for name in joints:
        present = f"{now[name]:.1f}" if name in now else "-"
        lines.append(
            f"    {name:<20}{motors[name].zero_offset:>12.1f}{held[name]:>15.1f}{present:>8}"
        )
    lines.append(
        "Hold the arm in that pose, run check with its port, and take the last column. The middle "
        "one is\nright only if you held that pose when lerobot-calibrate asked for the middle."
    )
    findings.note("\n".join(lines))
    if motors.keys() <= now.keys():
        _check_height(device, np.array([now[name] for name in motors]), findings)


def _readings_when_calibrated(device: Device) -> dict[str, float]:
    """In degrees. LeRobot gives the pose that was held the middle tick, but its zero is the middle
    of the range that was swept."""
    found = {}
    for prefix, bus in buses(device.robot):
        for name in bus.calibration.keys() & bus.motors.keys():
            entry, most = bus.calibration[name], bus.resolution(bus.motors[name].model) - 1
            found[prefix + name] = (
                (most // 2 - (entry.range_min + entry.range_max) / 2) * 360 / most
            )
    return found


def readings_now(device: Device) -> dict[str, float]:
    found: dict[str, float] = {}
    for prefix, bus in buses(device.robot):
        if bus.port != NO_PORT:
            with suppress(OSError, RuntimeError):  # the calibration's check has said why
                try:
                    bus.connect()
                    read = bus.sync_read("present_position", num_retry=RETRIES)
                finally:
                    bus.disconnect(disable_torque=False)
                found |= {prefix + name: value for name, value in read.items()}
    return found


def _check_height(device: Device, readings: np.ndarray, findings: Findings) -> None:
    settings = device.settings
    pose = (readings - settings.driver_offsets())[None]
    boxes = Workspace(settings, Limits(settings, {})).boxes
    floors = [min(0, box.low[2]) for *_, box in settings.boxes()]  # a base may stand on a block
    lowest = min(box.points(pose)[..., 2].min() - z for box, z in zip(boxes, floors, strict=True))
    if lowest < _UNDER_THE_TABLE:
        findings.warn(
            f"The readings put the arm {-100 * lowest:.1f} cm under the table, so the joints' "
            "zeros are not the model's, and the workspace is in the wrong place.",
            "Set each robot.motors.NAME.zero_offset.",
        )
