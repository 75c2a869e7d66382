"""Reward terms: `f(sim, ...)` gives `[B]`. Costs are positive, and take a negative weight."""

import numpy as np

from robots.mjcf.simulation import Simulation
from robots.mjcf.terms.gait import is_moving, swing
from robots.mjcf.terms.metrics import distance, turn_error, velocity_error
from robots.settings.types import NonNegative, Positive, Share


def track_velocity(sim: Simulation, std: Positive = 0.5, command: str = "velocity") -> np.ndarray:
    return np.exp(-np.square(velocity_error(sim, command) / std))


def track_turn(sim: Simulation, std: Positive = 0.5, command: str = "velocity") -> np.ndarray:
    return np.exp(-np.square(turn_error(sim, command) / std))


def track_position(sim: Simulation, of: str, command: str, std: Positive = 0.1) -> np.ndarray:
    return 1 - np.tanh(distance(sim, of, command) / std)


def gait(
    sim: Simulation, lift: Positive = 0.25, frequency: Positive = 2.0, command: str = "velocity"
) -> np.ndarray:
    """Feet that rise and land with the clock. `lift` is a share of the standing height."""
    heights = np.maximum(sim.foot_height, 0) / (lift * sim.anatomy.height)
    # Linear, since a bell curve gives a robot that stands still no hint of lifting a foot.
    return 1 - 2 * np.abs(heights - swing(sim, frequency, command)).mean(axis=1)


def air_time(sim: Simulation, least: NonNegative = 0.2, command: str = "velocity") -> np.ndarray:
    """At each landing, the seconds by which the step took longer than `least`."""
    down = sim.foot_contact
    aloft = sim.memory(f"air_time/{least}", down.shape[1:])
    earned = ((aloft - least) * (down & (aloft > 0))).sum(axis=1)
    aloft[:] = np.where(down, 0, aloft + sim.dt)
    return earned * is_moving(sim, command)


def slip(sim: Simulation) -> np.ndarray:
    sliding = sim.foot_velocity[..., :2]
    return np.einsum("bfi,bfi,bf->b", sliding, sliding, sim.foot_contact)


def bounce(sim: Simulation) -> np.ndarray:
    return np.square(sim.base_linear_velocity[:, 2])


def wobble(sim: Simulation) -> np.ndarray:
    return _squared(sim.base_angular_velocity[:, :2])


def tilt(sim: Simulation) -> np.ndarray:
    return _squared(sim.gravity[:, :2])


def height_error(sim: Simulation) -> np.ndarray:
    """As a share of the standing height."""
    return np.square(sim.base_height / sim.anatomy.height - 1)


def pose_error(sim: Simulation) -> np.ndarray:
    return _squared(sim.joint_position - sim.pose)


def energy(sim: Simulation) -> np.ndarray:
    """The joints' mechanical power, in watts."""
    return np.abs(sim.joint_torque * sim.joint_velocity).sum(axis=1)


def torque(sim: Simulation) -> np.ndarray:
    return _squared(sim.joint_torque)


def joint_speed(sim: Simulation) -> np.ndarray:
    return _squared(sim.joint_velocity)


def joint_acceleration(sim: Simulation) -> np.ndarray:
    return _squared(sim.batch.bind("qacc")[:, sim.joint_columns[1]])


def action_rate(sim: Simulation) -> np.ndarray:
    return _squared(sim.action - sim.previous_action)


def joint_limits(sim: Simulation, share: Share = 0.9) -> np.ndarray:
    """How far the joints are outside the middle `share` of their ranges."""
    low, high = sim.model.jnt_range[sim.joints].T
    beyond = np.abs(sim.joint_position - (low + high) / 2) - share * (high - low) / 2
    return (np.maximum(beyond, 0) * sim.model.jnt_limited[sim.joints]).sum(axis=1)


def collisions(sim: Simulation, bodies: list[str], force: NonNegative = 1.0) -> np.ndarray:
    """How many of the bodies touch something."""
    return (sim.contact_force(bodies) > force).sum(axis=1)


def alive(sim: Simulation) -> np.ndarray:
    return ~sim.terminated


def terminated(sim: Simulation) -> np.ndarray:
    return sim.terminated


def _squared(values: np.ndarray) -> np.ndarray:
    return np.einsum("bi,bi->b", values, values)
