"""Whether what a robot's config declares is what its driver, and its teleoperator, really have."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from greenroom.attach.calibration_checks import check_file, check_servos
from greenroom.attach.findings import Findings
from robots.hardware.device import Device
from robots.hardware.limits import Limits
from robots.hardware.servos import Servos
from robots.hardware.settings import HardwareSettings
from robots.hardware.teleop import Teleoperator

_UNITS = {"degrees": "deg", "range_0_100": "percent", "range_m100_100": "normalized"}


def check_robot(settings: HardwareSettings, findings: Findings) -> Device | None:
    device = None
    if check_file("robot", settings.calibration_dir, settings.id, findings):
        with findings.catching("Mend the robot's settings."):
            device = Device(settings)
    if device:
        _check_features(device, findings)
        _check_units("robot", device.servos, settings, findings)
        check_servos("robot", device.robot, findings)
    with findings.catching("Name a function of the joints, or set robot.workspace=null."):
        _check_poses(settings, Limits(settings, device.servos.ranges() if device else {}), findings)
    return device


def check_teleoperator(
    section: Mapping[str, Any], robot: HardwareSettings, findings: Findings
) -> Teleoperator | None:
    teleoperator = None
    if check_file("teleop", section.get("calibration_dir"), section.get("id"), findings):
        with findings.catching("Mend the teleoperator's settings, or install what it lacks."):
            teleoperator = Teleoperator(section, robot)
    if teleoperator is None:
        return None
    if teleoperator.moves_tool and robot.workspace is None:
        findings.error(
            "The teleoperator moves the tool point, and the robot has no kinematics.",
            "Set robot.workspace, or use a leader arm.",
        )
    elif not teleoperator.moves_tool and (absent := set(robot.features) - teleoperator.features):
        findings.error(
            f"The teleoperator does not give {', '.join(sorted(absent))}.",
            "Choose a teleop that has the robot's motors.",
        )
    _check_units("teleop", Servos(teleoperator.device, list(robot.motors)), robot, findings)
    check_servos("teleop", teleoperator.device, findings)
    return teleoperator


def _check_features(device: Device, findings: Findings) -> None:
    declared, driven = set(device.settings.features), set(device.robot.action_features)
    if undeclared := sorted(driven - declared):
        findings.error(
            f"{device.settings.type} drives {', '.join(undeclared)}, which has no limits.",
            "Declare each under robot.motors: NAME.pos with stop=hold, NAME.vel with "
            "stop=zero_velocity.",
        )
    if unknown := sorted(declared - (driven & set(device.robot.observation_features))):
        findings.error(
            f"{device.settings.type} does not both read and drive {', '.join(unknown)}.",
            f"Name robot.motors after its features: {', '.join(sorted(driven))}.",
        )
    for name, camera in device.settings.cameras.items():
        shape = (camera["height"], camera["width"], 3)
        if device.image_shapes.get(name) != shape:
            findings.error(
                f"{device.settings.type} gives no picture {name} of the size {list(shape)}, but "
                f"{device.image_shapes}.",
                f"Make robot.cameras.{name} agree with it.",
            )


def _check_units(key: str, servos: Servos, robot: HardwareSettings, findings: Findings) -> None:
    given = {name: _UNITS[mode] for name, mode in servos.modes().items()}
    if wrong := [name for name, unit in given.items() if unit != robot.motors[name].unit]:
        option = "robot.options.use_degrees" if key == "robot" else "teleop.use_degrees"
        findings.error(
            f"The driver of the {key} gives {', '.join(wrong)} in {given[wrong[0]]}, where "
            f"robot.motors has its limits in {robot.motors[wrong[0]].unit}.",
            f"Change {option}, or the unit and every figure under robot.motors.",
        )


def _check_poses(settings: HardwareSettings, limits: Limits, findings: Findings) -> None:
    names = np.array(list(settings.motors))
    for name, pose in (("rest", limits.rest), ("home", limits.home)):
        # A calibration by hand seldom reaches the very end of a range, so one step is forgiven.
        allowed = np.clip(pose, limits.low, limits.high)
        for motor in np.flatnonzero(np.abs(allowed - pose) > limits.max_step):
            findings.error(
                f"robot.motors.{names[motor]}.{name}={pose[motor]:g} is outside the calibrated "
                f"range, {limits.low[motor]:.1f} to {limits.high[motor]:.1f}.",
                "Change it, or calibrate again through the joint's whole range.",
            )
        if limits.box and (excess := limits.box.excess(allowed[None]).max()) > 0:
            findings.error(
                f"The {name} pose is {excess * 100:.1f} cm outside the workspace.",
                f"Widen robot.workspace, or change each motor's {name}.",
            )
    if limits.box is None:
        findings.warn(
            "There is no workspace, so only the joint limits keep the robot off the table.",
            "Set robot.workspace, or keep the limits tight.",
        )
