"""The names on the wire, and the checks on what a message holds."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import isfinite
from typing import Any

import numpy as np

from greenroom_link.errors import ProtocolError, Refused

PROTOCOL_VERSION = 1
REUSE = "reuse-feedback-obs"
USE_FEATURE = "use-feature"

# Close codes and reasons.
STOP = (1001, "plugrl-server-stop")
RESYNC = (1001, "plugrl-server-resync")
FEEDBACK_TIMEOUT = (1001, "Feedback timeout")
SERVER_FAULT = (1011, "Internal server error.")
REFUSED = 1008  # the reason says why
TOO_BIG = 1009

Arrays = dict[str, np.ndarray]

_KINDS = {"b": "booleans", "iu": "integers", "f": "floats", "u": "uint8"}


@dataclass(frozen=True)
class Field:
    """One part of an observation that a server needs."""

    group: str  # "states" or "images"
    names: tuple[str, ...]  # any one of them will do
    shape: tuple[int, ...]  # for one environment
    dtype: str  # what the server turns it into

    def find(self, observation: Mapping[str, Any]) -> tuple[str, Any]:
        """The name under which this field was sent, and its unchecked value."""
        group = read_map(observation, self.group)
        for name in self.names:
            if name in group:
                return name, group[name]
        offered = f"{list(group)!r:.200}"
        raise ProtocolError(f"{self.group}[{self.names[0]!r}] is missing; there is {offered}")

    def read(self, observation: Mapping[str, Any], rows: int) -> np.ndarray:
        """This field's `[rows, *shape]` array, checked."""
        name, group = self.find(observation)[0], observation[self.group]
        if self.group == "states":
            return finite(read_array(group, name, "f", (rows, *self.shape)), name, self.dtype)
        image = read_array(group, name, "u", (rows, *self.shape))
        if image.itemsize != 1:
            raise ProtocolError(f"{name} holds {image.dtype} where uint8 is wanted")
        return image


def ending_for(error: ProtocolError | Refused) -> tuple[int, str]:
    """The close code and reason for a client's fault."""
    return (REFUSED, str(error)) if isinstance(error, Refused) else RESYNC


def read_map(holder: Mapping[str, Any], name: str) -> dict[str, Any]:
    value = holder.get(name)
    if type(value) is not dict:
        raise ProtocolError(f"{name} is {_describe(value)} where a map is wanted")
    return value


def read_array(
    holder: Mapping[str, Any], name: str, kinds: str, shape: tuple[int, ...] | None
) -> np.ndarray:
    """An array of one of numpy's `kinds`; with no `shape`, a vector of any length."""
    value = holder.get(name)
    if (
        type(value) is not np.ndarray
        or value.dtype.kind not in kinds
        or (value.ndim != 1 if shape is None else value.shape != shape)
    ):
        wanted = f"{_KINDS[kinds]} of shape {'[n]' if shape is None else list(shape)}"
        raise ProtocolError(f"{name} is {_describe(value)} where {wanted} are wanted")
    return value


def read_flags(holder: Mapping[str, Any], name: str, rows: int) -> np.ndarray:
    flags = read_array(holder, name, "b", (rows,))
    if flags.tobytes().translate(None, b"\0\1"):
        raise ProtocolError(f"{name} holds bytes other than 0 and 1")
    return flags


def any_set(first: np.ndarray, second: np.ndarray) -> bool:
    """`(first | second).any()` for flags, in a tenth of the time."""
    return b"\1" in first.tobytes() + second.tobytes()


def finite(values: np.ndarray, name: str, dtype: str) -> np.ndarray:
    """Floats of any width as `dtype`, in which they must be finite."""
    if values.dtype != dtype:
        with np.errstate(over="ignore", invalid="ignore"):
            values = values.astype(dtype)
    if b"\0" in np.isfinite(values).tobytes():  # several times faster than all() when small
        raise ProtocolError(f"{name} holds a NaN, an infinity or a value too large for {dtype}")
    return values


def read_text(observation: Mapping[str, Any], rows: int) -> list[str]:
    text = observation.get("text")
    if isinstance(text, np.ndarray) and text.dtype.kind == "U" and text.shape == (rows,):
        encoding = "utf-32-be" if text.dtype.str[0] == ">" else "utf-32-le"
        data, size = text.tobytes(), text.itemsize
        cells = (data[start : start + size] for start in range(0, len(data), size))
        return [cell.decode(encoding, "replace").rstrip("\0") for cell in cells]
    if isinstance(text, list) and len(text) == rows and all(isinstance(t, str) for t in text):
        return text
    raise ProtocolError(f"text is {_describe(text)} where {rows} strings are wanted")


def check_info(info: Mapping[str, Any], rows: int) -> None:
    if rows > 1 and info:
        groups = (value.values() if type(value) is dict else (value,) for value in info.values())
        arrays = (item for group in groups for item in group if type(item) is np.ndarray)
        if not any(array.shape[:1] == (rows,) for array in arrays):
            raise ProtocolError(f"info is not empty, yet holds no array of length {rows}")


def read_episode(info: Mapping[str, Any], rows: int, row: int) -> dict[str, float]:
    """Whichever of `r`, `l` and `s` the client reports for the episode that ended in `row`."""
    if "episode" not in info:
        return {}
    reported = {}
    for name, values in read_map(info, "episode").items():
        if name in ("r", "l", "s", "mask"):
            column = (
                np.atleast_1d(values) if isinstance(values, int | float | np.generic) else values
            )
            if not (
                isinstance(column, np.ndarray)
                and column.shape == (rows,)
                and column.dtype.kind in "biuf"
                and isfinite(column[row])
            ):
                raise ProtocolError(f"info['episode'][{name!r}] must be {rows} finite numbers")
            reported[name] = float(column[row])
    return reported if reported.pop("mask", True) else {}


def _describe(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype} of shape {list(value.shape)}"
    return "missing" if value is None else f"a {type(value).__name__}"
