"""A model's visible geoms, as the ray caster knows them."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import mujoco
import numpy as np

from robots.errors import InputError

BOX, PLANE, MESH, ELLIPSOID, CYLINDER, CAPSULE = range(6)
_KINDS = {
    int(mujoco.mjtGeom.mjGEOM_BOX): BOX,
    int(mujoco.mjtGeom.mjGEOM_PLANE): PLANE,
    int(mujoco.mjtGeom.mjGEOM_MESH): MESH,
    int(mujoco.mjtGeom.mjGEOM_SPHERE): ELLIPSOID,
    int(mujoco.mjtGeom.mjGEOM_ELLIPSOID): ELLIPSOID,
    int(mujoco.mjtGeom.mjGEOM_CYLINDER): CYLINDER,
    int(mujoco.mjtGeom.mjGEOM_CAPSULE): CAPSULE,
}
_SHOWN_GROUPS = 3  # as in MuJoCo's own pictures
_ENDLESS = 100.0  # metres
_DEFAULT_COLOUR = (0.5, 0.5, 0.5, 1)

# A mesh is drawn as the 26-sided hull that has faces across these directions.
_DIAGONALS = np.array([axis for axis in product((-1, 0, 1), repeat=3) if axis > (0, 0, 0)], float)
HULL_NORMALS = (_DIAGONALS / np.linalg.norm(_DIAGONALS, axis=1, keepdims=True)).astype(np.float32)


@dataclass(frozen=True)
class Shapes:
    """Arrays have a row for each drawn geom."""

    geoms: np.ndarray  # ids in the model
    kinds: np.ndarray
    colours: np.ndarray  # [G, 3]; a texture counts as its mean
    hulls: np.ndarray  # [G, 13, 2] a mesh's least and most extent along `HULL_NORMALS`
    ground: int  # the first plane, which takes shadows and a pattern; -1 if there is none
    sky: np.ndarray  # [3]
    _types: np.ndarray

    @classmethod
    def of(cls, model: mujoco.MjModel) -> Self:
        rgba = np.array([_colour(model, geom) for geom in range(model.ngeom)]).reshape(-1, 4)
        geoms = np.flatnonzero((model.geom_group < _SHOWN_GROUPS) & (rgba[:, 3] > 0))
        kinds = np.array([_KINDS.get(kind, -1) for kind in model.geom_type[geoms].tolist()], int)
        hulls = np.zeros((len(geoms), len(HULL_NORMALS), 2), np.float32)
        for row in np.flatnonzero(kinds == MESH):
            mesh = model.mesh(model.geom_dataid[geoms[row]])
            extents = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]] @ HULL_NORMALS.T
            hulls[row] = np.stack((extents.min(axis=0), extents.max(axis=0)), axis=1)
        ground = int(next(iter(np.flatnonzero(kinds == PLANE)), -1))
        skies = np.flatnonzero(model.tex_type == mujoco.mjtTexture.mjTEXTURE_SKYBOX)
        sky = _mean_of_texture(model, skies[0]) if len(skies) else np.zeros(3)
        return cls(geoms, kinds, rgba[geoms, :3], hulls, ground, sky, model.geom_type[geoms])

    def require_castable(self, model: mujoco.MjModel) -> None:
        for geom in self.geoms[self.kinds < 0]:
            kind = mujoco.mjtGeom(model.geom_type[geom]).name.removeprefix("mjGEOM_").lower()
            raise InputError(
                f"robot.renderer=fast cannot draw the {kind} {model.geom(geom).name}. Set "
                "robot.renderer=opengl."
            )

    def half_sizes(self, sizes: np.ndarray) -> np.ndarray:
        """Of the boxes that enclose them, from MuJoCo's `[..., G, 3]` sizes."""
        halves = np.array(sizes, np.float32)
        spheres = self._types == mujoco.mjtGeom.mjGEOM_SPHERE
        round_, planes = self.kinds >= CYLINDER, self.kinds == PLANE
        halves[..., spheres, 1:] = sizes[..., spheres, :1]
        halves[..., round_, 1], halves[..., round_, 2] = (
            sizes[..., round_, 0],
            sizes[..., round_, 1],
        )
        halves[..., self.kinds == CAPSULE, 2] += sizes[..., self.kinds == CAPSULE, 0]
        flat = sizes[..., planes, :]
        halves[..., planes, :] = np.where(flat > 0, flat, _ENDLESS) * (1, 1, 0)
        return halves


def _colour(model: mujoco.MjModel, geom: int) -> np.ndarray:
    own, material = model.geom_rgba[geom].astype(float), model.geom_matid[geom]
    if material < 0:
        return own
    colour = model.mat_rgba[material].astype(float) if tuple(own) == _DEFAULT_COLOUR else own
    if (texture := model.mat_texid[material, mujoco.mjtTextureRole.mjTEXROLE_RGB]) >= 0:
        colour[:3] *= _mean_of_texture(model, texture)
    return colour


def _mean_of_texture(model: mujoco.MjModel, texture: int) -> np.ndarray:
    channels = model.tex_nchannel[texture]
    count = model.tex_width[texture] * model.tex_height[texture] * channels
    texels = model.tex_data[model.tex_adr[texture] :][:count].reshape(-1, channels)
    return np.resize(texels.mean(axis=0)[:3], 3) / 255
