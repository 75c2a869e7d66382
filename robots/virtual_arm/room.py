"""How the virtual arm's room looks. It stands in for reality, so no training may use any of it."""

from pathlib import Path

import mujoco
import numpy as np

from robots.errors import InputError
from robots.mjcf.loading import compiled, load_spec
from robots.so101.appearance import add_parts
from robots.so101.kinematics import JOINTS
from robots.so101.lift import Lift
from robots.so101.props import add_props
from robots.vision.staging import mount

_OFF_METRES, _OFF_DEGREES = 0.01, 2.0  # by which each camera is mounted wrong
_CELL = 0.003  # metres: a mesh's vertices that are nearer than this become one
_MAKERS_FILE = "so101_new_calib.xml"
_KINDS = mujoco.mjtGeom


def room_model(twin: Lift, meshes: Path | None) -> mujoco.MjModel:
    """With the twin's `qpos` and mocap bodies. `meshes` is the maker's MJCF file, or its folder."""
    spec = _makers_arm(meshes, twin) if meshes else add_parts(twin.scene())
    for plane in [geom for geom in spec.geoms if geom.type == _KINDS.mjGEOM_PLANE]:
        plane.group = 3
    for old in (
        *spec.lights,
        *(t for t in spec.textures if t.type == mujoco.mjtTexture.mjTEXTURE_SKYBOX),
    ):
        spec.delete(old)
    _furnish(spec)
    mount(spec, twin.cameras)
    spec.stat.extent, spec.stat.center, spec.visual.map.znear = 0.6, (0.15, 0, 0.1), 0.005
    model, rng = compiled(spec, meshes or Path()), np.random.default_rng(0)
    for name in twin.cameras:
        shift, axis = (way / np.linalg.norm(way) for way in rng.normal(size=(2, 3)))
        model.camera(name).pos += _OFF_METRES * shift
        mujoco.mju_quatIntegrate(model.camera(name).quat, axis, np.radians(_OFF_DEGREES))
    return model


def _furnish(spec: mujoco.MjSpec) -> None:
    world, textures = spec.worldbody, mujoco.mjtTexture
    spec.add_texture(
        type=textures.mjTEXTURE_SKYBOX,
        builtin=mujoco.mjtBuiltin.mjBUILTIN_GRADIENT,
        rgb1=(0.8, 0.78, 0.72),
        rgb2=(0.25, 0.24, 0.26),
        width=16,
        height=96,
    )
    wood = spec.add_texture(
        name="wood", type=textures.mjTEXTURE_2D, width=256, height=256, nchannel=3
    )
    wood.data = _wood(256).tobytes()
    material = spec.add_material(name="wood", specular=0.15)
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = "wood"
    seen = {"contype": 0, "conaffinity": 0, "group": 0}
    world.add_geom(
        type=_KINDS.mjGEOM_PLANE, size=(0.45, 0.5, 1), pos=(0.25, 0, 0), material="wood", **seen
    )
    for kind, place, size, colour in (
        (_KINDS.mjGEOM_CYLINDER, (-0.02, -0.24, 0.045), (0.04, 0.045, 0), (0.9, 0.9, 0.86, 1)),
        (_KINDS.mjGEOM_BOX, (-0.11, 0.22, 0.012), (0.07, 0.1, 0.012), (0.15, 0.3, 0.2, 1)),
    ):
        world.add_geom(type=kind, pos=place, size=size, rgba=colour, **seen)
    head = spec.visual.headlight
    head.ambient, head.diffuse, head.specular = (0.38, 0.37, 0.35), (0.2,) * 3, (0,) * 3
    world.add_light(
        pos=(0.7, -0.5, 1.4),
        dir=(-0.5, 0.5, -1.4),
        diffuse=(0.62, 0.57, 0.5),
        cutoff=60,
        exponent=2,
    )


def _wood(side: int) -> np.ndarray:
    y, x = np.mgrid[:side, :side] / side
    rings = np.sin(90 * y + 5 * np.sin(7 * x + 9 * y) + 2 * np.sin(17 * x))
    fibres = np.random.default_rng(0).normal(size=(side, side // 32)).repeat(32, axis=1)
    shade = 1 + 0.12 * rings + 0.06 * fibres + 0.08 * np.sin(2 * np.floor(6 * y))
    return (shade[..., None] * (170, 125, 80)).clip(0, 255).astype(np.uint8)


def _makers_arm(path: Path, twin: Lift) -> mujoco.MjSpec:
    if not (path := path / _MAKERS_FILE if path.is_dir() else path).is_file():
        raise InputError(f"model: there is no file {path.absolute()}.")
    spec = load_spec(path)
    whole = compiled(spec, path)
    if (joints := tuple(joint.name for joint in spec.joints)) != JOINTS:
        raise InputError(
            f"model={path} has the joints {list(joints)}, and {list(JOINTS)} are wanted."
        )
    for body in spec.bodies[1:]:  # the twin names each link after its joint
        body.name = body.joints[0].name if body.joints else f"fixed {body.name}"
    for geom in [geom for geom in spec.geoms if geom.meshname]:
        found = whole.geom(geom.name)
        if found.group[0] < 3:
            vertices, faces = _coarse(whole, int(found.dataid[0]))
            name, shell = f"coarse {geom.name}", mujoco.mjtMeshInertia.mjMESH_INERTIA_SHELL
            spec.add_mesh(
                name=name, uservert=vertices.ravel(), userface=faces.ravel(), inertia=shell
            )
            geom.meshname, geom.pos, geom.quat = name, found.pos, found.quat
            geom.contype = geom.conaffinity = 0
        else:
            spec.delete(geom)
    for mesh in [mesh for mesh in spec.meshes if mesh.file]:
        spec.delete(mesh)
    add_props(spec, twin.cube, twin.bin)
    return spec


def _coarse(model: mujoco.MjModel, index: int) -> tuple[np.ndarray, np.ndarray]:
    """By vertex clustering. Software cannot draw the maker's 300,000 triangles on time."""
    mesh = model.mesh(index)
    vertices = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]]
    faces = model.mesh_face[mesh.faceadr[0] :][: mesh.facenum[0]]
    _, cells, counts = np.unique(
        np.rint(vertices / _CELL), axis=0, return_inverse=True, return_counts=True
    )
    means = np.stack([np.bincount(cells, column) / counts for column in vertices.T], axis=1)
    faces = cells[faces]
    return means, np.unique(faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)], axis=0)
