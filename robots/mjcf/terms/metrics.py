"""Metric terms: `f(sim, ...)` gives `[B]` to log, with NaN where there is no value."""

import numpy as np

from robots.mjcf.simulation import Simulation


def velocity_error(sim: Simulation, command: str = "velocity") -> np.ndarray:
    """In m/s, in the plane of the base."""
    return np.hypot(*(sim.command(command)[:, :2] - sim.base_linear_velocity[:, :2]).T)


def turn_error(sim: Simulation, command: str = "velocity") -> np.ndarray:
    return np.abs(sim.command(command)[:, 2] - sim.base_angular_velocity[:, 2])


def command_speed(sim: Simulation, command: str = "velocity") -> np.ndarray:
    return np.hypot(*sim.command(command)[:, :2].T)


def distance(sim: Simulation, of: str, command: str) -> np.ndarray:
    """From a site, body or geom to the point that a command gives."""
    return np.linalg.norm(sim.command(command) - sim.position(of), axis=1)
