"""The one way from a camera's frame to a policy's picture: on an arm, a link or a dataset."""

from itertools import pairwise

import numpy as np


def can_fit(frame: tuple[int, ...], picture: tuple[int, ...]) -> bool:
    """Of two shapes, `[height, width, channels]`. A frame is never enlarged."""
    alike = len(frame) == len(picture) == 3 and frame[2] == picture[2]
    return alike and frame[0] >= picture[0] > 0 and frame[1] >= picture[1] > 0


def at_most(frame: tuple[int, ...], side: int) -> tuple[int, ...]:
    """A frame's shape in about its own proportions, with neither side longer than `side`."""
    scale = min(1, side / max(frame[:2]))
    return (*(max(1, round(scale * length)) for length in frame[:2]), *frame[2:])


def cropped_size(frame: tuple[int, ...], picture: tuple[int, ...]) -> tuple[int, int]:
    """The largest part of a frame that has the picture's proportions."""
    height = min(frame[0], round(frame[1] * picture[0] / picture[1]))
    return height, min(frame[1], round(frame[0] * picture[1] / picture[0]))


def describe_fit(frame: tuple[int, ...], picture: tuple[int, ...]) -> str:
    height, width = cropped_size(frame, picture)
    crop = "" if (height, width) == frame[:2] else f"cropped to the middle {width}x{height} and "
    return f"{frame[1]}x{frame[0]} frames are {crop}averaged down to {picture[1]}x{picture[0]}"


def fit_frames(frames: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """uint8 `[..., H, W, C]`, cropped about the centre and averaged down to `size`.

    Each pixel is the mean of the area that it covers, in whole numbers, so every machine agrees.
    """
    shape = frames.shape[-3:-1]
    if shape == tuple(size[:2]):
        return frames
    height, width = cropped_size(shape, size)
    top, left = (shape[0] - height) // 2, (shape[1] - width) // 2
    part = frames[..., top : top + height, left : left + width, :]
    sums = _binned(_binned(part, size[0]).swapaxes(-3, -2), size[1]).swapaxes(-3, -2)
    return ((sums + height * width // 2) // (height * width)).astype(np.uint8, order="C")


def _binned(values: np.ndarray, count: int) -> np.ndarray:
    """Sums of `count` equal bins of rows, times `count`: a row on an edge is shared out."""
    length = values.shape[-3]
    rows, shares = np.divmod(np.arange(count + 1) * length, count)
    narrow = values.dtype == np.uint8 and length // count < 257  # 16 bits are much faster
    kind = np.uint16 if narrow else np.int64
    if not shares.any():
        bins = values.reshape(*values.shape[:-3], count, length // count, *values.shape[-2:])
        return bins.sum(-3, kind).astype(np.int64) * count
    sums = np.stack([values[..., a:b, :, :].sum(-3, kind) for a, b in pairwise(rows)], axis=-3)
    edges = np.diff(values[..., rows % length, :, :] * shares[:, None, None], axis=-3)
    return sums.astype(np.int64) * count + edges
