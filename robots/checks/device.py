"""Whether what a robot's config declares is what its driver, and its teleoperator, really have."""

from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np

from robots.checks.calibration import build_calibrated, check_servos
from robots.checks.findings import Findings
from robots.checks.ports import NO_PORT, section_with_stand_in_ports, with_stand_in_ports
from robots.errors import InputError
from robots.hardware.calibration import half_ranges, loading_calibrations
from robots.hardware.device import Device
from robots.hardware.drivers import build_robot, buses
from robots.hardware.limits import Limits
from robots.hardware.servos import Servos
from robots.hardware.settings import HardwareSettings
from robots.hardware.teleop import Teleoperator
from robots.hardware.workspace import Workspace
from robots.units import HalfRanges

_FORGIVEN_DEGREES = 10.0
_WEAKEST = 1.5  # the sag at 5 V, as a multiple of the typical one
_UNITS = {"degrees": "deg", "range_0_100": "percent", "range_m100_100": "normalized"}


def check_robot(
    settings: HardwareSettings, findings: Findings, needs_port: bool = True
) -> Device | None:
    device = None
    settings = settings if needs_port else with_stand_in_ports(settings)
    with findings.catching("Mend the robot's settings."):
        device = build_calibrated("robot", lambda: Device(settings), findings)
    if device:
        _check_features(device, findings)
        _check_units("robot", device.servos, settings, findings)
        check_servos("robot", device.robot, findings)
        if any(bus.port == NO_PORT for bus in device.servos.buses):
            _note_ranges(device, findings)
    with findings.catching("Name a function of the joints, or set robot.workspace=null."):
        _check_poses(settings, Limits(settings, device.servos.ranges() if device else {}), findings)
    return device


def calibrated_half_ranges(settings: HardwareSettings) -> HalfRanges:
    """From the robot's calibration, or else from its declared limits in degrees.

    A robot that has a port and no calibration fails `check_robot`, so only what moves nothing
    ever goes by the declared limits.
    """
    with suppress(InputError), loading_calibrations():
        driver = build_robot(with_stand_in_ports(settings))
        if not buses(driver):  # nothing says how this driver scales its joints
            return {}
        if calibrated := half_ranges(driver):
            return calibrated
    motors = settings.motors.items()
    return {name: (motor.high - motor.low) / 2 for name, motor in motors if motor.unit == "deg"}


def check_teleoperator(
    section: Mapping[str, Any], robot: HardwareSettings, findings: Findings, needs_port: bool = True
) -> Teleoperator | None:
    teleoperator = None
    section = section if needs_port else section_with_stand_in_ports(section)
    with findings.catching("Mend the teleoperator's settings, or install what it lacks."):
        teleoperator = build_calibrated("teleop", lambda: Teleoperator(section, robot), findings)
    if teleoperator is None:
        return None
    if teleoperator.moves_tool and len(robot.boxes()) != 1:
        findings.error(
            "The teleoperator moves the tool point, which takes a robot with one workspace.",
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


def check_cameras(device: Device, findings: Findings) -> dict[str, np.ndarray]:
    """A frame of each. They open together, as in connecting. With no port, none need be there."""
    frames: dict[str, np.ndarray] = {}
    if all(bus.port == NO_PORT for bus in device.servos.buses):
        return frames
    with ExitStack() as opened:
        for name, camera in device.cameras.items():
            opened.callback(camera.disconnect)
            try:
                camera.connect()
                frames[name] = np.array(camera.read_latest())
            except Exception as error:  # each camera's library has its own
                findings.error(
                    f"The camera {name} does not open: {error}",
                    f"Check its cable and robot.cameras.{name}. `lerobot-find-cameras` lists them.",
                )
    return frames


def _note_ranges(device: Device, findings: Findings) -> None:
    lines, ranges = [], device.servos.ranges()
    for name in filter(ranges.__contains__, device.settings.motors):
        motor, (low, high) = device.settings.motors[name], ranges[name]
        declared = f"declared: {motor.low:g} to {motor.high:g}"
        lines.append(f"    {name}: {low:.1f} to {high:.1f} {motor.unit} ({declared})")
    if lines:
        findings.note("\n".join(["The calibrated ranges are:", *lines]))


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
    for name in device.settings.cameras:
        shape = device.settings.frame_shape(name)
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
    names, workspace = np.array(list(settings.motors)), Workspace(settings, limits)
    _check_strength(settings, limits, findings)
    _check_pace(settings, limits, findings)
    for name, pose in (("rest", limits.rest), ("home", limits.home)):
        # A calibration by hand seldom reaches the very end of a range, and rest is on the table.
        forgiven = _FORGIVEN_DEGREES * limits.degree
        allowed = np.clip(pose, limits.low, limits.high)
        for motor in np.flatnonzero(np.abs(allowed - pose) > forgiven):
            findings.error(
                f"robot.motors.{names[motor]}.{name}={pose[motor]:g} is outside the calibrated "
                f"range, {limits.low[motor]:.1f} to {limits.high[motor]:.1f}.",
                "Change it, or calibrate again through the joint's whole range.",
            )
        if not workspace.contains(inside := workspace.nearest(allowed)) or (
            (np.abs(inside - allowed) > forgiven).any()
        ):
            findings.error(
                f"The {name} pose is {-100 * workspace.room(allowed[None]).min():.1f} cm outside "
                "the workspace.",
                f"Widen robot.workspace, or change each motor's {name}.",
            )
    for key, _, box in settings.boxes():
        if box.points == "robots.hardware.so101.guarded_points":
            findings.warn(
                f"{key}.points guards six points, and the links reach up to 4 cm beyond them.",
                "Set it to robots.hardware.so101.hull_points.",
            )
    if not workspace.boxes:
        findings.warn(
            "There is no workspace, so only the joint limits keep the robot off the table.",
            "Set robot.workspace, or keep the limits tight.",
        )


def _check_strength(settings: HardwareSettings, limits: Limits, findings: Findings) -> None:
    """A soft servo's torque grows with its goal's lead, so the step limit also limits that."""
    if sag := settings.sag_function():
        poses = np.random.default_rng(0).uniform(limits.low, limits.high, (500, len(limits.low)))
        needed = _WEAKEST * np.abs(sag(poses)).max(axis=0)
        for motor in np.flatnonzero(needed > limits.max_step):
            findings.warn(
                f"robot.motors.{[*settings.motors][motor]}.max_step={limits.max_step[motor]:g} may "
                f"be too little to lift the arm, whose weight takes up to {needed[motor]:.0f}.",
                "Take the motors and the safety settings from today's conf/robot/so101_real.yaml.",
            )


def _check_pace(settings: HardwareSettings, limits: Limits, findings: Findings) -> None:
    """A `slow_steps` that was chosen for a small step limit is fast with a large one."""
    safety, speeds = settings.safety, limits.slow_step * settings.fps
    if safety.slow_steps and safety.slow_speed:
        motor = np.argmax(excess := limits.bears * (speeds - safety.slow_speed * limits.degree))
        if excess[motor] > 0:
            name, declared = [*settings.motors.items()][motor]
            findings.warn(
                f"robot.safety.slow_steps={safety.slow_steps:g} is a share of max_step, so {name} "
                f"goes home and to rest at {speeds[motor]:.3g} {declared.unit} a second.",
                f"Leave it out, and robot.safety.slow_speed={safety.slow_speed:g} applies.",
            )
