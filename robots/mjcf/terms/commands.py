"""Command terms: `f(sim, rows, ...)` gives those rows' new goals, `[rows, n]`."""

import numpy as np

from robots.mjcf.elements import Elements
from robots.mjcf.simulation import Simulation
from robots.settings.types import Interval, NonNegative, Share

VELOCITY = Elements(("ahead", "left", "turn"), (1, -1, -1))
POINT = Elements(("x", "y", "z"))


def velocity(
    sim: Simulation,
    rows: np.ndarray,
    ahead: Interval[float] = (-1, 1),
    left: Interval[float] = (-0.5, 0.5),
    turn: Interval[float] = (-1, 1),
    standing: Share = 0.0,
    scale: NonNegative = 1.0,
) -> tuple[np.ndarray, Elements]:
    """In the base's frame. A share is `standing`, all zeros. `scale` is for a curriculum."""
    low, high = np.transpose((ahead, left, turn)) * scale
    moving = sim.uniform(0, 1, rows, (1,)) >= standing
    return np.where(moving, sim.uniform(low, high, rows, (3,)), 0), VELOCITY


def point(
    sim: Simulation, rows: np.ndarray, x: Interval[float], y: Interval[float], z: Interval[float]
) -> tuple[np.ndarray, Elements]:
    """In a box of the world."""
    low, high = np.transpose((x, y, z))
    return sim.uniform(low, high, rows, (3,)), POINT
