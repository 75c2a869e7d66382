"""Terms for `terminations` and `success`: `f(sim, ...)` gives `[B]` flags."""

import numpy as np

from robots.mjcf.simulation import Simulation
from robots.mjcf.terms.metrics import distance
from robots.settings.types import NonNegative, Positive, Share


def fell(sim: Simulation, tilt: Positive = 1.0, height: Share = 0.45) -> np.ndarray:
    """It leans by more than `tilt`, or its base is under that share of the standing height."""
    return (sim.gravity[:, 2] > -np.cos(tilt)) | (sim.base_height < height * sim.anatomy.height)


def touched(sim: Simulation, bodies: list[str], force: NonNegative = 1.0) -> np.ndarray:
    return (sim.contact_force(bodies) > force).any(axis=1)


def reached(sim: Simulation, of: str, command: str, within: Positive = 0.02) -> np.ndarray:
    return distance(sim, of, command) < within


def crossed(sim: Simulation, distance: Positive) -> np.ndarray:
    """The base is this far from the origin along x, which is across the stairs."""
    return np.abs(sim.base_position[:, 0]) >= distance


def alive(sim: Simulation) -> np.ndarray:
    """No termination has ended the episode, time-outs aside."""
    return ~sim.terminated
