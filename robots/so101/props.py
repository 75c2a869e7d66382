"""The cube and the bin on the SO-101's table."""

from dataclasses import dataclass
from typing import Annotated

import mujoco
import numpy as np
from annotated_types import Ge, Le

from robots.settings.types import Share
from robots.so101.model import JAWS, add_contact, arm_spec

type Colour = tuple[Share, Share, Share]

CUBE_SIZE = 0.03
_WALL = 0.004  # metres thick
_BOX = mujoco.mjtGeom.mjGEOM_BOX


@dataclass(frozen=True)
class Cube:
    size: Annotated[float, Ge(0.02), Le(0.04)] = CUBE_SIZE  # of an edge, in metres
    mass: Annotated[float, Ge(0.002), Le(0.2)] = 0.03
    colour: Colour = (0.1, 0.35, 0.9)


@dataclass(frozen=True)
class Bin:
    """Square and open. It stays where it is put."""

    size: Annotated[float, Ge(0.07), Le(0.12)] = 0.09  # inside
    height: Annotated[float, Ge(0.01), Le(0.05)] = 0.03
    colour: Colour = (0.85, 0.15, 0.12)


def table_spec(version: int, cube: Cube, bin: Bin | None = None) -> mujoco.MjSpec:
    """The arm with its props. `qpos` ends with the cube's, and the bin is a mocap body."""
    spec = arm_spec(version)
    # implicitfast damps the arm after solving the contacts, so a held cube creeps out of the jaws.
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_DISCRETE
    walls = add_props(spec, cube, bin)
    for other in ("table", *JAWS, *walls):
        add_contact(spec, "cube", other)
    for wall in walls:
        for jaw in JAWS:
            add_contact(spec, jaw, wall)
    return spec


def add_props(spec: mujoco.MjSpec, cube: Cube, bin: Bin | None) -> list[str]:
    """Returns the names of the bin's walls."""
    body = spec.worldbody.add_body(name="cube", pos=(0.2, 0, cube.size / 2))
    body.add_freejoint()
    body.add_geom(
        name="cube", type=_BOX, size=[cube.size / 2] * 3, mass=cube.mass, rgba=(*cube.colour, 1)
    )
    if bin is None:
        return []
    body = spec.worldbody.add_body(name="bin", mocap=True, pos=(0.17, 0.21, 0))
    half, colour = bin.size / 2, (*bin.colour, 1)
    body.add_geom(name="bin_floor", type=_BOX, size=(half, half, 0.001), rgba=colour)
    walls: list[str] = []
    for x, y in ((1, 0), (-1, 0), (0, 1), (0, -1)):
        walls.append(f"bin_wall{len(walls)}")
        size = (*np.where((x, y), _WALL / 2, half + _WALL), bin.height / 2)
        place = (x * (half + _WALL / 2), y * (half + _WALL / 2), bin.height / 2)
        body.add_geom(name=walls[-1], type=_BOX, pos=place, size=size, rgba=colour)
    return walls
