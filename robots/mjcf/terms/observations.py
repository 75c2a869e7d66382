"""Observation terms: `f(sim, ...)` gives `[B, n]`, with or without its `Elements`."""

from typing import Any

import numpy as np

from robots.mjcf.elements import ROTATION, VECTOR, Elements, point_elements
from robots.mjcf.simulation import Simulation
from robots.mjcf.terms.gait import gait_phase, is_moving
from robots.settings.types import Count, Positive

type Observed = tuple[np.ndarray, Elements]


def joint_position(sim: Simulation) -> Observed:
    return sim.joint_position, sim.joint_elements("pos", absolute=True)


def joint_velocity(sim: Simulation) -> Observed:
    return sim.joint_velocity, sim.joint_elements("vel")


def joint_torque(sim: Simulation) -> Observed:
    return sim.joint_torque, sim.joint_elements("torque")


def last_action(sim: Simulation) -> Observed:
    """As the policy gave it. At an episode's start, the action that holds the pose."""
    return sim.action, sim.action_elements


def base_linear_velocity(sim: Simulation) -> Observed:
    return sim.base_linear_velocity, _xyz("base_linear_velocity", VECTOR)


def base_angular_velocity(sim: Simulation) -> Observed:
    return sim.base_angular_velocity, _xyz("base_angular_velocity", ROTATION)


def gravity(sim: Simulation) -> Observed:
    return sim.gravity, _xyz("gravity", VECTOR)


def base_height(sim: Simulation) -> Observed:
    return sim.base_height[:, None], Elements(["base_height"], [1])


def foot_contact(sim: Simulation) -> Observed:
    return sim.foot_contact, _of_feet(sim, "contact")


def foot_height(sim: Simulation) -> Observed:
    return sim.foot_height, _of_feet(sim, "height")


def contact_force(sim: Simulation, bodies: list[str]) -> np.ndarray:
    return sim.contact_force(bodies)


def sensor(sim: Simulation, names: list[str]) -> np.ndarray:
    return sim.sensor(names)


def position(sim: Simulation, of: str) -> Observed:
    """Of a site, body or geom, in the world."""
    return sim.position(of), _xyz(of)


def offset(sim: Simulation, of: str, command: str) -> Observed:
    """From a site, body or geom to the point that a command gives."""
    return sim.command(command) - sim.position(of), _xyz(f"{of}_to_{command}")


def command(sim: Simulation, name: str) -> Observed:
    return sim.command(name), sim.command_elements[name]


def clock(sim: Simulation, frequency: Positive = 2.0, command: str = "velocity") -> Observed:
    """Sine and cosine of the gait's phase, or two zeros while the command is to stand."""
    angle = 2 * np.pi * gait_phase(sim, frequency)
    values = np.stack((np.sin(angle), np.cos(angle)), axis=1) * is_moving(sim, command)[:, None]
    signs = [-1, -1]  # the other side is half a turn on
    return values, Elements(["clock.sin", "clock.cos"], signs)


def height_scan(
    sim: Simulation,
    size: tuple[Positive, Positive] = (1.0, 0.4),
    points: tuple[Count, Count] = (11, 3),
    ahead: float = 0.0,
) -> Observed:
    """How far the base is over the ground, on a grid that turns with its heading."""

    def grid() -> tuple[np.ndarray, Elements]:
        x, y = (np.linspace(-s, s, n) / 2 * (n > 1) for s, n in zip(size, points, strict=True))
        places = np.array([(along + ahead, across, 0) for along in x for across in y])
        names = [f"height_scan.{along:+.2f}.{across:+.2f}" for along, across, _ in places]
        return places[:, 0] + 1j * places[:, 1], point_elements(names, places, 1)

    places, elements = sim.once(("grid", size, points, ahead), grid)
    heading = np.arctan2(sim.base_rotation[:, 1, 0], sim.base_rotation[:, 0, 0])
    turned = np.exp(1j * heading)[:, None] * places
    around = np.stack((turned.real, turned.imag, np.zeros(turned.shape)), axis=2)
    ground = sim.terrain.height(sim.base_position[:, None] + around)
    return sim.base_position[:, 2:] - ground, elements


def camera(sim: Simulation, name: str, **settings: Any) -> np.ndarray:
    """The file's camera of that name, or a new one. docs/cameras.md has the settings."""
    return sim.cameras.pictures(name, settings, sim.seeds, sim.steps)


def _xyz(name: str, signs: tuple[int, int, int] | None = None) -> Elements:
    return Elements([f"{name}.x", f"{name}.y", f"{name}.z"], signs)


def _of_feet(sim: Simulation, suffix: str) -> Elements:
    def elements() -> Elements:
        names = [f"{foot.geom}.{suffix}" for foot in sim.anatomy.feet]
        stance = np.array([foot.stance for foot in sim.anatomy.feet])
        return point_elements(names, stance, sim.anatomy.height)

    return sim.once(("foot elements", suffix), elements)
