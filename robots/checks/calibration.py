"""Whether a device's calibration file is there, can be read, and is what its servos hold."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from robots.checks.findings import Findings
from robots.checks.ports import NO_PORT
from robots.hardware.calibration import half_range, loading_calibrations
from robots.hardware.drivers import buses, parts
from robots.hardware.servos import RETRIES

_LEAST_SWEEP = 30.0  # degrees. Even a gripper's jaw swings through twice that.


def build_calibrated[T](key: str, build: Callable[[], T], findings: Findings) -> T | None:
    """What `build` gives, unless a file that it loads is unusable. `key` is robot or teleop."""
    with loading_calibrations() as errors:
        built = build()
    for error in errors:
        findings.error(str(error), f"Mend it or delete it. {_calibrate(key)}")
    return None if errors else built


def check_servos(key: str, device: Any, findings: Findings) -> None:
    """Opens the buses and only reads: connecting the device would switch torque on."""
    if not buses(device):
        if key == "robot":
            findings.warn(
                f"{device.name} has no serial servo bus, so its calibration, load and heat cannot "
                "be read, and its driver alone decides what happens when torque comes on.",
                "Make sure that connecting it with LeRobot does not make it jump.",
            )
        return
    for _, part in parts(device):
        for bus in (bus for _, bus in buses(part) if bus in vars(part).values()):
            if bus.calibration:
                _check_entries(key, part, bus, findings)
            elif bus.port != NO_PORT or part.id or part.config.calibration_dir:
                _report_missing(key, part, findings)
            else:
                findings.warn(
                    f"No calibration is given for the {key}, so its declared limits stand in.",
                    f"Give {key}.id, and {key}.calibration_dir if it is not in LeRobot's folder.",
                )
            if bus.port != NO_PORT:
                _compare(key, part, bus, findings)
            elif bus.calibration:
                findings.note(
                    f"With no port, {part.calibration_fpath} is not compared with the servos."
                )


def _check_entries(key: str, part: Any, bus: Any, findings: Findings) -> None:
    file = f"The calibration in {part.calibration_fpath}"
    if bus.calibration.keys() != bus.motors.keys():
        findings.error(
            f"{file} is of the motors {list(bus.calibration)!a}, and {part.name} has "
            f"{', '.join(bus.motors)}.",
            f"Check {key}.id. {_calibrate(key)}",
        )
        return
    for name, entry in bus.calibration.items():
        sweep = 2 * half_range(entry, False, bus.resolution(bus.motors[name].model))
        if sweep < _LEAST_SWEEP:
            (findings.warn if sweep else findings.error)(
                f"{file} gives {name} the ticks from {entry.range_min} to {entry.range_max}, "
                f"which is {sweep:.0f} degrees of travel.",
                f"{_calibrate(key)}, and move every joint from end to end.",
            )


def _compare(key: str, part: Any, bus: Any, findings: Findings) -> None:
    try:
        held = _read_calibration(bus)
    except (OSError, RuntimeError) as error:
        findings.error(
            f"The servos on {bus.port} cannot be read: {' '.join(str(error).split())[:160]}",
            f"Check {key}.port, the cable and the power, and that no other program has the port.",
        )
        return
    if not bus.calibration:
        return
    differing = [
        name
        for name in {**held, **bus.calibration}
        if _figures(held.get(name)) != _figures(bus.calibration.get(name))
    ]
    if differing:
        findings.error(
            f"The calibration in {part.calibration_fpath} is not the one in the servos of "
            f"{', '.join(differing)}. It may be another arm's.",
            f"Check {key}.id. {_calibrate(key)}",
        )


def _read_calibration(bus: Any, retries: int = RETRIES) -> dict[str, Any]:
    try:
        bus.connect()
        return bus.read_calibration()
    except (OSError, RuntimeError):
        if not retries:
            raise
    finally:
        bus.disconnect(disable_torque=False)
    return _read_calibration(bus, retries - 1)


def _figures(calibration: Any) -> tuple[int, int, int] | None:
    return calibration and (calibration.range_min, calibration.range_max, calibration.homing_offset)


def _report_missing(key: str, part: Any, findings: Findings) -> None:
    remedy = _calibrate(key)
    if elsewhere := _files_named(key, part.id):
        remedy = f"There is {elsewhere[0]}: set {key}.calibration_dir={elsewhere[0].parent}."
    elif ids := sorted(path.stem for path in part.calibration_dir.glob("*.json")):
        remedy = f"Set {key}.id to the right one of: {', '.join(ids)}. Or: {remedy}"
    findings.error(f"There is no calibration file {part.calibration_fpath}.", remedy)


def _files_named(key: str, device_id: str | None) -> list[Path]:
    """LeRobot has renamed its folders, so a user's file is often in one that it no longer reads."""
    from lerobot.utils.constants import HF_LEROBOT_CALIBRATION

    kind = "robots" if key == "robot" else "teleoperators"
    paths = (folder / f"{device_id}.json" for folder in (HF_LEROBOT_CALIBRATION / kind).glob("*"))
    return sorted(path for path in paths if path.is_file())


def _calibrate(key: str) -> str:
    return (
        f"Calibrate again with: lerobot-calibrate --{key}.type=... --{key}.port=... --{key}.id=..."
    )
