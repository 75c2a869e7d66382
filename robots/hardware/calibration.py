"""LeRobot's calibration files. They are read here alone, also on behalf of its drivers."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, TypeAdapter, ValidationError

from robots.errors import InputError
from robots.hardware.drivers import buses
from robots.json_files import read_json
from robots.units import SERVO_TICKS, HalfRanges


@dataclass(frozen=True)
class MotorCalibration:
    """One motor's entry, in servo ticks."""

    id: int
    drive_mode: int  # 0 unless it is inverted
    homing_offset: int
    range_min: int
    range_max: int


_FILE = TypeAdapter(dict[str, MotorCalibration], config=ConfigDict(extra="forbid"))


def read_calibration(path: Path) -> dict[str, MotorCalibration]:
    try:
        stored = read_json(path)
    except (OSError, ValueError) as error:
        raise InputError(f"The calibration file {path} cannot be read ({error}).") from error
    if isinstance(stored, dict) and isinstance(stored.get("homing_offset"), list):
        raise InputError(f"The calibration file {path} has the layout of an old LeRobot.")
    try:
        return _FILE.validate_python(stored)
    except ValidationError as error:
        flaws = "; ".join(map(_in_words, error.errors()[:3]))
        raise InputError(f"The calibration file {path} cannot be used: {flaws}.") from None


def half_range(motor: MotorCalibration, inverts: bool, ticks: int = SERVO_TICKS) -> float:
    """An entry of `HalfRanges`. `inverts` is whether the driver applies the drive mode.

    It does for a Feetech servo, and then only to normalized values. A Dynamixel inverts itself.
    """
    degrees = max(motor.range_max - motor.range_min, 0) / 2 * 360 / (ticks - 1)
    return -degrees if inverts and motor.drive_mode else degrees


def half_ranges(device: Any) -> HalfRanges:
    """Of each calibrated servo of a LeRobot robot."""
    return {
        prefix + name: half_range(
            bus.calibration[name], bus._inverts_in_software(name), bus.resolution(motor.model)
        )
        for prefix, bus in buses(device)
        for name, motor in bus.motors.items()
        if name in bus.calibration
    }


@contextmanager
def loading_calibrations() -> Iterator[list[InputError]]:
    """LeRobot's devices that are built within this get their files from `read_calibration`.

    Its own reader fails on a file that an editor has saved. Yields the errors, as they are met:
    a device whose file cannot be used is left uncalibrated.
    """
    from lerobot import motors
    from lerobot.robots import Robot
    from lerobot.teleoperators import Teleoperator

    errors: list[InputError] = []

    def load(device: Any, fpath: Path | None = None) -> None:
        try:
            stored = read_calibration(fpath or device.calibration_fpath)
        except InputError as error:
            errors.append(error)
        else:
            entries = {name: motors.MotorCalibration(**asdict(m)) for name, m in stored.items()}
            device.calibration = entries

    with ExitStack() as stack:
        for base in (Robot, Teleoperator):
            stack.callback(setattr, base, "_load_calibration", base._load_calibration)
            base._load_calibration = load
        yield errors


def _in_words(problem: Any) -> str:
    place = ascii(".".join(map(str, problem["loc"]))) if problem["loc"] else "it"
    if problem["type"] == "missing":
        return f"{place} is missing"
    if problem["type"] == "unexpected_keyword_argument":
        return f"{place} is not a field of a calibration"
    by_depth = ("a map of motors", "a map of a motor's figures", "a whole number")
    wanted = by_depth[len(problem["loc"])]
    return f"{place} is {problem['input']!a:.40}, where {wanted} is wanted"
