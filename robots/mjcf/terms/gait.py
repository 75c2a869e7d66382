"""The rhythm that the clock shows and the gait reward asks for."""

import numpy as np

from robots.mjcf.simulation import Simulation


def is_moving(sim: Simulation, command: str) -> np.ndarray:
    return sim.command(command).any(axis=1)


def gait_phase(sim: Simulation, frequency: float) -> np.ndarray:
    """`[B]`, in cycles since the episode began."""
    return sim.steps * (sim.dt * frequency)


def swing(sim: Simulation, frequency: float, command: str) -> np.ndarray:
    """`[B, feet]`: 0 while a foot should be down, rising to 1 and back in its half of the cycle."""
    side = sim.once("gait sides", lambda: _alternating(sim))
    wave = np.sin(2 * np.pi * gait_phase(sim, frequency)) * is_moving(sim, command)
    return np.maximum(wave[:, None] * side, 0)


def _alternating(sim: Simulation) -> np.ndarray:
    """±1, so that neighbours differ: a walk on two legs, a trot on four, a tripod on six."""
    ahead, left, _ = np.array([foot.stance for foot in sim.anatomy.feet]).T
    same_side = (left > 0)[:, None] == (left > 0)
    rank = (same_side & (ahead > ahead[:, None])).sum(axis=1)
    return (-1.0) ** (rank + (left <= 0))
