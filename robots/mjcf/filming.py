"""The whole model, meshes and all, posed as one row of the batch and with its commands shown."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

import mujoco
import numpy as np

from robots.mjcf.elements import Elements
from robots.mjcf.loading import compiled, load_spec
from robots.mjcf.simulation import Simulation
from robots.mjcf.terms.commands import POINT, VELOCITY
from robots.mjcf.terrain import add_stairs, treads_of
from robots.rendering import Camera

_WANTED, _ACTUAL = (0.2, 0.85, 0.3, 0.8), (0.25, 0.5, 1.0, 0.8)


class Stage:
    def __init__(self, path: Path, sim: Simulation, commands: Mapping[str, Elements]) -> None:
        spec, stairs = load_spec(path), sim.terrain.stairs
        if stairs.height is not None:
            add_stairs(spec, stairs)
        self.model = compiled(spec, path)
        self._sim, self._commands, self._treads = sim, commands, treads_of(self.model, stairs)

    def draw(self, row: int) -> np.ndarray:
        camera = self._camera
        self.shape_ground(camera.model, row)
        self.aim(camera.view, row)
        markers = self._sim.batch.bind("mocap_pos")[row]
        return camera.draw(self._sim.qpos[row], markers, lambda scene: self.decorate(scene, row))

    def show(
        self, data: mujoco.MjData, view: mujoco.MjvCamera, scene: mujoco.MjvScene, row: int
    ) -> None:
        """Bring a viewer of `model` up to date. `scene` holds only what is added to the model."""
        data.qpos[:], data.mocap_pos[:] = (
            self._sim.qpos[row],
            self._sim.batch.bind("mocap_pos")[row],
        )
        self.shape_ground(self.model, row)
        mujoco.mj_fwdKinematics(self.model, data)
        self.aim(view, row)
        scene.ngeom = 0
        self.decorate(scene, row)

    def shape_ground(self, model: mujoco.MjModel, row: int) -> None:
        model.geom_size[self._treads, 2] = self._sim.terrain.half_heights()[row]

    def aim(self, view: mujoco.MjvCamera, row: int) -> None:
        """Follow the base, at a height that does not bob with it."""
        sim = self._sim
        if sim.anatomy.base is not None:
            view.lookat[:] = sim.base_position[row]
            if sim.anatomy.feet:
                ground = sim.terrain.height(sim.base_position[:, None] + self._around)[row].mean()
                view.lookat[2] = ground + sim.anatomy.height

    def frame(self, view: mujoco.MjvCamera) -> None:
        """From the side and a little above, with all of the robot in sight."""
        model, data = self.model, mujoco.MjData(self.model)
        data.qpos[:] = self._sim.anatomy.qpos
        mujoco.mj_kinematics(model, data)
        moving = model.body_weldid[model.geom_bodyid] > 0
        places, radii = data.geom_xpos[moving], model.geom_rbound[moving, None]
        low, high = (places - radii).min(axis=0), (places + radii).max(axis=0)
        view.type, view.azimuth, view.elevation = mujoco.mjtCamera.mjCAMERA_FREE, 115, -18
        view.lookat[:], view.distance = (low + high) / 2, 1.25 * np.linalg.norm(high - low)

    def decorate(self, scene: mujoco.MjvScene, row: int) -> None:
        """A green ball at a goal. A green arrow for a velocity, and a blue one for the base's."""
        sim = self._sim
        for name, kind in self._commands.items():
            goal = sim.commands[name][row]
            if kind == POINT:
                _add(scene, mujoco.mjtGeom.mjGEOM_SPHERE, goal, _WANTED)
            elif kind == VELOCITY and sim.anatomy.base is not None:
                size = sim.anatomy.height or 0.3
                start = sim.base_position[row] + (0, 0, size / 2)
                for speeds, colour in ((goal, _WANTED), (sim.base_linear_velocity[row], _ACTUAL)):
                    end = start + 3 * size * sim.base_rotation[row][:, :2] @ speeds[:2]
                    arrow = _add(scene, mujoco.mjtGeom.mjGEOM_ARROW, start, colour)
                    mujoco.mjv_connector(arrow, arrow.type, size / 30, start, end)

    def close(self) -> None:
        if camera := self.__dict__.pop("_camera", None):
            camera.close()

    @cached_property
    def _camera(self) -> Camera:
        camera = Camera(self.model)
        self.frame(camera.view)
        return camera

    @cached_property
    def _around(self) -> np.ndarray:
        return np.linspace(-2, 2, 41)[:, None] * (self._sim.anatomy.height, 0, 0)


def _add(
    scene: mujoco.MjvScene, kind: mujoco.mjtGeom, place: np.ndarray, colour: tuple[float, ...]
) -> mujoco.MjvGeom:
    geom = scene.geoms[scene.ngeom]
    scene.ngeom += 1
    mujoco.mjv_initGeom(geom, kind, np.full(3, 0.015), place, np.eye(3).ravel(), np.array(colour))
    return geom
