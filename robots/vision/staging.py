"""What cameras and looks add to a model that is only drawn."""

from collections.abc import Mapping

import mujoco
import numpy as np

from robots.errors import InputError, about
from robots.model_names import ADDED, select
from robots.vision.settings import CameraSettings, Looks
from robots.vision.shots import TILE

CLUTTER, GROUND, BACKGROUND = (f"{ADDED}{name}" for name in ("clutter", "ground", "background"))
_CLUTTER_KINDS = (
    mujoco.mjtGeom.mjGEOM_BOX,
    mujoco.mjtGeom.mjGEOM_CYLINDER,
    mujoco.mjtGeom.mjGEOM_BOX,
    mujoco.mjtGeom.mjGEOM_ELLIPSOID,
)


def mount(spec: mujoco.MjSpec, cameras: Mapping[str, CameraSettings]) -> None:
    """Add the cameras that have a position, in place of any of the same name."""
    for name, settings in cameras.items():
        if settings.position is None or settings.target is None:
            select([camera.name for camera in spec.cameras], "camera", name)
        else:
            backward = np.subtract(settings.position, settings.target)
            right = np.cross(settings.up, backward)
            if np.linalg.norm(right) < 1e-9:
                raise InputError(
                    f"The camera {name} needs a target away from its position, and an `up` that "
                    "does not lie along its line of sight."
                )
            with about(f"The camera {name}"):
                body = spec.bodies[select([b.name for b in spec.bodies], "body", settings.body)[0]]
            if before := spec.camera(name):
                spec.delete(before)
            axes = (*right, *np.cross(backward, right))
            body.add_camera(name=name, pos=settings.position, xyaxes=axes)
        if settings.fovy:
            spec.camera(name).fovy = settings.fovy


def furnish(spec: mujoco.MjSpec, looks: Looks) -> None:
    """Add clutter and patterns, which each episode places and paints."""
    for index in range(looks.clutter):
        kind = _CLUTTER_KINDS[index % len(_CLUTTER_KINDS)]
        spec.worldbody.add_geom(
            name=f"{CLUTTER}{index}",
            type=kind,
            size=[0.01] * 3,
            group=0,
            material="",
            rgba=(1,) * 4,
        )
    if not looks.textures:
        return
    sky, flat = mujoco.mjtTexture.mjTEXTURE_SKYBOX, mujoco.mjtBuiltin.mjBUILTIN_FLAT
    for texture in [texture for texture in spec.textures if texture.type == sky]:
        spec.delete(texture)
    spec.add_texture(name=BACKGROUND, type=sky, builtin=flat, width=TILE, height=6 * TILE)
    two_d = mujoco.mjtTexture.mjTEXTURE_2D
    spec.add_texture(name=GROUND, type=two_d, builtin=flat, width=TILE, height=TILE)
    material = spec.add_material(name=GROUND, texuniform=True, specular=0)
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = GROUND
