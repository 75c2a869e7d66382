"""From the ray caster's samples to pixels, with the ground's and the background's patterns."""

from typing import Any

import numpy as np

from robots.vision.casting import (
    DEPTH,
    GROUND,
    NOTHING,
    PAINT,
    SHADE,
    SKY,
    Vector,
    compiled,
    dot,
    inlined,
    plus,
)
from robots.vision.shots import TILE

# The rows of `sums`, after the three colours: each pattern's share of a pixel, and the least depth.
_GROUND, _SKY, _DEPTH = 3, 4, 5
_ZERO, _ONE, _GRAZING = np.float32(0), np.float32(1), np.float32(-1e-3)
_1, _2 = np.uint64(1), np.uint64(2)


@compiled
def resolve(work: np.ndarray, samples: int, sums: np.ndarray) -> None:
    """`sums` is `[6, pixels]`, in the strips' order."""
    if samples == 2:  # as constants, so that the compiler vectorises the usual cases
        _sum(work, 4, sums)
    elif samples == 1:
        _sum(work, 1, sums)
    else:
        _sum(work, samples * samples, sums)


@inlined
def _sum(work: np.ndarray, count: int, sums: np.ndarray) -> None:
    share = _ONE / np.float32(count)
    level = share / np.float32(255)
    for pixel in range(np.uint64(sums.shape[1])):
        red = green = blue = ground = sky = _ZERO
        depth = NOTHING
        for sample in range(count):
            i = pixel * np.uint64(count) + np.uint64(sample)
            paint, shade = work[PAINT, i], work[SHADE, i]
            bits = np.int32(max(paint, _ZERO))
            red += np.float32(np.int32(bits & 255)) * shade
            green += np.float32(np.int32(bits >> 8 & 255)) * shade
            blue += np.float32(np.int32(bits >> 16)) * shade
            ground += shade if paint == GROUND else _ZERO
            sky += _ONE if paint == SKY else _ZERO
            depth = min(depth, work[DEPTH, i])
        sums[0, pixel], sums[1, pixel], sums[2, pixel] = red * level, green * level, blue * level
        sums[_GROUND, pixel], sums[_SKY, pixel] = ground * share, sky * share
        sums[_DEPTH, pixel] = depth


@compiled
def finish(
    sums: np.ndarray, strip: int, tiles: Any, lie: Any, colours: np.ndarray, depths: np.ndarray
) -> None:
    """A pattern is looked up once a pixel, where its middle ray meets the ground or the sky.

    `lie` is how the patterns lie in the camera's frame.
    """
    pitch, origin, up, across, along, east, north = lie
    height, width = depths.shape
    over, start = dot(origin, up), (dot(origin, across), dot(origin, along))
    is_plain = _is_plain(tiles[0]) and _is_plain(tiles[1])
    ground, sky = _texel(tiles[0], 0, 0), _texel(tiles[1], 0, 0)
    for left in range(0, width, strip):
        for y in range(np.uint64(height)):
            first = np.uint64(left * height + np.int64(y) * strip - left)
            v = pitch * np.float32(height - 2 * np.int64(y) - 1)
            for x in range(np.uint64(left), np.uint64(min(left + strip, width))):
                i = first + x
                if not is_plain:
                    ray = pitch * np.float32(2 * np.int64(x) + 1 - width), v, -_ONE
                    if sums[_GROUND, i]:
                        far = over / min(dot(ray, up), _GRAZING)
                        s, t = far * dot(ray, across) - start[0], far * dot(ray, along) - start[1]
                        ground = _pattern(tiles[0], s, t)
                    if sums[_SKY, i]:
                        sky = _pattern(tiles[1], dot(ray, east), dot(ray, north))
                colour = plus((sums[0, i], sums[1, i], sums[2, i]), ground, sums[_GROUND, i])
                colour, depth = plus(colour, sky, sums[_SKY, i]), sums[_DEPTH, i]
                colours[y, x, 0], colours[y, x, 1], colours[y, x, 2] = colour
                depths[y, x] = depth if depth < NOTHING else np.float32(np.inf)


@inlined
def _texel(tile: np.ndarray, row: Any, column: Any) -> Vector:
    first = np.uint64(((row & (TILE - 1)) * TILE + (column & (TILE - 1))) * 3)
    return tile[first], tile[first + _1], tile[first + _2]


@inlined
def _blend(a: Vector, b: Vector, share: Any) -> Vector:
    return plus(a, plus(b, a, -_ONE), share)


@inlined
def _pattern(tile: np.ndarray, s: Any, t: Any) -> Vector:
    """Blended between texels, and repeating."""
    below, left = np.floor(s), np.floor(t)
    i, j = np.int64(below), np.int64(left)
    lower = _blend(_texel(tile, i, j), _texel(tile, i, j + 1), t - left)
    return _blend(
        lower, _blend(_texel(tile, i + 1, j), _texel(tile, i + 1, j + 1), t - left), s - below
    )


@compiled
def _is_plain(tile: np.ndarray) -> bool:
    differing = 0
    for i in range(np.uint64(len(tile) - 3)):
        differing += tile[i] != tile[i + np.uint64(3)]
    return not differing
