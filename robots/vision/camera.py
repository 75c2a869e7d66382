"""One camera on every robot of a batch."""

import math
from collections.abc import Callable
from dataclasses import replace

import mujoco
import numpy as np

from robots import chance
from robots.spec import Arrays, Feature
from robots.vision.looks import Scenery, camera_faults
from robots.vision.opengl_renderer import OpenGLRenderer
from robots.vision.ray_caster import RayCaster
from robots.vision.sensor import develop
from robots.vision.settings import CameraSettings, Looks, RendererName
from robots.vision.shapes import Shapes
from robots.vision.shots import Renderer, Shots
from robots.vision.staging import furnish, mount

# `memory(name, shape)` gives the robot's own `[B, *shape]`, which it keeps in checkpoints.
type Memory = Callable[[str, tuple[int, ...]], np.ndarray]


class SimulatedCamera:
    """A picture follows from the episode's seed and its poses so far, whichever row it is in."""

    def __init__(
        self,
        spec: mujoco.MjSpec,
        name: str,
        settings: CameraSettings,
        looks: Looks,
        renderer: RendererName,
        dt: float,
        memory: Memory,
    ) -> None:
        """`spec` is used up. It has the simulated model's joints and mocap bodies."""
        mount(spec, {name: settings})
        furnish(spec, looks)
        self.model = model = spec.compile()
        self.shapes = Shapes.of(model)
        self.feature = Feature((*settings.size, 1 if settings.depth else 3), "uint8")
        self._name, self._settings, self._looks, self._dt = name, settings, looks, dt
        self._data, self._camera = mujoco.MjData(model), model.camera(name).id
        self._scenery = Scenery(model, self.shapes, looks)
        self._noise = chance.stream_of(f"camera {name} noise")
        oldest = settings.latency[1] + (1 / settings.fps[0] if settings.fps else 0)
        shape = (math.ceil(oldest / dt) + 2, model.nq + 7 * model.nmocap)
        self._past = memory(f"camera {name} {shape[0]}", shape)  # by step, in a ring
        self._seeds = np.full(len(self._past), -1)  # that `_drawn` is of
        self._drawn: Arrays = {}
        self._frames = np.zeros((len(self._past), *self.feature.shape), np.uint8)
        self._shown = np.zeros((len(self._past), 1 + shape[1]))  # each frame's step and pose
        self.renderer = self._renderer(renderer)

    def pictures(
        self,
        rows: np.ndarray,
        seeds: np.ndarray,
        steps: np.ndarray,
        poses: np.ndarray,
        sizes: np.ndarray | None = None,
    ) -> np.ndarray:
        """uint8 `[rows, H, W, channels]`. Call it at every step of an episode, once or more.

        The arrays are of those rows. `poses` are from `poses_of`, and `sizes` are the `geom_size`
        of `shapes`, where those are not the model's.
        """
        seeds = seeds.astype(np.uint64)
        drawn = self._episodes(rows, seeds)
        delay, period, phase = drawn["timing"].T
        taken = np.ceil(np.floor((steps - delay + phase) / period) * period - phase - 1e-3)
        taken = taken.clip(0, steps).astype(int)
        self._past[rows, steps % self._past.shape[1]] = poses
        # A camera that is slower than the robot repeats its frame, which is not drawn again.
        shown = np.column_stack((taken, self._past[rows, taken % self._past.shape[1]]))
        if (new := (shown != self._shown[rows]).any(axis=1)).any():
            shots = self._shots(shown[new, 1:], {key: values[new] for key, values in drawn.items()})
            if sizes is not None:
                own = np.setdiff1d(np.arange(len(self.shapes.geoms)), self._scenery.clutter)
                shots.halves[:, own] = self.shapes.half_sizes(sizes[new])[:, own]
            chances = chance.uniform(seeds[new], taken[new], self._noise, ()) * 2**32
            self._frames[rows[new]] = self._expose(shots, drawn["sensors"][new], chances)
            self._shown[rows] = shown
        return self._frames[rows]

    def close(self) -> None:
        self.renderer.close()

    def _expose(self, shots: Shots, sensors: np.ndarray, chances: np.ndarray) -> np.ndarray:
        colours, depths = self.renderer.draw(shots)
        if far := self._settings.depth:
            return np.rint(np.minimum(depths / far, 1) * 255).astype(np.uint8)[..., None]
        return develop(colours, sensors, chances.astype(np.uint32))

    def _renderer(self, name: RendererName) -> Renderer:
        size, samples = self._settings.size, self._settings.samples
        if name == "opengl":
            return OpenGLRenderer(self.model, self.shapes, self._camera, self._looks, size, samples)
        self.shapes.require_castable(self.model)
        return RayCaster(self.shapes, size, samples)

    def _episodes(self, rows: np.ndarray, seeds: np.ndarray) -> Arrays:
        if (is_new := self._seeds[rows] != seeds.astype(np.int64)).any():
            faults = camera_faults(seeds[is_new], self._name, self._settings, self._looks, self._dt)
            for key, values in (self._scenery.of(seeds[is_new]) | faults).items():
                if key not in self._drawn:
                    self._drawn[key] = np.zeros((len(self._seeds), *values.shape[1:]), np.float32)
                self._drawn[key][rows[is_new]] = values
            self._seeds[rows], self._shown[rows[is_new]] = seeds, np.nan
        return {key: values[rows] for key, values in self._drawn.items()}

    def _shots(self, poses: np.ndarray, drawn: Arrays) -> Shots:
        model, data, count = self.model, self._data, len(poses)
        places, rotations = (
            np.empty((count, model.ngeom + 1, 3)),
            np.empty((count, model.ngeom + 1, 9)),
        )
        qpos, mocap_pos, mocap_quat = np.split(poses, [model.nq, model.nq + 3 * model.nmocap], 1)
        own = data.qpos, data.mocap_pos.ravel(), data.mocap_quat.ravel()
        found = (
            data.geom_xpos,
            data.geom_xmat,
            data.cam_xpos[self._camera],
            data.cam_xmat[self._camera],
        )
        for row in range(count):
            own[0][:], own[1][:], own[2][:] = qpos[row], mocap_pos[row], mocap_quat[row]
            mujoco.mj_kinematics(model, data)
            mujoco.mj_comPos(model, data)
            mujoco.mj_camlight(model, data)
            places[row, :-1], rotations[row, :-1], places[row, -1], rotations[row, -1] = found
        eyes, views = places[:, -1], rotations[:, -1].reshape(-1, 3, 3)
        places = places.take(self.shapes.geoms, axis=1).astype(np.float32)
        rotations = (
            rotations.take(self.shapes.geoms, axis=1).astype(np.float32).reshape(count, -1, 3, 3)
        )
        places[:, self._scenery.clutter] = drawn["clutter_places"]
        rotations[:, self._scenery.clutter] = drawn["clutter_rotations"]
        return Shots(
            places=places,
            rotations=rotations,
            eyes=(eyes + (views @ drawn["shifts"][..., None])[..., 0]).astype(np.float32),
            views=(views @ drawn["turns"]).astype(np.float32),
            fields=math.tan(math.radians(model.cam_fovy[self._camera]) / 2) * drawn["zooms"],
            **{
                key: drawn[key]
                for key in ("halves", "colours", "suns", "lights", "tiles", "grains")
            },
        )


def still(
    spec: mujoco.MjSpec,
    name: str,
    settings: CameraSettings,
    angles: np.ndarray,
    size: tuple[int, int],
    wider: float = 1.0,
) -> np.ndarray:
    """One picture with nothing drawn by chance. `angles` are the first of `qpos`."""
    exact = replace(settings, size=size, depth=None, shift=0, turn=0, zoom=0)
    camera = SimulatedCamera(spec, name, exact, Looks(), "fast", 1, lambda _, n: np.zeros((1, *n)))
    fovy, data, zero = camera.model.camera(name).fovy, mujoco.MjData(camera.model), np.zeros(1, int)
    fovy[:] = np.degrees(2 * np.arctan(wider * np.tan(np.radians(fovy) / 2)))
    data.qpos[: len(angles)] = angles
    poses = np.concatenate((data.qpos, data.mocap_pos.ravel(), data.mocap_quat.ravel()))
    return camera.pictures(zero, zero, zero, poses[None])[0]
