"""The STS3215's registers, and the calibration that the virtual servos hold in them."""

from typing import NamedTuple

import numpy as np

from robots.so101.kinematics import JOINTS, LINKS

COUNTS_PER_DEGREE = 4095 / 360  # as LeRobot scales them
_CENTRE = 2047


class Register(NamedTuple):
    address: int
    size: int
    sign_bit: int | None = None

    def get(self, memory: bytearray) -> int:
        value = int.from_bytes(memory[self.address : self.address + self.size], "little")
        if self.sign_bit is not None and value >> self.sign_bit & 1:
            return -(value & ~(1 << self.sign_bit))
        return value

    def put(self, memory: bytearray, value: int) -> None:
        if self.sign_bit is not None and value < 0:
            value = -value | 1 << self.sign_bit
        memory[self.address : self.address + self.size] = value.to_bytes(self.size, "little")


FIRMWARE = Register(0, 2)
MODEL = Register(3, 2)
ID = Register(5, 1)
MIN_POSITION = Register(9, 2)
MAX_POSITION = Register(11, 2)
MAX_TORQUE = Register(16, 2)  # thousandths
HOMING_OFFSET = Register(31, 2, sign_bit=11)
TORQUE_ENABLE = Register(40, 1)
GOAL_POSITION = Register(42, 2, sign_bit=15)
POSITION = Register(56, 2, sign_bit=15)
LOAD = Register(60, 2, sign_bit=10)  # thousandths of full torque
TEMPERATURE = Register(63, 1)

# LeRobot puts 0 degrees in the middle of a calibrated range, so each is made symmetric.
_HALF_RANGES = [max(map(abs, link.degrees)) for link in LINKS[:5]] + [np.ptp(LINKS[5].degrees) / 2]
_HALF_COUNTS = np.round(np.array(_HALF_RANGES) * COUNTS_PER_DEGREE).astype(int)
_COUNTS_PER_UNIT = np.array([COUNTS_PER_DEGREE] * 5 + [2 * _HALF_COUNTS[5] / 100])
_COUNTS_AT_ZERO = np.array([_CENTRE] * 5 + [_CENTRE - _HALF_COUNTS[5]])

# In the layout of LeRobot's calibration files. The offsets are arbitrary, as a real arm's are.
CALIBRATION = {
    joint: {
        "id": index + 1,
        "drive_mode": 0,
        "homing_offset": 150 * index - 400,
        "range_min": _CENTRE - int(half),
        "range_max": _CENTRE + int(half),
    }
    for index, (joint, half) in enumerate(zip(JOINTS, _HALF_COUNTS, strict=True))
}


def to_counts(readings: np.ndarray) -> np.ndarray:
    return np.round(readings * _COUNTS_PER_UNIT + _COUNTS_AT_ZERO).astype(int)


def from_counts(counts: np.ndarray) -> np.ndarray:
    return (counts - _COUNTS_AT_ZERO) / _COUNTS_PER_UNIT


def power_on(joint: str) -> bytearray:
    """A calibrated servo's memory. Its goal is 0, far from the joint, until someone writes one."""
    memory, calibration = bytearray(256), CALIBRATION[joint]
    FIRMWARE.put(memory, 0x0A03)
    MODEL.put(memory, 777)
    ID.put(memory, calibration["id"])
    MIN_POSITION.put(memory, calibration["range_min"])
    MAX_POSITION.put(memory, calibration["range_max"])
    HOMING_OFFSET.put(memory, calibration["homing_offset"])
    MAX_TORQUE.put(memory, 1000)
    TEMPERATURE.put(memory, 30)
    return memory
