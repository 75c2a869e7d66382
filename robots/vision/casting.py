"""Rays against convex shapes, compiled.

A shape is an intersection of slabs and quadrics. Each narrows the stretch of a ray that lies
inside, for a whole span of samples in one loop without branches, which the compiler vectorises.
Samples lie in strips of 16 columns, so a shape's box on the screen is a few long spans.
"""

from typing import Any

import numba
import numpy as np

STRIP = 16
# The rows of `work`. A sample's ray is (U, V, -1) in the camera's frame, so distance is depth.
U, V, NEAR, FAR, LIT, DEPTH, SHADE, SHAPE = range(8)
NOTHING = np.float32(1e9)
NEAREST = np.float32(0.002)  # metres

type Vector = tuple[Any, Any, Any]
type Span = tuple[Any, Any]

# Fused and reordered arithmetic is the same in every call, so pictures repeat to the byte.
_OPTIONS: Any = {"fastmath": {"contract", "nsz", "arcp"}, "error_model": "numpy", "cache": True}
allocating = numba.njit(**_OPTIONS | {"_nrt": True})
compiled = numba.njit(**_OPTIONS | {"_nrt": False})  # counts no references to its arrays
inlined = numba.njit(**_OPTIONS | {"_nrt": False, "forceinline": True})
_ZERO, _ONE = np.float32(0), np.float32(1)


@inlined
def dot(a: Vector, b: Vector) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def begin(work: np.ndarray, span: Span) -> None:
    for i in range(*span):
        work[NEAR, i], work[FAR, i] = -NOTHING, NOTHING


@inlined
def slab(work: np.ndarray, span: Span, rate: Vector, low: Any, high: Any, lit: Span) -> None:
    """Between two planes, `low` and `high` from the eye. `rate` is their normal, as it sees it."""
    for i in range(*span):
        along = rate[0] * work[U, i] + rate[1] * work[V, i] - rate[2]
        inverse = _ONE / along
        first, second = low * inverse, high * inverse
        near, before, shade = min(first, second), work[NEAR, i], work[LIT, i]
        face = lit[0] if along > 0 else lit[1]
        work[LIT, i] = face if near > before else shade
        work[NEAR, i], work[FAR, i] = max(near, before), min(max(first, second), work[FAR, i])


@inlined
def quadric(
    work: np.ndarray, span: Span, eye: Vector, axes: Any, scale: Vector, lamps: Any, ambient: Any
) -> None:
    """Inside the unit sphere after scaling the shape's `axes`. A scale of 0 makes a cylinder."""
    ox, oy, oz = eye[0] * scale[0], eye[1] * scale[1], eye[2] * scale[2]
    outside = ox * ox + oy * oy + oz * oz - _ONE
    for i in range(*span):
        ray = (work[U, i], work[V, i], -_ONE)
        way = (
            dot(axes[0], ray) * scale[0],
            dot(axes[1], ray) * scale[1],
            dot(axes[2], ray) * scale[2],
        )
        square, half = dot(way, way), dot(way, (ox, oy, oz))
        room = half * half - square * outside
        root, inverse = np.sqrt(max(room, _ZERO)), _ONE / square
        near, far = (-half - root) * inverse, (root - half) * inverse
        normal = (
            (ox + near * way[0]) * scale[0],
            (oy + near * way[1]) * scale[1],
            (oz + near * way[2]) * scale[2],
        )
        direct = max(dot(normal, lamps[0]), _ZERO) + max(dot(normal, lamps[1]), _ZERO)
        face, before, shade = (
            ambient + direct / np.sqrt(dot(normal, normal)),
            work[NEAR, i],
            work[LIT, i],
        )
        work[LIT, i] = face if near > before else shade
        work[NEAR, i] = max(near, before)
        work[FAR, i] = min(far if room >= 0 else -NOTHING, work[FAR, i])


@inlined
def keep_nearest(work: np.ndarray, span: Span, shape: Any) -> None:
    for i in range(*span):
        near, lit = work[NEAR, i], work[LIT, i]
        depth, shade, other = work[DEPTH, i], work[SHADE, i], work[SHAPE, i]
        seen = (near <= work[FAR, i]) & (near > NEAREST) & (near < depth)
        work[DEPTH, i], work[SHADE, i] = near if seen else depth, lit if seen else shade
        work[SHAPE, i] = shape if seen else other


@inlined
def _crossing(start: Any, half: Any, slowness: Any) -> Span:
    first, second = (-half - start) * slowness, (half - start) * slowness
    return min(first, second), max(first, second)


@inlined
def shadow(
    work: np.ndarray, span: Span, eye: Vector, axes: Any, halves: Vector, sun: Vector, ground: Span
) -> None:
    """Where a box hides the sun from the ground, which is `(shape, its shade without the sun)`."""
    slowness = _ONE / sun[0], _ONE / sun[1], _ONE / sun[2]
    for i in range(*span):
        ray, depth, shade = (work[U, i], work[V, i], -_ONE), work[DEPTH, i], work[SHADE, i]
        x = _crossing(eye[0] + depth * dot(axes[0], ray), halves[0], slowness[0])
        y = _crossing(eye[1] + depth * dot(axes[1], ray), halves[1], slowness[1])
        z = _crossing(eye[2] + depth * dot(axes[2], ray), halves[2], slowness[2])
        hidden = max(x[0], y[0], z[0], _ZERO) < min(x[1], y[1], z[1])
        work[SHADE, i] = ground[1] if hidden & (work[SHAPE, i] == ground[0]) else shade
