"""The model that is simulated: the file without what only a picture needs."""

from dataclasses import dataclass
from pathlib import Path

import mujoco
import numpy as np

from robots.errors import InputError, suggest
from robots.mjcf.actuation import Actuation, actuate
from robots.mjcf.anatomy import Anatomy
from robots.mjcf.loading import compiled, load_spec
from robots.mjcf.settings import MjcfSettings
from robots.mjcf.terrain import add_stairs
from robots.model_names import ADDED

_CHOICES = {
    "integrator": (mujoco.mjtIntegrator, "mjINT_"),
    "solver": (mujoco.mjtSolver, "mjSOL_"),
    "cone": (mujoco.mjtCone, "mjCONE_"),
}
_NUMBERS = ("timestep", "iterations", "ls_iterations", "noslip_iterations", "tolerance", "impratio")
_NET_FORCE = (2, 3, 1)  # a contact sensor's data, reduction and number of slots


@dataclass(frozen=True)
class Build:
    model: mujoco.MjModel
    anatomy: Anatomy
    actuation: Actuation
    substeps: int


def build(path: Path, settings: MjcfSettings) -> Build:
    spec = load_spec(path)
    spec.discard_visual()  # bodies keep their inertia
    whole = compiled(spec, path)
    anatomy = Anatomy.of(whole, settings)
    actuation = actuate(spec, whole, anatomy, settings.action)
    substeps = _set_physics(spec.option, settings)
    if settings.collisions != "file":
        _limit_collisions(spec, whole, anatomy, settings.collisions)
        spec.discard_visual()
    if settings.stairs.height is not None:
        add_stairs(spec, settings.stairs)
    _add_sensors(spec, anatomy)
    return Build(compiled(spec, path), anatomy, actuation, substeps)


def _set_physics(option: mujoco.MjOption, settings: MjcfSettings) -> int:
    for key, value in settings.physics.items():
        if key not in (*_CHOICES, *_NUMBERS):
            hint = suggest(key, (*_CHOICES, *_NUMBERS))
            raise InputError(f"There is no setting robot.physics.{key}. {hint}")
        if value is not None:
            setattr(option, key, _option_value(key, value, type(getattr(option, key))))
    if option.timestep < 1e-6:
        raise InputError(f"robot.physics.timestep={option.timestep}: it should be at least 1e-6.")
    # The timestep is shortened, if need be, to fit a whole number of times into a control step.
    substeps = int(np.ceil(1 / (settings.fps * option.timestep) - 1e-9))
    option.timestep = 1 / (settings.fps * substeps)
    return substeps


def _option_value(key: str, value: float | str, kind: type) -> float:
    if key in _CHOICES:
        members, prefix = _CHOICES[key]
        known = {name.removeprefix(prefix).lower(): v for name, v in members.__members__.items()}
        if str(value).lower() not in known:
            raise InputError(f"robot.physics.{key}={value}: choose from {', '.join(known)}.")
        return int(known[str(value).lower()])
    if isinstance(value, str) or not 0 <= value < 1e9:
        raise InputError(f"robot.physics.{key}={value}: it should be a number, from 0.")
    return kind(value)


def _limit_collisions(
    spec: mujoco.MjSpec, whole: mujoco.MjModel, anatomy: Anatomy, collisions: str
) -> None:
    """Feet collide with all but the robot itself."""
    for pair in spec.pairs:
        spec.delete(pair)
    for index in range(whole.ngeom):
        geom = spec.geom(whole.geom(index).name)
        if collisions == "none" or whole.body_rootid[whole.geom_bodyid[index]] == anatomy.base:
            geom.contype = geom.conaffinity = 0
        elif geom.conaffinity or geom.contype or geom.type == mujoco.mjtGeom.mjGEOM_PLANE:
            geom.conaffinity |= 1
    for foot in anatomy.feet if collisions == "feet" else ():
        geom = spec.geom(foot.geom)
        if geom.meshname:  # a new geom, so that the body's inertia stays the mesh's
            geom.name = f"{ADDED}{foot.geom}"
            geom = spec.body(foot.body).add_geom(name=foot.geom, pos=foot.centre, mass=0)
            geom.type, geom.size[0] = mujoco.mjtGeom.mjGEOM_SPHERE, foot.radius
        geom.contype, geom.conaffinity, geom.condim = 1, 0, 3
        # A maker's soft sole creeps along the ground under any but a slow solver.
        geom.solimp = mujoco.MjSpec().default.geom.solimp


def _add_sensors(spec: mujoco.MjSpec, anatomy: Anatomy) -> None:
    for foot in anatomy.feet:
        spec.body(foot.body).add_site(name=f"{ADDED}{foot.geom}", pos=foot.centre)
    kinds = {"position": mujoco.mjtSensor.mjSENS_FRAMEPOS}
    kinds["velocity"] = mujoco.mjtSensor.mjSENS_FRAMELINVEL
    for quantity, kind in kinds.items():
        for foot in anatomy.feet:
            spec.add_sensor(
                name=f"{ADDED}{quantity}/{foot.geom}",
                type=kind,
                objtype=mujoco.mjtObj.mjOBJ_SITE,
                objname=f"{ADDED}{foot.geom}",
            )
    paired = {name for pair in spec.pairs for name in (pair.geomname1, pair.geomname2)}
    for body in spec.bodies[1:]:
        if any(geom.contype or geom.conaffinity or geom.name in paired for geom in body.geoms):
            spec.add_sensor(
                name=f"{ADDED}contact/{body.name}",
                type=mujoco.mjtSensor.mjSENS_CONTACT,
                objtype=mujoco.mjtObj.mjOBJ_BODY,
                objname=body.name,
                intprm=_NET_FORCE,
            )
