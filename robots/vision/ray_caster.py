"""`robot.renderer=fast`: a batch of small pictures in one compiled call, without OpenGL."""

from typing import Any

import numpy as np

from robots.vision.casting import (
    DEPTH,
    GROUND,
    NEAREST,
    NOTHING,
    PAINT,
    SHADE,
    SKY,
    Slab,
    U,
    V,
    Vector,
    allocating,
    begin,
    box,
    compiled,
    dot,
    inlined,
    keep_nearest,
    plus,
    quadric,
    shadow,
    slab,
    times,
)
from robots.vision.resolving import finish, resolve
from robots.vision.shapes import CAPSULE, CYLINDER, HULL_NORMALS, MESH, PLANE, Shapes
from robots.vision.shots import AMBIENT, DIFFUSE, HEADLIGHT, SHADOWS, Shots

_ZERO, _ONE = np.float32(0), np.float32(1)
_SHEET = np.float32(1e-3)  # a plane is a box this thick

type Screen = tuple[int, int, int, int]  # height, width and a strip's width, and a pixel's samples


class RayCaster:
    def __init__(self, shapes: Shapes, size: tuple[int, int], samples: int) -> None:
        self._shapes, self._size, self._samples = shapes, size, samples

    def draw(self, shots: Shots) -> tuple[np.ndarray, np.ndarray]:
        count, shapes = len(shots.eyes), self._shapes
        colours = np.empty((count, *self._size, 3), np.float32)
        depths = np.empty((count, *self._size), np.float32)
        _draw(shots, shapes.kinds, shapes.hulls, shapes.ground, self._samples, colours, depths)
        return colours, depths

    def close(self) -> None:
        pass


@allocating
def _draw(
    shots: Shots,
    kinds: np.ndarray,
    hulls: np.ndarray,
    ground: int,
    samples: int,
    colours: np.ndarray,
    depths: np.ndarray,
) -> None:
    _, height, width = depths.shape
    strip, each = 16 if samples == 1 else 8, samples * samples
    screen, pixels = (height, width, strip, each), -(-width // strip) * strip * height
    work, grid = np.empty((8, pixels * each), np.float32), np.empty((2, pixels * each), np.float32)
    for pixel in range(pixels):  # in half heights from the centre
        x, y = pixel // (strip * height) * strip + pixel % strip, pixel // strip % height
        for i in range(each):
            right, down = x + (i % samples + 0.5) / samples, y + (i // samples + 0.5) / samples
            grid[0, pixel * each + i] = (2 * right - width) / height
            grid[1, pixel * each + i] = 1 - 2 * down / height
    sums = np.empty((6, pixels), np.float32)
    for n in range(len(depths)):
        field = shots.fields[n]
        for i in range(np.uint64(pixels * each)):
            work[U, i], work[V, i] = field * grid[0, i], field * grid[1, i]
            work[DEPTH, i], work[SHADE, i], work[PAINT, i] = NOTHING, _ONE, SKY
        _cast(work, shots, n, kinds, hulls, ground, screen)
        if ground >= 0 and shots.lights[n, SHADOWS]:
            _cast_shadows(work, shots, n, kinds, ground, screen)
        resolve(work, samples, sums)
        tiles = shots.tiles[n, 0].ravel(), shots.tiles[n, 1].ravel()
        finish(sums, strip, tiles, _patterns_lie(shots, n, ground, height), colours[n], depths[n])


@inlined
def _row(array: np.ndarray, n: int) -> Vector:
    return array[n, 0], array[n, 1], array[n, 2]


@inlined
def _in_frame(axes: Any, vector: Vector) -> Vector:
    return dot(axes[0], vector), dot(axes[1], vector), dot(axes[2], vector)


@inlined
def _to_camera(views: np.ndarray, n: int, x: Any, y: Any, z: Any) -> Vector:
    return (
        views[n, 0, 0] * x + views[n, 1, 0] * y + views[n, 2, 0] * z,
        views[n, 0, 1] * x + views[n, 1, 1] * y + views[n, 2, 1] * z,
        views[n, 0, 2] * x + views[n, 1, 2] * y + views[n, 2, 2] * z,
    )


@compiled
def _seen(shots: Shots, n: int, g: int) -> tuple[Vector, Any, Vector, Vector]:
    """A shape's centre, its axes and the sun, all in the camera's frame, and its half sizes."""
    views, r, p, h = shots.views, shots.rotations, shots.places, shots.halves
    x, y, z = plus((p[n, g, 0], p[n, g, 1], p[n, g, 2]), _row(shots.eyes, n), -_ONE)
    axes = (
        _to_camera(views, n, r[n, g, 0, 0], r[n, g, 1, 0], r[n, g, 2, 0]),
        _to_camera(views, n, r[n, g, 0, 1], r[n, g, 1, 1], r[n, g, 2, 1]),
        _to_camera(views, n, r[n, g, 0, 2], r[n, g, 1, 2], r[n, g, 2, 2]),
    )
    sun = _to_camera(views, n, shots.suns[n, 0], shots.suns[n, 1], shots.suns[n, 2])
    return _to_camera(views, n, x, y, z), axes, sun, (h[n, g, 0], h[n, g, 1], h[n, g, 2])


@compiled
def _on_screen(centre: Vector, edges: Any, field: Any, screen: Screen) -> tuple[int, int, int, int]:
    """The first and last-but-one strip and row that a box may cover.

    `edges` are half of each. With a fourth, the box is swept along that.
    """
    height, width, strip, _ = screen
    wide, in_front = field * width / height, 0
    left = low = np.inf
    right = high = -np.inf
    beyond = 15  # the sides of the view that every corner so far lies outside
    for corner in range(1 << len(edges)):
        point = centre
        for axis in range(len(edges)):
            point = plus(point, edges[axis], _ONE if corner >> axis & 1 else -_ONE)
        x, y, depth = point[0], point[1], -point[2]
        sides = (x > wide * depth) + 2 * (x < -wide * depth)
        beyond &= sides + 4 * (y > field * depth) + 8 * (y < -field * depth)
        if depth > NEAREST:
            in_front += 1
            left, right = min(left, x / depth), max(right, x / depth)
            low, high = min(low, y / depth), max(high, y / depth)
    if beyond or not in_front:
        return 0, 0, 0, 0
    if in_front < 1 << len(edges):
        return 0, -(-width // strip), 0, height
    scale = height / (2 * field)
    first, last = max(width / 2 + left * scale, 0), min(width / 2 + right * scale, width - 1)
    top, bottom = max(height / 2 - high * scale, 0), min(height / 2 - low * scale, height - 1)
    return int(first) // strip, int(last) // strip + 1, int(top), int(bottom) + 1


@inlined
def _span(strip: int, top: int, bottom: int, screen: Screen) -> tuple[Any, Any]:
    """Unsigned, which spares each index a test for wrapping round."""
    first, row = strip * screen[0], screen[2] * screen[3]
    return np.uint64((first + top) * row), np.uint64((first + bottom) * row)


@inlined
def _edges(axes: Any, halves: Vector) -> Any:
    return times(axes[0], halves[0]), times(axes[1], halves[1]), times(axes[2], halves[2])


@inlined
def _faces(normal: Vector, ends: Any, centre: Vector, light: Any) -> Slab:
    """A slab that reaches from `ends[0]` to `ends[1]` along `normal`, from the shape's centre."""
    ambient, sun, headlight = light
    by_sun, by_eye, middle = dot(normal, sun), normal[2] * headlight, dot(normal, centre)
    lit = (
        ambient + max(-by_sun, _ZERO) + max(-by_eye, _ZERO),
        ambient + max(by_sun, _ZERO) + max(by_eye, _ZERO),
    )
    return normal, middle + ends[0], middle + ends[1], lit


@compiled
def _cast(
    work: np.ndarray,
    shots: Shots,
    n: int,
    kinds: np.ndarray,
    hulls: np.ndarray,
    ground: int,
    screen: Screen,
) -> None:
    ambient, headlight = shots.lights[n, AMBIENT], shots.lights[n, HEADLIGHT]
    for g in range(len(kinds)):
        kind, (centre, axes, sun, halves) = kinds[g], _seen(shots, n, g)
        first, last, top, bottom = _on_screen(centre, _edges(axes, halves), shots.fields[n], screen)
        paint = GROUND if g == ground else _paint(shots.colours, n, g)
        light = ambient, times(sun, shots.lights[n, DIFFUSE]), headlight
        x = _faces(axes[0], (-halves[0], halves[0]), centre, light)
        y = _faces(axes[1], (-halves[1], halves[1]), centre, light)
        z = _faces(axes[2], (-_SHEET if kind == PLANE else -halves[2], halves[2]), centre, light)
        for strip in range(first, last):
            span = _span(strip, top, bottom, screen)
            if kind < MESH:
                box(work, span, x, y, z, paint)
            elif kind == MESH:
                _hull(work, span, hulls[g], centre, axes, light, paint)
            else:
                _round(work, span, kind, centre, axes, halves, light, paint)


@compiled
def _hull(
    work: np.ndarray, span: Any, hull: np.ndarray, centre: Vector, axes: Any, light: Any, paint: Any
) -> None:
    begin(work, span)
    for face in range(len(HULL_NORMALS)):
        x, y, z = _row(HULL_NORMALS, face)
        normal = plus(plus(times(axes[0], x), axes[1], y), axes[2], z)
        slab(work, span, _faces(normal, (hull[face, 0], hull[face, 1]), centre, light))
    keep_nearest(work, span, paint)


@compiled
def _round(
    work: np.ndarray,
    span: Any,
    kind: int,
    centre: Vector,
    axes: Any,
    halves: Vector,
    light: Any,
    paint: Any,
) -> None:
    """A capsule is a cylinder and then a ball at each end."""
    ambient, sun, headlight = light
    lamps = _in_frame(axes, sun), _in_frame(axes, (_ZERO, _ZERO, headlight))
    x, y, z = _in_frame(axes, times(centre, -_ONE))
    length = halves[2] - halves[0] if kind == CAPSULE else halves[2]
    for part in range(3 if kind == CAPSULE else 1):
        is_tube = kind >= CYLINDER and not part
        along = _ZERO if is_tube else _ONE / halves[0 if part else 2]
        eye = x, y, z + (_ZERO, length, -length)[part]
        begin(work, span)
        quadric(work, span, eye, axes, (_ONE / halves[0], _ONE / halves[1], along), lamps, ambient)
        if is_tube:
            slab(work, span, _faces(axes[2], (-length, length), centre, light))
        keep_nearest(work, span, paint)


@compiled
def _cast_shadows(
    work: np.ndarray, shots: Shots, n: int, kinds: np.ndarray, ground: int, screen: Screen
) -> None:
    """Of each shape's enclosing box."""
    origin, level, sun = _seen(shots, n, ground)[:3]
    up, steepness = level[2], dot(sun, level[2])
    if steepness < 0.05:
        return
    unlit = shots.lights[n, AMBIENT] + shots.lights[n, HEADLIGHT] * max(up[2], _ZERO)
    for g in range(len(kinds)):
        centre, axes, _, halves = _seen(shots, n, g)
        over = dot(plus(centre, origin, -_ONE), up)
        a, b, c = _edges(axes, halves)
        if kinds[g] == PLANE or over < 0:
            continue
        highest = over + abs(dot(a, up)) + abs(dot(b, up)) + abs(dot(c, up))
        fall = times(sun, -highest / (steepness + steepness))
        swept = plus(centre, fall, _ONE), (a, b, c, fall)
        first, last, top, bottom = _on_screen(*swept, shots.fields[n], screen)
        eye, way = _in_frame(axes, times(centre, -_ONE)), _in_frame(axes, sun)
        for strip in range(first, last):
            span = _span(strip, top, bottom, screen)
            shadow(work, span, eye, axes, halves, way, unlit)


@compiled
def _patterns_lie(shots: Shots, n: int, ground: int, height: int) -> Any:
    (origin, axes), grain = _seen(shots, n, max(ground, 0))[:2], shots.grains
    return (
        shots.fields[n] / np.float32(height),
        origin,
        axes[2],
        plus(times(axes[0], grain[n, 0, 0]), axes[1], grain[n, 0, 1]),
        plus(times(axes[0], grain[n, 1, 0]), axes[1], grain[n, 1, 1]),
        _to_camera(shots.views, n, np.float32(6), np.float32(-6), _ZERO),
        _to_camera(shots.views, n, np.float32(3), np.float32(3), np.float32(6)),
    )


@inlined
def _paint(colours: np.ndarray, n: int, g: int) -> Any:
    bits = 0
    for channel in range(3):
        bits += int(colours[n, g, channel] * 255 + 0.5) << 8 * channel
    return np.float32(bits)
