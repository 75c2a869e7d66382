"""The goals of a person who teleoperates an SO-101 briskly, and pays the table no respect."""

import numpy as np

from robots.hardware.so101 import REST
from robots.so101.kinematics import FPS, HIGH, LOW, solve_arm


def brisk_goals(seconds: float, seed: int) -> np.ndarray:
    """`[T, 6]` from rest to the table, to full stretch and anywhere, at up to 200°/s."""
    rng, goals = np.random.default_rng(seed), [np.array(REST)]
    while len(goals) < seconds * FPS:
        for pose in _tour(rng):
            way = pose - goals[-1]
            periods = max(8, round(1.5 * FPS * np.abs(way).max() / rng.uniform(90, 200)))
            share = np.linspace(0, 1, periods + 1)[1:, None]
            goals += [*(goals[-1] + way * share**2 * (3 - 2 * share)), *[pose] * rng.integers(30)]
    return np.array(goals[: round(seconds * FPS)])


def _tour(rng: np.random.Generator) -> list[np.ndarray]:
    def pose(lift_elbow_and_wrist: np.ndarray) -> np.ndarray:
        return np.r_[rng.uniform(-80, 80), lift_elbow_and_wrist, rng.uniform((-90, 0), (90, 100))]

    def at_the_table() -> np.ndarray:
        point = rng.uniform((0.16, 0, -0.025), (0.3, 0, 0.01))
        return pose(solve_arm(point, np.array(rng.uniform(60, 90)))[0][1:])

    stretched = pose(np.array([rng.uniform(60, 85), -80, 0]))
    anywhere = pose(rng.uniform(LOW, HIGH)[1:4])
    folded = np.add(REST, (0, -2, 2, 15, 0, 0))  # as a leader arm lies
    return [at_the_table(), at_the_table(), stretched, anywhere, folded]
