"""`robot.renderer=fast`: a batch of small pictures in one compiled call, without OpenGL."""

from typing import Any

import numpy as np

from robots.vision.casting import (
    DEPTH,
    NEAREST,
    NOTHING,
    SHADE,
    SHAPE,
    STRIP,
    U,
    V,
    Vector,
    begin,
    compiled,
    dot,
    inlined,
    keep_nearest,
    quadric,
    shadow,
    slab,
)
from robots.vision.shapes import CAPSULE, CYLINDER, HULL_NORMALS, MESH, PLANE, Shapes
from robots.vision.shots import AMBIENT, DIFFUSE, HEADLIGHT, SHADOWS, TILE, Shots

_ZERO, _ONE = np.float32(0), np.float32(1)
_SHEET = np.float32(1e-3)  # a plane is a box this thick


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


@compiled
def _draw(
    shots: Shots,
    kinds: np.ndarray,
    hulls: np.ndarray,
    ground: int,
    samples: int,
    colours: np.ndarray,
    depths: np.ndarray,
) -> None:
    height, width = depths.shape[1] * samples, depths.shape[2] * samples
    count = -(-width // STRIP) * STRIP * height
    work, grid = np.empty((8, count), np.float32), np.empty((2, count), np.float32)
    for i in range(count):  # in half heights from the centre
        x, y = i // (STRIP * height) * STRIP + i % STRIP, i // STRIP % height
        grid[0, i], grid[1, i] = (2 * x + 1 - width) / height, (height - 2 * y - 1) / height
    for n in range(len(depths)):
        field = shots.fields[n]
        for i in range(np.uint64(count)):
            work[U, i], work[V, i] = field * grid[0, i], field * grid[1, i]
            work[DEPTH, i], work[SHADE, i], work[SHAPE, i] = NOTHING, _ONE, -_ONE
        _cast(work, shots, n, kinds, hulls, height, width)
        if ground >= 0 and shots.lights[n, SHADOWS]:
            _cast_shadows(work, shots, n, kinds, ground, height, width)
        _resolve(work, shots, n, ground, samples, colours[n], depths[n])


@inlined
def _row(array: np.ndarray, n: int) -> Vector:
    return array[n, 0], array[n, 1], array[n, 2]


@inlined
def _times(vector: Vector, factor: Any) -> Vector:
    return vector[0] * factor, vector[1] * factor, vector[2] * factor


@inlined
def _plus(a: Vector, b: Vector, factor: Any) -> Vector:
    return a[0] + b[0] * factor, a[1] + b[1] * factor, a[2] + b[2] * factor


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
    x, y, z = _plus((p[n, g, 0], p[n, g, 1], p[n, g, 2]), _row(shots.eyes, n), -_ONE)
    axes = (
        _to_camera(views, n, r[n, g, 0, 0], r[n, g, 1, 0], r[n, g, 2, 0]),
        _to_camera(views, n, r[n, g, 0, 1], r[n, g, 1, 1], r[n, g, 2, 1]),
        _to_camera(views, n, r[n, g, 0, 2], r[n, g, 1, 2], r[n, g, 2, 2]),
    )
    sun = _to_camera(views, n, shots.suns[n, 0], shots.suns[n, 1], shots.suns[n, 2])
    return _to_camera(views, n, x, y, z), axes, sun, (h[n, g, 0], h[n, g, 1], h[n, g, 2])


@compiled
def _on_screen(
    centre: Vector, edges: Any, field: Any, height: int, width: int
) -> tuple[int, int, int, int]:
    """The first and last-but-one strip and row that a box may cover. `edges` are half of each."""
    wide, in_front = field * width / height, 0
    left = low = np.inf
    right = high = -np.inf
    beyond = 15  # the sides of the view that every corner so far lies outside
    for corner in range(8):
        point = centre
        for axis in range(3):
            point = _plus(point, edges[axis], _ONE if corner >> axis & 1 else -_ONE)
        x, y, depth = point[0], point[1], -point[2]
        sides = (x > wide * depth) + 2 * (x < -wide * depth)
        beyond &= sides + 4 * (y > field * depth) + 8 * (y < -field * depth)
        if depth > NEAREST:
            in_front += 1
            left, right = min(left, x / depth), max(right, x / depth)
            low, high = min(low, y / depth), max(high, y / depth)
    if beyond or not in_front:
        return 0, 0, 0, 0
    if in_front < 8:
        return 0, -(-width // STRIP), 0, height
    scale = height / (2 * field)
    first, last = max(width / 2 + left * scale, 0), min(width / 2 + right * scale, width - 1)
    top, bottom = max(height / 2 - high * scale, 0), min(height / 2 - low * scale, height - 1)
    return int(first) // STRIP, int(last) // STRIP + 1, int(top), int(bottom) + 1


@inlined
def _span(strip: int, top: int, bottom: int, height: int) -> tuple[Any, Any]:
    """Unsigned, which spares each index a test for wrapping round."""
    return np.uint64((strip * height + top) * STRIP), np.uint64((strip * height + bottom) * STRIP)


@inlined
def _edges(axes: Any, halves: Vector) -> Any:
    return _times(axes[0], halves[0]), _times(axes[1], halves[1]), _times(axes[2], halves[2])


@inlined
def _faces(
    work: np.ndarray, span: Any, normal: Vector, ends: Any, centre: Vector, light: Any
) -> None:
    """A slab that reaches from `ends[0]` to `ends[1]` along `normal`, from the shape's centre."""
    ambient, sun, headlight = light
    by_sun, by_eye, middle = dot(normal, sun), normal[2] * headlight, dot(normal, centre)
    lit = (
        ambient + max(-by_sun, _ZERO) + max(-by_eye, _ZERO),
        ambient + max(by_sun, _ZERO) + max(by_eye, _ZERO),
    )
    slab(work, span, normal, middle + ends[0], middle + ends[1], lit)


@compiled
def _cast(
    work: np.ndarray,
    shots: Shots,
    n: int,
    kinds: np.ndarray,
    hulls: np.ndarray,
    height: int,
    width: int,
) -> None:
    ambient, headlight = shots.lights[n, AMBIENT], shots.lights[n, HEADLIGHT]
    for g in range(len(kinds)):
        kind, (centre, axes, sun, halves) = kinds[g], _seen(shots, n, g)
        first, last, top, bottom = _on_screen(
            centre, _edges(axes, halves), shots.fields[n], height, width
        )
        light = ambient, _times(sun, shots.lights[n, DIFFUSE]), headlight
        for strip in range(first, last):
            span = _span(strip, top, bottom, height)
            begin(work, span)
            if kind > MESH:
                _round(work, span, kind, centre, axes, halves, light, np.float32(g))
                continue
            for face in range(len(HULL_NORMALS) if kind == MESH else 3):
                if kind == MESH:
                    x, y, z = _row(HULL_NORMALS, face)
                    normal = _plus(_plus(_times(axes[0], x), axes[1], y), axes[2], z)
                    ends = hulls[g, face, 0], hulls[g, face, 1]
                else:
                    is_sheet = kind == PLANE and face == 2
                    normal, ends = (
                        axes[face],
                        (-_SHEET if is_sheet else -halves[face], halves[face]),
                    )
                _faces(work, span, normal, ends, centre, light)
            keep_nearest(work, span, np.float32(g))


@compiled
def _round(
    work: np.ndarray,
    span: Any,
    kind: int,
    centre: Vector,
    axes: Any,
    halves: Vector,
    light: Any,
    shape: Any,
) -> None:
    """A capsule is a cylinder and then a ball at each end."""
    ambient, sun, headlight = light
    lamps = _in_frame(axes, sun), _in_frame(axes, (_ZERO, _ZERO, headlight))
    x, y, z = _in_frame(axes, _times(centre, -_ONE))
    length = halves[2] - halves[0] if kind == CAPSULE else halves[2]
    for part in range(3 if kind == CAPSULE else 1):
        is_tube = kind >= CYLINDER and not part
        along = _ZERO if is_tube else _ONE / halves[0 if part else 2]
        eye = x, y, z + (_ZERO, length, -length)[part]
        if part:
            begin(work, span)
        quadric(work, span, eye, axes, (_ONE / halves[0], _ONE / halves[1], along), lamps, ambient)
        if is_tube:
            _faces(work, span, axes[2], (-length, length), centre, light)
        keep_nearest(work, span, shape)


@compiled
def _cast_shadows(
    work: np.ndarray, shots: Shots, n: int, kinds: np.ndarray, ground: int, height: int, width: int
) -> None:
    """Of each shape's enclosing box, on the ground alone."""
    origin, (_, _, up), sun, _ = _seen(shots, n, ground)
    if (steepness := dot(sun, up)) < 0.05:
        return
    unlit = shots.lights[n, AMBIENT] + shots.lights[n, HEADLIGHT] * max(up[2], _ZERO)
    for g in range(len(kinds)):
        centre, axes, _, halves = _seen(shots, n, g)
        over, (a, b, c) = dot(_plus(centre, origin, -_ONE), up), _edges(axes, halves)
        if kinds[g] == PLANE or over < 0:
            continue
        fallen = (
            _plus(a, sun, -dot(a, up) / steepness),
            _plus(b, sun, -dot(b, up) / steepness),
            _plus(c, sun, -dot(c, up) / steepness),
        )
        middle = _plus(centre, sun, -over / steepness)
        first, last, top, bottom = _on_screen(middle, fallen, shots.fields[n], height, width)
        eye, way = _in_frame(axes, _times(centre, -_ONE)), _in_frame(axes, sun)
        for strip in range(first, last):
            span = _span(strip, top, bottom, height)
            shadow(work, span, eye, axes, halves, way, (np.float32(ground), unlit))


@inlined
def _pattern(tiles: np.ndarray, n: int, which: int, s: Any, t: Any) -> Vector:
    """Blended between texels, and repeating."""
    below, left = np.floor(s), np.floor(t)
    i, j, up, across = int(below), int(left), s - below, t - left
    colour = _ZERO, _ZERO, _ZERO
    for k in range(4):
        row, column = np.uint64((i + k // 2) & (TILE - 1)), np.uint64((j + k % 2) & (TILE - 1))
        texel = (
            tiles[n, which, row, column, 0],
            tiles[n, which, row, column, 1],
            tiles[n, which, row, column, 2],
        )
        colour = _plus(
            colour, texel, (up if k // 2 else _ONE - up) * (across if k % 2 else _ONE - across)
        )
    return colour


@compiled
def _resolve(
    work: np.ndarray,
    shots: Shots,
    n: int,
    ground: int,
    samples: int,
    colours: np.ndarray,
    depths: np.ndarray,
) -> None:
    """The mean of each pixel's samples. A pattern is looked up once a pixel."""
    (height, width), paint, tiles, grain = depths.shape, shots.colours, shots.tiles, shots.grains
    origin, axes, _, _ = _seen(shots, n, max(ground, 0))
    across = _plus(_times(axes[0], grain[n, 0, 0]), axes[1], grain[n, 0, 1])
    along = _plus(_times(axes[0], grain[n, 1, 0]), axes[1], grain[n, 1, 1])
    east = _to_camera(shots.views, n, np.float32(6), np.float32(-6), _ZERO)
    north = _to_camera(shots.views, n, np.float32(3), np.float32(3), np.float32(6))
    share = _ONE / np.float32(samples * samples)
    for y in range(height):
        for x in range(width):
            colour, depth, on_ground, on_sky = (_ZERO, _ZERO, _ZERO), NOTHING, _ZERO, _ZERO
            last_ground = i = np.uint64(0)
            for column in range(x * samples, (x + 1) * samples):
                first = (column >> 4) * height * samples * STRIP + (column & (STRIP - 1))
                for row in range(y * samples, (y + 1) * samples):
                    i = np.uint64(first + row * STRIP)
                    g, shade, depth = (
                        int(work[SHAPE, i]),
                        work[SHADE, i],
                        min(depth, work[DEPTH, i]),
                    )
                    if g < 0:
                        on_sky += _ONE
                    elif g == ground:
                        on_ground, last_ground = on_ground + shade, i
                    else:
                        colour = _plus(
                            colour, (paint[n, g, 0], paint[n, g, 1], paint[n, g, 2]), shade
                        )
            if on_ground:
                ray = work[U, last_ground], work[V, last_ground], -_ONE
                point = _plus(_times(ray, work[DEPTH, last_ground]), origin, -_ONE)
                colour = _plus(
                    colour, _pattern(tiles, n, 0, dot(point, across), dot(point, along)), on_ground
                )
            if on_sky:
                ray = work[U, i], work[V, i], -_ONE
                colour = _plus(
                    colour, _pattern(tiles, n, 1, dot(ray, east), dot(ray, north)), on_sky
                )
            colours[y, x, 0], colours[y, x, 1], colours[y, x, 2] = _times(colour, share)
            depths[y, x] = depth if depth < NOTHING else np.inf
