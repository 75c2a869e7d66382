"""What each episode draws of a scene's looks and of a camera's faults, from its seed alone."""

from collections.abc import Callable
from typing import Any

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from robots import chance
from robots.errors import about
from robots.model_names import names_of, select
from robots.spec import Arrays
from robots.vision import sensor
from robots.vision.settings import CameraSettings, Looks
from robots.vision.shapes import CYLINDER, Shapes
from robots.vision.shots import TILE
from robots.vision.staging import CLUTTER

type Draw = Callable[..., np.ndarray]

_TEXEL = (0.01, 0.25)  # metres on the ground
_OUT_OF_SIGHT = -100.0


def drawing(seeds: np.ndarray, purpose: str) -> Draw:
    """`draw(low, high, *shape)` gives `[len(seeds), *shape]`, anew at each call."""
    stream, steps = chance.stream_of(purpose), np.zeros(len(seeds), int)

    def draw(low: Any, high: Any, *shape: int) -> np.ndarray:
        steps[:] += 1
        return np.add(low, np.subtract(high, low) * chance.uniform(seeds, steps, stream, shape))

    return draw


class Scenery:
    """Every camera of an episode gets the same."""

    def __init__(self, model: mujoco.MjModel, shapes: Shapes, looks: Looks) -> None:
        self._model, self._shapes, self._looks = model, shapes, looks
        names = [names_of(model, "geom")[geom] for geom in shapes.geoms]
        self.clutter = np.flatnonzero([name.startswith(CLUTTER) for name in names])
        palette, self._paints = np.unique(shapes.colours, axis=0, return_inverse=True)
        self._count = len(palette)
        with about("robot.looks.any_colour"):
            chosen = self._paints[select(names, "visible geom", looks.any_colour)]
        self._repainted = np.isin(self._paints, chosen)[:, None]

    def of(self, seeds: np.ndarray) -> Arrays:
        shapes, draw = self._shapes, drawing(seeds, "scenery")
        near = shapes.colours + self._looks.colours * draw(-1, 1, self._count, 3)[:, self._paints]
        colours = np.where(self._repainted, _colours(draw, self._count)[:, self._paints], near)
        colours[:, self.clutter] = _colours(draw, len(self.clutter))
        halves = np.tile(shapes.half_sizes(self._model.geom_size[shapes.geoms]), (len(seeds), 1, 1))
        drawn = {"colours": colours.clip(0, 1), "halves": halves}
        return drawn | self._light(draw) | self._patterns(draw, drawn) | self._strew(draw, halves)

    def _light(self, draw: Draw) -> Arrays:
        model, spread = self._model, self._looks.light
        lamp, head = np.flatnonzero(model.light_active)[:1], model.vis.headlight
        sun = (
            -model.light_dir[lamp].sum(axis=0)
            + (0, 0, 1e-3)
            + 1.5 * spread * draw(-1, 1, 3) * (1, 1, 0)
        )
        strengths = (
            bool(head.active) * head.ambient.mean() + model.light_ambient[lamp].sum() / 3,
            model.light_diffuse[lamp].sum() / 3,
            bool(head.active) * head.diffuse.mean(),
        )
        lights = strengths * (1 + spread * draw((-0.5, -1, -1), (0.5, 0.5, 0.2), 3))
        if spread:  # as a camera's exposure would, keep a white surface from burning out
            lights *= 1.1 / np.maximum(lights.sum(axis=1, keepdims=True), 1.1)
        shadows = draw(0, 1, 1) < self._looks.shadows
        return {
            "suns": sun / np.linalg.norm(sun, axis=1)[:, None],
            "lights": np.hstack((lights, shadows)),
        }

    def _patterns(self, draw: Draw, drawn: Arrays) -> Arrays:
        """Blotches, which stretching turns into grain or stripes."""
        ground = drawn["colours"][:, self._shapes.ground]
        plain = np.stack((ground, np.broadcast_to(self._shapes.sky, ground.shape)), axis=1)
        base = _colours(draw, 2) if self._looks.textures else plain
        hue = draw(0, 1, 2, 1, 1, 1) ** 2
        blotches = draw(-1, 1, 2, TILE, TILE, 1) * (1 - hue) + draw(-1, 1, 2, TILE, TILE, 3) * hue
        tiles = base[:, :, None, None] + draw(0, self._looks.textures, 2, 1, 1, 1) * blotches / 2
        turns = Rotation.from_euler("z", draw(0, np.pi, 1)).as_matrix()[:, :2, :2]
        return {"tiles": tiles.clip(0, 1), "grains": turns / np.exp(draw(*np.log(_TEXEL), 2, 1))}

    def _strew(self, draw: Draw, halves: np.ndarray) -> Arrays:
        looks, count = self._looks, len(self.clutter)
        sizes = draw(*looks.clutter_size, count, 3) / 2
        tubes = self._shapes.kinds[self.clutter] == CYLINDER
        sizes[:, tubes, 1] = sizes[:, tubes, 0]
        halves[:, self.clutter] = sizes
        places = np.concatenate((draw(*looks.clutter_area, count, 2), sizes[..., 2:]), axis=2)
        if looks.clear_area:
            reach = np.hypot(sizes[..., :1], sizes[..., 1:2])
            low, high = np.sort(looks.clear_area, axis=0)
            inside = (places[..., :2] + reach > low) & (places[..., :2] - reach < high)
            places[inside.all(axis=2), 2] = _OUT_OF_SIGHT
        turns = Rotation.from_euler("z", draw(0, np.pi, count, 1)).as_matrix()
        return {"clutter_places": places, "clutter_rotations": turns}


def camera_faults(
    seeds: np.ndarray, name: str, settings: CameraSettings, looks: Looks, dt: float
) -> Arrays:
    draw, sensors = drawing(seeds, f"camera {name}"), np.empty((len(seeds), 7))
    sensors[:, sensor.GAIN] = np.exp(looks.exposure * (draw(-1, 1, 1) + draw(-0.3, 0.3, 3)))
    sensors[:, sensor.LIFT] = looks.exposure * draw(-0.15, 0.15)
    sensors[:, sensor.CURVE] = looks.exposure * draw(-1, 1)
    sensors[:, sensor.NOISE], sensors[:, sensor.BLUR] = draw(0, looks.noise), draw(0, looks.blur)
    periods = np.divide(1, settings.fps or (1 / dt,) * 2)
    period = np.maximum(draw(*periods) / dt, 1)
    return {
        "shifts": draw(-settings.shift, settings.shift, 3),
        "turns": Rotation.from_rotvec(settings.turn * draw(-1, 1, 3), degrees=True).as_matrix(),
        "zooms": 1 + settings.zoom * draw(-1, 1),
        "sensors": sensors,
        "timing": np.stack(
            (np.rint(draw(*settings.latency) / dt), period, draw(0, period)), axis=1
        ),
    }


def _colours(draw: Draw, count: int) -> np.ndarray:
    """Any, but most are as dull as the things in a room."""
    vivid = draw(0, 1, count, 1)
    return draw(0.05, 0.95, count, 1) * (1 - vivid) + draw(0, 1, count, 3) * vivid
