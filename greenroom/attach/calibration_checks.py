"""Whether a device's calibration file is there, can be read, and is what its servos hold."""

import json
from pathlib import Path
from typing import Any

from greenroom.attach.findings import Findings
from robots.hardware.drivers import buses, parts
from robots.hardware.servos import RETRIES

_FIELDS = {"id", "drive_mode", "homing_offset", "range_min", "range_max"}


def check_file(key: str, folder: str | None, device_id: str | None, findings: Findings) -> bool:
    """False if LeRobot would crash on the file of this id. `key` is `robot` or `teleop`."""
    paths = [Path(folder, f"{device_id}.json")] if folder else _files_named(key, device_id)
    flaws = {path: _flaw(path) for path in paths if path.is_file()}
    if not (flaws and all(flaws.values())):
        return True
    for path, flaw in flaws.items():
        findings.error(f"The calibration file {path} {flaw}.", f"Delete it. {_calibrate(key)}")
    return False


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
            if not bus.calibration:
                _report_missing(key, part, findings)
            _compare(key, part, bus, findings)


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


def _flaw(path: Path) -> str | None:
    try:
        stored = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        return f"cannot be read ({error})"
    if isinstance(stored, dict) and isinstance(stored.get("homing_offset"), list):
        return "has the layout of an old LeRobot"
    if not isinstance(stored, dict) or not all(
        isinstance(motor, dict) and motor.keys() == _FIELDS for motor in stored.values()
    ):
        return f"does not give {', '.join(sorted(_FIELDS))} for each motor"
    return None


def _calibrate(key: str) -> str:
    return (
        f"Calibrate again with: lerobot-calibrate --{key}.type=... --{key}.port=... --{key}.id=..."
    )
