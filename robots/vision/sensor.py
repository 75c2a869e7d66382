"""From the light on each pixel to the bytes that a cheap camera gives."""

import numpy as np

from robots.vision.casting import allocating

GAIN, LIFT, CURVE, NOISE, BLUR = slice(0, 3), 3, 4, 5, 6  # the columns of `sensors`
_ZERO, _ONE = np.float32(0), np.float32(1)


@allocating
def develop(colours: np.ndarray, sensors: np.ndarray, chances: np.ndarray) -> np.ndarray:
    """uint8 `[N, H, W, 3]`. `chances` holds a random uint32 for each picture's noise."""
    count, height, width, _ = colours.shape
    length, stride = np.uint64(width * 3), np.uint64(3)
    pictures, lines = (
        np.empty((count, height, width * 3), np.uint8),
        colours.reshape(count, height, -1),
    )
    line, gains = np.empty(width * 3 + 6, np.float32), np.empty(width * 3, np.float32)
    for n in range(count):
        lift, curve, noise = sensors[n, LIFT], sensors[n, CURVE], sensors[n, NOISE]
        side = sensors[n, BLUR] / np.float32(3)
        middle = _ONE - side - side
        for i in range(width * 3):
            gains[i] = sensors[n, i % 3]
        for y in range(height):
            above, below = max(y - 1, 0), min(y + 1, height - 1)
            for i in range(length):
                line[i + stride] = middle * lines[n, y, i] + side * (
                    lines[n, above, i] + lines[n, below, i]
                )
            for i in range(3):
                line[i], line[width * 3 + 3 + i] = line[3 + i], line[width * 3 + i]
            start = np.uint32(chances[n] + y * width * 3)
            for i in range(length):
                value = middle * line[i + stride] + side * (line[i] + line[i + stride + stride])
                value = min(max(value * gains[i] + lift, _ZERO), _ONE)
                bits = np.uint32(np.uint32(start + np.uint32(i)) * np.uint32(0x9E3779B1))
                bits = np.uint32(np.uint32(bits ^ (bits >> np.uint32(15))) * np.uint32(0x85EBCA6B))
                value += curve * value * (_ONE - value) + noise * np.float32(
                    np.int32(bits)
                ) * np.float32(2.0**-31)
                pictures[n, y, i] = np.int32(
                    min(max(value, _ZERO), _ONE) * np.float32(255) + np.float32(0.5)
                )
    return pictures.reshape(colours.shape)
