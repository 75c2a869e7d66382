"""The fast path for messages that repeat with only the contents of some arrays changed.

Between the ends of episodes that is true of every message. Writing one is then a join, and reading
one a comparison, with the very bytes that msgpack would give.
"""

import os
from collections.abc import Mapping, Sequence
from itertools import accumulate
from struct import Struct
from typing import Any

import msgpack
import numpy as np

from greenroom_link.codec import encode_numpy, pack
from greenroom_link.messages import Arrays, Field, finite


class MessageTemplate:
    """An encoded message with gaps for the data of `holes`, arrays that it holds once each."""

    def __init__(self, message: Mapping[str, Any], holes: Sequence[np.ndarray]) -> None:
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
        """What is in the holes, as views of `frame`, if every other byte is the template's."""
        if len(frame) != self._skeleton.size or self._skeleton.unpack(frame) != self._pieces:
            return None
        return [np.ndarray(shape, dtype, frame, offset) for shape, dtype, offset in self._holes]


def _binary_header(size: int) -> bytes:
    packed = msgpack.packb(bytes(size))
    return packed[: len(packed) - size]


class FeedbackTemplate:
    """Made from feedback that has passed every check, with no episode's end and no `info`.

    A frame that differs from it only inside its arrays of numbers needs only those checked.
    """

    def __init__(
        self, message: dict[str, Any], fields: dict[str, Field], slots: np.ndarray
    ) -> None:
        self.slots = slots
        is_first_few = np.array_equal(slots, np.arange(len(slots)))
        self.rows = slice(len(slots)) if is_first_few else slots  # a slice is the faster index
        self.none_ended = np.zeros(len(slots), bool)
        data = message["data"]
        used = [field.find(data["obs"])[1] for field in fields.values()]
        groups = (data["obs"].get("images"), data["obs"].get("states"))
        unused = [
            value
            for group in groups
            if isinstance(group, dict)
            for value in list(group.values())[:64]
            if isinstance(value, np.ndarray) and not any(value is array for array in used)
        ]
        self._fields = fields
        self._template = MessageTemplate(
            message, [data["rewards"], *used, *unused, message["step_ids"]]
        )

    def read(self, frame: bytes) -> tuple[Arrays, np.ndarray] | None:
        """The observation and rewards, if `frame` is such a message."""
        if not (arrays := self._template.match(frame)):
            return None
        observation = {
            key: finite(array, field.names[0], field.dtype) if field.group == "states" else array
            for (key, field), array in zip(self._fields.items(), arrays[1:], strict=False)
        }
        return observation, finite(arrays[0], "rewards", "float64")


class ActionEncoder:
    """Writes action messages, from a template while the same environments keep asking."""

    def __init__(self) -> None:
        self._kind: tuple[object, ...] = ()
        self._template: MessageTemplate | None = None

    def write(self, indices: np.ndarray, actions: np.ndarray) -> bytes:
        kind = (indices.tobytes(), indices.dtype, actions.shape, actions.dtype)
        if kind == self._kind and self._template:
            return self._template.fill([actions])
        message = {"message_type": "action", "data": {"env_ids": indices, "action": actions}}
        self._template = MessageTemplate(message, [actions]) if kind == self._kind else None
        self._kind = kind
        return pack(message)
