"""`robot.renderer=opengl`: the same shots through MuJoCo's own renderer, meshes and all."""

import mujoco
import numpy as np

from robots.rendering import Camera
from robots.vision.settings import Looks
from robots.vision.shapes import CAPSULE, CYLINDER, MESH, PLANE, Shapes
from robots.vision.shots import AMBIENT, DIFFUSE, HEADLIGHT, SHADOWS, TILE, Shots
from robots.vision.staging import BACKGROUND, GROUND

_NEAREST = 0.002  # metres


class OpenGLRenderer:
    def __init__(
        self,
        model: mujoco.MjModel,
        shapes: Shapes,
        camera: int,
        looks: Looks,
        size: tuple[int, int],
        samples: int,
    ) -> None:
        self._shapes, self._id, self._looks = shapes, camera, looks
        self._size, self._samples = size, samples
        model.vis.map.znear = _NEAREST / model.stat.extent
        self._camera = Camera(
            model, size[1] * samples, size[0] * samples, bool(looks.shadows), endless=False
        )
        self._camera.view.fixedcamid = camera
        self._camera.options.sitegroup[:] = 0

    def draw(self, shots: Shots) -> tuple[np.ndarray, np.ndarray]:
        colours, depths = [], []
        for shot in map(Shots._make, zip(*shots, strict=True)):
            self._pose(shot)
            self._paint(shot)
            depths.append(np.empty(np.multiply(self._size, self._samples), np.float32))
            colours.append(self._camera.shoot(depth=depths[-1]))
        by_pixel = (len(colours), self._size[0], self._samples, self._size[1], self._samples)
        means = np.reshape(colours, (*by_pixel, 3)).mean(axis=(2, 4), dtype=np.float32)
        return means / 255, np.reshape(depths, by_pixel).min(axis=(2, 4))

    def close(self) -> None:
        self._camera.close()

    def _pose(self, shot: Shots) -> None:
        model, data, shapes = self._camera.model, self._camera.data, self._shapes
        mujoco.mj_fwdKinematics(model, data)  # for the lights
        data.geom_xpos[shapes.geoms] = shot.places
        data.geom_xmat[shapes.geoms] = shot.rotations.reshape(-1, 9)
        sizes, round_ = shot.halves.copy(), shapes.kinds >= CYLINDER
        sizes[round_, 1] = (sizes[:, 2] - sizes[:, 0] * (shapes.kinds == CAPSULE))[round_]
        sized = (shapes.kinds >= 0) & ~np.isin(shapes.kinds, (PLANE, MESH))
        model.geom_size[shapes.geoms[sized]] = sizes[sized]
        data.cam_xpos[self._id], data.cam_xmat[self._id] = shot.eyes, shot.views.ravel()
        model.cam_fovy[self._id] = np.degrees(2 * np.arctan(shot.fields))

    def _paint(self, shot: Shots) -> None:
        """The model keeps its own materials and lights, unless the looks change those."""
        camera, looks, shapes = self._camera, self._looks, self._shapes
        model = camera.model
        changed = (np.abs(shot.colours - shapes.colours) > 1e-6).any(axis=1)
        model.geom_rgba[shapes.geoms[changed], :3] = shot.colours[changed]
        model.geom_matid[shapes.geoms[changed]] = -1
        if looks.light and model.nlight:
            head = model.vis.headlight
            head.ambient[:], head.diffuse[:] = shot.lights[AMBIENT], shot.lights[HEADLIGHT]
            model.light_diffuse[0], camera.data.light_xdir[0] = shot.lights[DIFFUSE], -shot.suns
        model.light_castshadow[:] = shot.lights[SHADOWS]
        if looks.textures:
            camera.paint(BACKGROUND, np.tile(shot.tiles[1], (6, 1, 1)))
        if looks.textures and shapes.ground >= 0:
            camera.paint(GROUND, shot.tiles[0])
            ground, material = shapes.geoms[shapes.ground], model.material(GROUND)
            model.geom_matid[ground], model.geom_rgba[ground] = material.id, 1
            material.texrepeat = 2 * np.linalg.norm(shot.grains, axis=1) / TILE
