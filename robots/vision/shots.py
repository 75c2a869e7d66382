"""All that a renderer needs for N pictures of one model."""

from typing import NamedTuple, Protocol

import numpy as np

TILE = 16  # texels along each side of a pattern
AMBIENT, DIFFUSE, HEADLIGHT, SHADOWS = range(4)


class Shots(NamedTuple):
    """float32, in the world's frame. G counts the model's `Shapes`."""

    places: np.ndarray  # [N, G, 3]
    rotations: np.ndarray  # [N, G, 3, 3]
    halves: np.ndarray  # [N, G, 3] of each enclosing box
    colours: np.ndarray  # [N, G, 3]
    eyes: np.ndarray  # [N, 3]
    views: np.ndarray  # [N, 3, 3] a camera looks along its -z, with y up
    fields: np.ndarray  # [N] the tangent of half the vertical field of view
    suns: np.ndarray  # [N, 3] towards the light
    lights: np.ndarray  # [N, 4] the strengths above, and 1 for shadows
    tiles: np.ndarray  # [N, 2, TILE, TILE, 3] the ground's colours, and the background's
    grains: np.ndarray  # [N, 2, 2] from metres on the ground to texels


class Renderer(Protocol):
    def draw(self, shots: Shots) -> tuple[np.ndarray, np.ndarray]:
        """float32 colours from 0 to 1, `[N, H, W, 3]`, and metres along the axis, `[N, H, W]`.

        A pixel's colour is the mean of its samples, and its depth the least; inf is nothing.
        """

    def close(self) -> None: ...
