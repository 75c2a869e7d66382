"""A shortcut through the decoding and checking of a client's most common messages."""

from typing import Any

import numpy as np

from greenroom_link.codec import pack
from greenroom_link.messages import Arrays, Field, finite
from greenroom_link.stencil import Stencil


class UsualFeedback:
    """Feedback that has passed every check, in which no episode ended and `info` was empty.

    A frame that differs from it only inside its arrays of numbers needs only those checked.
    """

    def __init__(
        self, message: dict[str, Any], fields: dict[str, Field], slots: np.ndarray
    ) -> None:
        self.slots = slots
        is_first_few = np.array_equal(slots, np.arange(len(slots)))
        self.rows = slice(len(slots)) if is_first_few else slots  # a slice is the faster index
        self.nobody = np.zeros(len(slots), bool)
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
        self._stencil = Stencil(message, [data["rewards"], *used, *unused, message["step_ids"]])

    def read(self, frame: bytes) -> tuple[Arrays, np.ndarray] | None:
        """The observation and rewards, if `frame` is such a message."""
        if not (arrays := self._stencil.match(frame)):
            return None
        observation = {
            key: finite(array, field.names[0], field.dtype) if field.group == "states" else array
            for (key, field), array in zip(self._fields.items(), arrays[1:], strict=False)
        }
        return observation, finite(arrays[0], "rewards", "float64")


class Answers:
    """Writes action messages, from a stencil while the same environments keep asking."""

    def __init__(self) -> None:
        self._kind: tuple[object, ...] = ()
        self._stencil: Stencil | None = None

    def write(self, indices: np.ndarray, actions: np.ndarray) -> bytes:
        kind = (indices.tobytes(), indices.dtype, actions.shape, actions.dtype)
        if kind == self._kind and self._stencil:
            return self._stencil.fill([actions])
        message = {"message_type": "action", "data": {"env_ids": indices, "action": actions}}
        self._stencil = Stencil(message, [actions]) if kind == self._kind else None
        self._kind = kind
        return pack(message)
