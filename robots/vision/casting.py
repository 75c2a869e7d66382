"""Rays against convex shapes, compiled.

A shape is an intersection of slabs and quadrics. Each narrows the stretch of a ray that lies
inside, for a whole span of samples in one loop without branches, which the compiler vectorises.
Pixels lie in upright strips, so a shape's box on the screen is a few long spans.
"""

from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

# The rows of `work`. A sample's ray is (U, V, -1) in the camera's frame, so distance is depth.
U, V, NEAR, FAR, LIT, DEPTH, SHADE, PAINT = range(8)
# A paint is a colour's 24 bits, which need no lookup, or one of these two patterns.
SKY, GROUND = np.float32(-1), np.float32(-2)
NOTHING = np.float32(1e9)
NEAREST = np.float32(0.002)  # metres

type Vector = tuple[Any, Any, Any]
type Span = tuple[Any, Any]
# Two planes in the camera's frame: their normal, their distances from the eye, and their shades.
type Slab = tuple[Vector, Any, Any, Span]

# Fused and reordered arithmetic is the same in every call, so pictures repeat to the byte.
_OPTIONS: Any = {"fastmath": {"contract", "nsz", "arcp"}, "error_model": "numpy", "cache": True}
allocating = numba.njit(**_OPTIONS | {"_nrt": True})
compiled = numba.njit(**_OPTIONS | {"_nrt": False})  # counts no references to its arrays
inlined = numba.njit(**_OPTIONS | {"_nrt": False, "forceinline": True})
_ZERO, _ONE = np.float32(0), np.float32(1)


def _select(_: Any, condition: Any, first: Any, second: Any) -> Any:
    """`first if condition else second`, which as a branch would keep a loop from vectorising."""
    return first(condition, first, second), lambda _, builder, __, values: builder.select(*values)


_either: Any = intrinsic(_select)


@inlined
def dot(a: Vector, b: Vector) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def times(vector: Vector, factor: Any) -> Vector:
    return vector[0] * factor, vector[1] * factor, vector[2] * factor


@inlined
def plus(a: Vector, b: Vector, factor: Any) -> Vector:
    return a[0] + b[0] * factor, a[1] + b[1] * factor, a[2] + b[2] * factor


@inlined
def begin(work: np.ndarray, span: Span) -> None:
    for i in range(*span):
        work[NEAR, i], work[FAR, i] = -NOTHING, NOTHING


@inlined
def _through(work: np.ndarray, i: Any, faces: Slab) -> Vector:
    """Where a ray enters and leaves, and the shade of the face that it enters by."""
    normal, low, high, lit = faces
    along = normal[0] * work[U, i] + normal[1] * work[V, i] - normal[2]
    inverse = _ONE / along
    first, second = low * inverse, high * inverse
    return min(first, second), max(first, second), _either(along > 0, lit[0], lit[1])


@inlined
def _common(a: Vector, b: Vector) -> Vector:
    return max(a[0], b[0]), min(a[1], b[1]), _either(b[0] > a[0], b[2], a[2])


@inlined
def slab(work: np.ndarray, span: Span, faces: Slab) -> None:
    for i in range(*span):
        before = work[NEAR, i], work[FAR, i], work[LIT, i]
        work[NEAR, i], work[FAR, i], work[LIT, i] = _common(before, _through(work, i, faces))


@inlined
def box(work: np.ndarray, span: Span, x: Slab, y: Slab, z: Slab, paint: Any) -> None:
    """Three slabs and `keep_nearest` in one pass, since most shapes are boxes."""
    for i in range(*span):
        inside = _common(_common(_through(work, i, x), _through(work, i, y)), _through(work, i, z))
        _keep(work, i, inside, paint)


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
        work[LIT, i] = _either(near > before, face, shade)
        work[NEAR, i] = max(near, before)
        work[FAR, i] = min(_either(room >= 0, far, -NOTHING), work[FAR, i])


@inlined
def _keep(work: np.ndarray, i: Any, inside: Vector, paint: Any) -> None:
    near, far, lit = inside
    depth, shade, other = work[DEPTH, i], work[SHADE, i], work[PAINT, i]
    seen = (near <= far) & (near > NEAREST) & (near < depth)
    work[DEPTH, i], work[SHADE, i] = _either(seen, near, depth), _either(seen, lit, shade)
    work[PAINT, i] = _either(seen, paint, other)


@inlined
def keep_nearest(work: np.ndarray, span: Span, paint: Any) -> None:
    for i in range(*span):
        _keep(work, i, (work[NEAR, i], work[FAR, i], work[LIT, i]), paint)


@inlined
def _crossing(start: Any, half: Any, slowness: Any) -> Span:
    first, second = (-half - start) * slowness, (half - start) * slowness
    return min(first, second), max(first, second)


@inlined
def shadow(
    work: np.ndarray, span: Span, eye: Vector, axes: Any, halves: Vector, sun: Vector, unlit: Any
) -> None:
    """Where a box hides the sun, no shade is brighter than `unlit`. It spares what it holds."""
    slowness = _ONE / sun[0], _ONE / sun[1], _ONE / sun[2]
    for i in range(*span):
        ray, depth, shade = (work[U, i], work[V, i], -_ONE), work[DEPTH, i], work[SHADE, i]
        x = _crossing(eye[0] + depth * dot(axes[0], ray), halves[0], slowness[0])
        y = _crossing(eye[1] + depth * dot(axes[1], ray), halves[1], slowness[1])
        z = _crossing(eye[2] + depth * dot(axes[2], ray), halves[2], slowness[2])
        enters, leaves, paint = max(x[0], y[0], z[0]), min(x[1], y[1], z[1]), work[PAINT, i]
        is_outside = (enters > NEAREST) | (paint == GROUND)
        hidden = is_outside & (max(enters, _ZERO) < leaves) & (paint != SKY)
        work[SHADE, i] = _either(hidden, min(unlit, shade), shade)
