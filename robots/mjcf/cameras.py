"""The cameras of `robot=mujoco`, each made when a term first asks for it."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from mujoco.batch import Batch

from robots.mjcf.loading import load_spec
from robots.mjcf.settings import MjcfSettings
from robots.mjcf.terrain import add_stairs
from robots.model_names import names_of
from robots.mujoco_batch import poses_of
from robots.settings.validation import validated
from robots.vision.settings import CameraSettings

if TYPE_CHECKING:
    from robots.vision.camera import Memory, SimulatedCamera


class Cameras:
    def __init__(self, path: Path, settings: MjcfSettings, batch: Batch, memory: "Memory") -> None:
        self._path, self._settings, self._batch, self._memory = path, settings, batch, memory
        self._cameras: dict[str, SimulatedCamera] = {}
        self.rows = np.arange(batch.nsim)  # that are being observed; the others stay black
        self.has_own_sizes = settings.stairs.height is not None  # each row, for its geoms

    def pictures(
        self, name: str, settings: Mapping[str, Any], seeds: np.ndarray, steps: np.ndarray
    ) -> np.ndarray:
        if (key := f"{name} {settings}") not in self._cameras:
            self._cameras[key] = self._mounted(name, validated(CameraSettings, settings))
        camera, rows = self._cameras[key], self.rows
        pictures = np.zeros((len(seeds), *camera.feature.shape), np.uint8)
        sizes = self._sizes(camera)[rows] if self.has_own_sizes else None
        poses = np.nan_to_num(poses_of(self._batch)[rows])  # a blow-up shows in the other terms
        pictures[rows] = camera.pictures(rows, seeds[rows], steps[rows], poses, sizes)
        return pictures

    def close(self) -> None:
        while self._cameras:
            self._cameras.popitem()[1].close()

    def _mounted(self, name: str, own: CameraSettings) -> "SimulatedCamera":
        from robots.vision.camera import SimulatedCamera  # numba is slow to load

        spec, chosen = load_spec(self._path), self._settings
        if chosen.stairs.height is not None:
            add_stairs(spec, chosen.stairs)
        dt = 1 / chosen.fps
        return SimulatedCamera(spec, name, own, chosen.looks, chosen.renderer, dt, self._memory)

    def _sizes(self, camera: "SimulatedCamera") -> np.ndarray:
        """The simulated model lacks the geoms that are only seen."""
        simulated = {name: geom for geom, name in enumerate(names_of(self._batch.model, "geom"))}
        geoms = camera.shapes.geoms
        found = np.array([simulated.get(camera.model.geom(geom).name, -1) for geom in geoms])
        own = self._batch.expand("geom_size")[:, found]
        return np.where(found[:, None] < 0, camera.model.geom_size[geoms], own)
