"""An MJCF file read into a spec in which every part has a name."""

import os
from pathlib import Path

import mujoco

from robots.errors import InputError
from robots.model_names import ADDED
from robots.mujoco_batch import silence_mujoco
from robots.paths import robot_file

QUADRUPED = Path(__file__).with_name("quadruped.xml")
FLOOR = f"{ADDED}floor"


def model_path(model: str | None) -> Path:
    path = QUADRUPED if model is None else robot_file(model)
    if path.is_dir():
        inside = ", ".join(sorted(file.name for file in path.glob("*.xml"))) or "no .xml file"
        raise InputError(f"robot.model={model} is a folder. Name the MJCF file; it holds {inside}.")
    if not path.is_file():
        raise InputError(f"robot.model={model}: there is no file {path.absolute()}.")
    return path


def model_files(path: Path) -> list[Path]:
    """The file, and then its includes, meshes and textures."""
    first = path.parent.resolve() / path.name
    others = {Path(os.path.normpath(file)) for file in mujoco.mju_getXMLDependencies(str(first))}
    return [first, *sorted(file for file in others - {first} if file.is_file())]


def load_spec(path: Path) -> mujoco.MjSpec:
    """A robot that is free to fall gets a floor, if its file has no ground."""
    silence_mujoco()
    try:
        spec = mujoco.MjSpec.from_file(str(path))
    except ValueError as error:
        raise InputError(f"MuJoCo cannot read robot.model={path}: {str(error).strip()}") from error
    for index, body in enumerate(spec.bodies):
        body.name = body.name or f"body{index}"
        for kind, parts in (("joint", body.joints), ("geom", body.geoms)):
            for number, part in enumerate(parts):
                part.name = part.name or f"{body.name}_{kind}{number}"
    for index, actuator in enumerate(spec.actuators):
        actuator.name = actuator.name or f"{actuator.target}_actuator{index}"
    falls = any(joint.type == mujoco.mjtJoint.mjJNT_FREE for joint in spec.joints)
    grounds = (mujoco.mjtGeom.mjGEOM_PLANE, mujoco.mjtGeom.mjGEOM_HFIELD)
    if falls and not any(geom.type in grounds for geom in spec.geoms):
        _add_floor(spec)
    return spec


def compiled(spec: mujoco.MjSpec, path: Path) -> mujoco.MjModel:
    try:
        return spec.compile()
    except ValueError as error:
        raise InputError(f"MuJoCo cannot build robot.model={path}: {str(error).strip()}") from error


def add_ground(spec: mujoco.MjSpec, name: str, kind: mujoco.mjtGeom) -> mujoco.MjsGeom:
    """A geom of the world that is solid and seen, whatever defaults the file has."""
    return spec.worldbody.add_geom(
        name=name, type=kind, contype=1, conaffinity=1, condim=3, group=0, rgba=(0.5, 0.5, 0.5, 1)
    )


def _add_floor(spec: mujoco.MjSpec) -> None:
    spec.add_texture(
        name=FLOOR,
        type=mujoco.mjtTexture.mjTEXTURE_2D,
        builtin=mujoco.mjtBuiltin.mjBUILTIN_CHECKER,
        rgb1=(0.55, 0.58, 0.6),
        rgb2=(0.45, 0.48, 0.5),
        width=64,
        height=64,
    )
    spec.add_material(name=FLOOR).textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = FLOOR
    floor = add_ground(spec, FLOOR, mujoco.mjtGeom.mjGEOM_PLANE)
    floor.size, floor.material = (0, 0, 1), FLOOR
    spec.worldbody.add_light(
        pos=(0, 0, 3), dir=(0, 0, -1), type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL
    )
