"""A message that comes again and again, with only the contents of some arrays changed.

Between the ends of episodes that is true of every message. Writing one is then a join, and reading
one a comparison, with the very bytes that the codec would give.
"""

import os
from collections.abc import Mapping, Sequence
from itertools import accumulate
from struct import Struct
from typing import Any

import msgpack
import numpy as np

from greenroom_link.codec import encode_numpy


class Stencil:
    def __init__(self, message: Mapping[str, Any], holes: Sequence[np.ndarray]) -> None:
        """`holes` are arrays in `message`, each there once."""
        token, order = os.urandom(16), []  # stands where a hole's bytes will be

        def encode(value: Any) -> dict[bytes, Any]:
            fields = encode_numpy(value)
            for index, hole in enumerate(holes):
                if value is hole:
                    order.append(index)
                    fields[b"data"] = token
            return fields

        *before, last = msgpack.packb(message, default=encode).split(msgpack.packb(token))
        sizes = [holes[index].nbytes for index in order]
        pieces = [piece + _binary_header(size) for piece, size in zip(before, sizes, strict=True)]
        self._pieces = (*pieces, last)
        self._order = order
        gaps = zip(self._pieces, [*sizes, 0], strict=True)
        self._skeleton = Struct("".join(f"{len(piece)}s{size}x" for piece, size in gaps))
        ends = accumulate(len(piece) + size for piece, size in zip(pieces, sizes, strict=True))
        offsets = {index: end - size for index, end, size in zip(order, ends, sizes, strict=True)}
        self._holes = [(hole.shape, hole.dtype, offsets[i]) for i, hole in enumerate(holes)]

    def fill(self, arrays: Sequence[np.ndarray]) -> bytes:
        """The frame with `arrays`, of the holes' own shapes and types, in their places."""
        parts: list[Any] = [self._pieces[0]]
        for index, piece in zip(self._order, self._pieces[1:], strict=True):
            parts += np.ascontiguousarray(arrays[index]), piece
        return b"".join(parts)

    def match(self, frame: bytes) -> list[np.ndarray] | None:
        """What is in the holes, as views of `frame`, if every other byte is the stencil's."""
        if len(frame) != self._skeleton.size or self._skeleton.unpack(frame) != self._pieces:
            return None
        return [np.ndarray(shape, dtype, frame, offset) for shape, dtype, offset in self._holes]


def _binary_header(size: int) -> bytes:
    packed = msgpack.packb(bytes(size))
    return packed[: len(packed) - size]
