"""Messages to bytes and back: msgpack, with numpy arrays as maps. Nothing is ever unpickled."""

from collections.abc import Mapping
from functools import lru_cache
from re import fullmatch
from typing import Any

import msgpack
import numpy as np

from greenroom_link.errors import ProtocolError

# One byte on the wire can become a Python object of sixty, so their number is bounded.
MAX_VALUES = 2**18


def pack(message: Mapping[str, Any]) -> bytes:
    """One frame's bytes. Raises TypeError for what the wire cannot carry."""
    return msgpack.Packer(default=encode_numpy, buf_size=4096).pack(message)


def unpack(frame: bytes) -> dict[str, Any]:
    """The message in a frame, its arrays read-only. Raises nothing but ProtocolError."""
    values = 0

    def count(container: Any) -> Any:
        nonlocal values
        values += len(container) + 1
        if values > MAX_VALUES:
            raise ProtocolError(f"the message holds over {MAX_VALUES} values outside arrays")
        return container

    def decode_counting(fields: dict[Any, Any]) -> Any:
        return _decode(count(fields))

    small = len(frame) <= MAX_VALUES  # every value takes a byte, so there is no need to count
    try:
        message = msgpack.unpackb(
            frame,
            object_hook=_decode if small else decode_counting,
            list_hook=None if small else count,
            ext_hook=_refuse_extension,
            max_array_len=min(len(frame), MAX_VALUES),
            max_map_len=min(len(frame), MAX_VALUES),
            max_ext_len=0,
        )
    except (ValueError, TypeError, OverflowError, FloatingPointError) as error:
        raise ProtocolError(f"the frame cannot be decoded: {error!r:.200}") from error
    if not isinstance(message, dict):
        raise ProtocolError(f"the frame holds a {type(message).__name__} where a map is wanted")
    return message


def encode_numpy(value: Any) -> dict[bytes, Any]:
    """The map that stands for an array or a scalar."""
    if isinstance(value, np.ndarray):
        return {
            b"__ndarray__": True,
            b"data": value.tobytes(),
            b"dtype": _type_string(value.dtype),
            b"shape": value.shape,
        }
    if isinstance(value, np.generic):
        return {b"__npgeneric__": True, b"data": value.item(), b"dtype": _type_string(value.dtype)}
    raise TypeError(f"The link cannot carry a {type(value).__name__}.")


def _decode(fields: dict[Any, Any]) -> Any:
    if b"__ndarray__" in fields:
        data, shape = fields.get(b"data"), fields.get(b"shape")
        if type(data) is not bytes or type(shape) is not list or (shape and min(shape) < 0):
            raise ProtocolError("an array needs binary data and a list of sizes as its shape")
        array = np.ndarray(shape, _dtype(fields.get(b"dtype")), data)
        if array.nbytes != len(data):
            raise ProtocolError(f"an array of {array.nbytes} bytes came with {len(data)}")
        return array
    if b"__npgeneric__" in fields:
        if not isinstance(fields.get(b"data"), bool | int | float | str):
            raise ProtocolError("a scalar needs a number, a boolean or a string as its data")
        with np.errstate(all="raise"):
            return _dtype(fields.get(b"dtype")).type(fields[b"data"])
    return fields


def _refuse_extension(code: int, data: bytes) -> None:
    raise ProtocolError(f"the frame holds msgpack extension type {code}")


def _is_carried(name: str) -> bool:
    return fullmatch(r"[<>|](b1|[iu][1248]|f[248]|U[1-9][0-9]{0,5})", name) is not None


@lru_cache(maxsize=64)
def _type_string(dtype: np.dtype) -> str:
    if not _is_carried(dtype.str):
        raise TypeError(f"The link carries booleans, integers, floats and text, not {dtype}.")
    return dtype.str


@lru_cache(maxsize=64)
def _dtype(name: object) -> np.dtype:
    if not (isinstance(name, str) and _is_carried(name)):
        raise ProtocolError(f"the type {name!r:.40} is not a boolean, integer, float or text")
    return np.dtype(name)
