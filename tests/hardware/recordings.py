"""An SO-101 with a lopsided calibration, and what LeRobot's own bus records from it."""

import json

import numpy as np

from replay.datasets.writer import write_dataset
from replay.episode import Episode
from robots.so101.kinematics import JOINTS, NAMES
from robots.spec import STATE, Feature, RobotSpec

RANGES = [(700, 3300), (880, 3260), (900, 3120), (850, 3150), (0, 4095), (2000, 3400)]
START = np.array([2300, 1700, 2400, 2200, 1900, 2500])  # ticks
UNLABELLED = Feature((6,), names=NAMES)
SPEC = RobotSpec("so101_follower", {STATE: UNLABELLED}, UNLABELLED, 30.0)


def calibration(inverted=()):
    return {
        joint: {"id": number, "drive_mode": int(joint in inverted), "homing_offset": 10 * number}
        | {"range_min": low, "range_max": high}
        for number, (joint, (low, high)) in enumerate(zip(JOINTS, RANGES, strict=True), start=1)
    }


def saved(entries, path):
    path.write_text(json.dumps(entries, indent=4))
    return path


def lerobot_bus(entries, unit, model="sts3215"):
    """It is never opened."""
    from lerobot.motors import Motor, MotorCalibration, MotorNormMode, SerialMotorsBus

    mode = MotorNormMode.DEGREES if unit == "degrees" else MotorNormMode.RANGE_M100_100
    motors = {
        name: Motor(entry["id"], model, MotorNormMode.RANGE_0_100 if name == "gripper" else mode)
        for name, entry in entries.items()
    }
    stored = {name: MotorCalibration(**entry) for name, entry in entries.items()}
    return SerialMotorsBus("unplugged", motors, stored)


def read(bus, ticks):
    """`[..., 6]` as that bus reports these ticks."""
    rows = [dict(enumerate(row, start=1)) for row in np.reshape(ticks, (-1, 6)).tolist()]
    values = [list(bus._normalize(row).values()) for row in rows]
    return np.reshape(values, np.shape(ticks)).astype(np.float32)


def sent(bus, goal):
    """`[6]` the ticks that the bus sends for a goal."""
    return np.array(list(bus._unnormalize(dict(enumerate(goal.tolist(), start=1))).values()))


def motions():
    """Three episodes of `[T, 6]` ticks. The last starts somewhere odd."""
    rng = np.random.default_rng(0)
    starts = [START, START, START + 200]
    steps = rng.integers(-1, 4, (3, 120, 6)) * (np.arange(120) > 0)[:, None]
    return [start + walk.cumsum(axis=0) for start, walk in zip(starts, steps, strict=True)]


def record(folder, entries, unit, smoothed=False, spec=SPEC):
    """Like LeRobot's, it does not say its units. Smoothing hides the servos' ticks as well."""
    bus, rng = lerobot_bus(entries, unit), np.random.default_rng(1)
    episodes = []
    for number, ticks in enumerate(motions()):
        readings = read(bus, ticks)
        readings[1:] += smoothed * rng.uniform(-0.05, 0.05, readings[1:].shape)
        episodes.append(Episode(str(number), {STATE: readings[:-1]}, readings[1:]))
    write_dataset(folder, spec, episodes)
    return folder
