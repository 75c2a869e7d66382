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
    allocating,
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
_1, _2 = np.uint64(1), np.uint64(2)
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
    height, width = depths.shape[1] * samples, depths.shape[2] * samples
    count = -(-width // STRIP) * STRIP * height
    work, grid = np.empty((8, count), np.float32), np.empty((2, count), np.float32)
    for i in range(count):  # in half heights from the centre
        x, y = i // (STRIP * height) * STRIP + i % STRIP, i // STRIP % height
        grid[0, i], grid[1, i] = (2 * x + 1 - width) / height, (height - 2 * y - 1) / height
    # What a sample adds to its pixel: a colour, or a share of the ground's or the sky's pattern.
    palette, share = np.zeros((len(kinds) + 1, 5), np.float32), 1 / samples**2
    palette[0, 4], palette[ground + 1, 3] = share, share * (ground >= 0)
    sums = np.empty((*depths.shape[1:], 6), np.float32)
    for n in range(len(depths)):
        field = shots.fields[n]
        for i in range(np.uint64(count)):
            work[U, i], work[V, i] = field * grid[0, i], field * grid[1, i]
            work[DEPTH, i], work[SHADE, i], work[SHAPE, i] = NOTHING, _ONE, -_ONE
        _cast(work, shots, n, kinds, hulls, height, width)
        if ground >= 0 and shots.lights[n, SHADOWS]:
            _cast_shadows(work, shots, n, kinds, ground, height, width)
        for g in range(len(kinds)):
            for channel in range(3):
                palette[g + 1, channel] = shots.colours[n, g, channel] * share * (g != ground)
        if samples == 2:  # as constants, so that the compiler unrolls the usual cases
            _resolve(work, palette, 2, sums)
        elif samples == 1:
            _resolve(work, palette, 1, sums)
        else:
            _resolve(work, palette, samples, sums)
        tiles = shots.tiles[n, 0].ravel(), shots.tiles[n, 1].ravel()
        if _is_plain(tiles[0]) and _is_plain(tiles[1]):
            _add_plain(sums, tiles, colours[n], depths[n])
        else:
            _add_patterns(sums, shots, n, ground, tiles, colours[n], depths[n])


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
    origin, level, sun = _seen(shots, n, ground)[:3]
    up, steepness = level[2], dot(sun, level[2])
    if steepness < 0.05:
        return
    unlit = shots.lights[n, AMBIENT] + shots.lights[n, HEADLIGHT] * max(up[2], _ZERO)
    for g in range(len(kinds)):
        centre, axes, _, halves = _seen(shots, n, g)
        over = dot(_plus(centre, origin, -_ONE), up)
        a, b, c = _edges(axes, halves)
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
def _texel(tile: np.ndarray, row: Any, column: Any) -> Vector:
    first = np.uint64(((row & (TILE - 1)) * TILE + (column & (TILE - 1))) * 3)
    return tile[first], tile[first + _1], tile[first + _2]


@inlined
def _blend(a: Vector, b: Vector, share: Any) -> Vector:
    return _plus(a, _plus(b, a, -_ONE), share)


@inlined
def _pattern(tile: np.ndarray, s: Any, t: Any) -> Vector:
    """Blended between texels, and repeating."""
    below, left = np.floor(s), np.floor(t)
    i, j = np.int64(below), np.int64(left)
    lower = _blend(_texel(tile, i, j), _texel(tile, i, j + 1), t - left)
    return _blend(
        lower, _blend(_texel(tile, i + 1, j), _texel(tile, i + 1, j + 1), t - left), s - below
    )


@inlined
def _resolve(work: np.ndarray, palette: np.ndarray, samples: int, sums: np.ndarray) -> None:
    """Sum each pixel's samples into `[H, W, 6]`: the columns of `palette`, and the least depth."""
    height, width, _ = sums.shape
    for y in range(np.uint64(height)):
        for x in range(np.uint64(width)):
            red = green = blue = ground = sky = _ZERO
            depth = NOTHING
            for part in range(samples):
                column = np.int64(x) * samples + part
                first = ((column >> 4) * height + np.int64(y)) * samples * STRIP + (column & 15)
                for row in range(samples):
                    i = np.uint64(first + row * STRIP)
                    g, shade = np.uint64(np.int32(work[SHAPE, i]) + 1), work[SHADE, i]
                    red, green = red + palette[g, 0] * shade, green + palette[g, 1] * shade
                    blue, ground = blue + palette[g, 2] * shade, ground + palette[g, 3] * shade
                    sky, depth = sky + palette[g, 4], min(depth, work[DEPTH, i])
            sums[y, x, 0], sums[y, x, 1], sums[y, x, 2] = red, green, blue
            sums[y, x, 3], sums[y, x, 4], sums[y, x, 5] = ground, sky, depth


@compiled
def _is_plain(tile: np.ndarray) -> bool:
    differing = 0
    for i in range(np.uint64(len(tile) - 3)):
        differing += tile[i] != tile[i + np.uint64(3)]
    return not differing


@compiled
def _add_plain(sums: np.ndarray, tiles: Any, colours: np.ndarray, depths: np.ndarray) -> None:
    ground, sky = _texel(tiles[0], 0, 0), _texel(tiles[1], 0, 0)
    for y in range(np.uint64(depths.shape[0])):
        for x in range(np.uint64(depths.shape[1])):
            colour = _plus((sums[y, x, 0], sums[y, x, 1], sums[y, x, 2]), ground, sums[y, x, 3])
            colours[y, x, 0], colours[y, x, 1], colours[y, x, 2] = _plus(colour, sky, sums[y, x, 4])
            depths[y, x] = sums[y, x, 5] if sums[y, x, 5] < NOTHING else np.inf


@compiled
def _add_patterns(
    sums: np.ndarray,
    shots: Shots,
    n: int,
    ground: int,
    tiles: Any,
    colours: np.ndarray,
    depths: np.ndarray,
) -> None:
    """They are looked up once a pixel, where its middle ray meets the ground or the sky."""
    (height, width), grain = depths.shape, shots.grains
    origin, axes = _seen(shots, n, max(ground, 0))[:2]
    across = _plus(_times(axes[0], grain[n, 0, 0]), axes[1], grain[n, 0, 1])
    along = _plus(_times(axes[0], grain[n, 1, 0]), axes[1], grain[n, 1, 1])
    over, start = dot(origin, axes[2]), (dot(origin, across), dot(origin, along))
    east = _to_camera(shots.views, n, np.float32(6), np.float32(-6), _ZERO)
    north = _to_camera(shots.views, n, np.float32(3), np.float32(3), np.float32(6))
    pitch = shots.fields[n] / np.float32(height)
    for y in range(np.uint64(height)):
        for x in range(np.uint64(width)):
            u, v = np.float32(2 * np.int64(x) + 1 - width), np.float32(height - 2 * np.int64(y) - 1)
            ray, colour = (
                (pitch * u, pitch * v, -_ONE),
                (sums[y, x, 0], sums[y, x, 1], sums[y, x, 2]),
            )
            if sums[y, x, 3]:
                far = over / min(dot(ray, axes[2]), -_SHEET)
                s, t = far * dot(ray, across) - start[0], far * dot(ray, along) - start[1]
                colour = _plus(colour, _pattern(tiles[0], s, t), sums[y, x, 3])
            if sums[y, x, 4]:
                colour = _plus(
                    colour, _pattern(tiles[1], dot(ray, east), dot(ray, north)), sums[y, x, 4]
                )
            colours[y, x, 0], colours[y, x, 1], colours[y, x, 2] = colour
            depths[y, x] = sums[y, x, 5] if sums[y, x, 5] < NOTHING else np.inf
