"""The servo stiffness with which the twin best repeats a recording of a real arm."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from robots.so101.servo import Servo
from robots.so101.single_arm import SingleArm

_STIFFNESSES = (4.0, 5.0, 6.3, 7.7, 9.3, 11.6, 14.5, 18.2, 23.0)
_LONGEST_SECONDS = 60.0  # of the recording that are replayed


@dataclass(frozen=True)
class Fit:
    stiffness: float  # N m/rad
    error: float  # the mean over frames and over the five arm joints, in degrees


def fit_stiffness(episodes: Sequence[tuple[np.ndarray, np.ndarray]], fps: float) -> Fit:
    """Each episode is its goals and its readings, both `[T, 6]` in degrees."""
    replayed, frames_left = [], round(_LONGEST_SECONDS * fps)
    for goals, readings in episodes:
        if frames_left > 0:
            replayed.append((goals[:frames_left], readings[:frames_left]))
            frames_left -= len(goals)
    fits = [
        Fit(
            stiffness, float(np.concatenate([_errors(*e, fps, stiffness) for e in replayed]).mean())
        )
        for stiffness in _STIFFNESSES
    ]
    return min(fits, key=lambda fit: fit.error)


def _errors(goals: np.ndarray, readings: np.ndarray, fps: float, stiffness: float) -> np.ndarray:
    # Zero offsets are unknown here, so the table and the stops are not where the readings say.
    arm = SingleArm(readings[0], Servo(stiffness), in_free_space=True)
    arm.power(np.ones(6))
    simulated = np.empty_like(readings)
    for frame, goal in enumerate(goals):
        arm.advance_to(frame / fps)
        simulated[frame] = arm.positions
        arm.aim(goal)
    return np.abs(simulated - readings)[:, :5]
