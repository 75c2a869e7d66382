"""The height of the ground: a floor, the file's own obstacles, or stairs drawn for each episode."""

import mujoco
import numpy as np
from mujoco.batch import Batch

from robots.mjcf.loading import add_ground
from robots.mjcf.settings import HIGHEST_STEP, StairSettings
from robots.model_names import ADDED

_LEVELS = 4  # above the floor
_LANDING = 0.7  # metres of level ground on each side of the start
_SUNK = 0.05  # the boxes' centres lie this far under the floor
_HALF_WIDTH = 30.0
_ABOVE = 1.0  # rays start this far over a point, so a higher ceiling is not taken for ground
_SOLID_GROUP = (1, 0, 0, 0, 0, 0)


def add_stairs(spec: mujoco.MjSpec, stairs: StairSettings) -> None:
    """One box a tread, across the x axis. At its tallest, so that its bounds hold any height."""
    for index, middle in enumerate(_middles(stairs)):
        box = add_ground(spec, _tread(index), mujoco.mjtGeom.mjGEOM_BOX)
        box.pos = (middle, 0, -_SUNK)
        box.size = (stairs.tread / 2, _HALF_WIDTH, _SUNK + _LEVELS * HIGHEST_STEP)
        box.rgba, box.material = (0.75, 0.65, 0.5, 1) if index % 2 else (0.55, 0.47, 0.36, 1), ""


def treads_of(model: mujoco.MjModel, stairs: StairSettings) -> list[int]:
    count = 0 if stairs.height is None else len(_middles(stairs))
    return [model.geom(_tread(index)).id for index in range(count)]


def mark_ground(model: mujoco.MjModel) -> None:
    """Put what is fixed and solid in the one group that rays see."""
    fixed = model.body_weldid[model.geom_bodyid] == 0
    model.geom_group[:] = ~(fixed & ((model.geom_contype | model.geom_conaffinity) > 0))
    model.geom_rgba[:, 3], model.geom_matid[:] = 1, -1  # rays pass through what is transparent


class Terrain:
    def __init__(self, batch: Batch, stairs: StairSettings) -> None:
        model, self.stairs, self._batch = batch.model, stairs, batch
        self._treads = treads_of(model, stairs)
        self._sizes = batch.expand("geom_size") if self._treads else np.empty((batch.nsim, 0, 3))
        self.tops = np.zeros((batch.nsim, len(self._treads) + 2))  # with the floor at both ends
        others = np.setdiff1d(np.flatnonzero(model.geom_group == 0), self._treads)
        level = (model.geom_type[others] == mujoco.mjtGeom.mjGEOM_PLANE) & ~model.geom_quat[
            others, 1:3
        ].any(axis=1)
        self._needs_rays = not level.all() or model.geom_bodyid[others].any()
        self._floor = max(model.geom_pos[others[level], 2], default=0.0)

    @property
    def has_stairs(self) -> bool:
        return bool(self._treads)

    @property
    def draws(self) -> int:
        """How many random numbers `lay` takes for a row."""
        return len(self._treads) + 1

    def lay(self, rows: np.ndarray, chance: np.ndarray) -> None:
        """New stairs: each tread beyond the landing is one step above or below the last."""
        middles = _middles(self.stairs)
        turns = np.where(chance[:, 1:] < 0.5, -1, 1) * (np.abs(middles) > _LANDING)
        behind, ahead = np.split(turns, 2, axis=1)
        walk = np.hstack((behind[:, ::-1].cumsum(axis=1)[:, ::-1], ahead.cumsum(axis=1)))
        levels = np.abs((walk + _LEVELS // 2 + _LEVELS) % (2 * _LEVELS) - _LEVELS)
        order = np.arange(len(middles))
        levels = np.minimum(levels, 1 + np.minimum(order, order[::-1]))  # down to the floor
        height = (self.stairs.height or 0) * (1 - self.stairs.spread * chance[:, :1])
        self.tops[rows, 1:-1] = levels * height
        self.raise_treads()

    def raise_treads(self) -> None:
        self._sizes[:, self._treads, 2] = self.half_heights()

    def half_heights(self) -> np.ndarray:
        """Of each row's boxes. One at the floor's level sinks, or feet would touch both."""
        tops = self.tops[:, 1:-1]
        return np.where(tops > 0, _SUNK + tops, _SUNK / 2)

    def height(self, points: np.ndarray) -> np.ndarray:
        """Of the ground under `[B, n, 3]` points, as `[B, n]`."""
        if self._needs_rays:
            starts = np.add(np.nan_to_num(points), (0, 0, _ABOVE))
            distance, _ = self._batch.ray(starts, (0, 0, -1), _SOLID_GROUP)
            return np.where(distance < 0, self._floor, starts[..., 2] - distance)
        if not self._treads:
            return np.full(points.shape[:2], self._floor)
        columns = self.tops.shape[1]
        place = np.fmin(np.fmax(points[..., 0] / self.stairs.tread + columns / 2, 0), columns - 1)
        return self.tops[np.arange(len(points))[:, None], place.astype(int)]


def _tread(index: int) -> str:
    return f"{ADDED}tread{index}"


def _middles(stairs: StairSettings) -> np.ndarray:
    each_way = int(np.ceil(stairs.extent / stairs.tread))
    return (np.arange(-each_way, each_way) + 0.5) * stairs.tread
