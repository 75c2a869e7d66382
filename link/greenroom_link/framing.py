"""The one kind of WebSocket frame that a step needs: binary and whole (RFC 6455, section 5.2).

The `websockets` library copies such a frame three times on each side, so these go around it. It
still gets the handshake and every other frame: pings, closes, fragments and faulty ones.
"""

import os
import socket
from collections.abc import Iterable
from struct import pack

from websockets.frames import apply_mask

_WHOLE_BINARY = 0x82
_MASKED = 0x80


def framed(messages: Iterable[bytes], masked: bool) -> bytes:
    """A frame for each message. Clients must mask theirs, and servers must not."""
    parts, flag = [], _MASKED * masked
    for message in messages:
        if (size := len(message)) < 126:
            parts.append(pack("BB", _WHOLE_BINARY, flag | size))
        elif size < 2**16:
            parts.append(pack("!BBH", _WHOLE_BINARY, flag | 126, size))
        else:
            parts.append(pack("!BBQ", _WHOLE_BINARY, flag | 127, size))
        if masked:
            mask = os.urandom(4)
            parts += mask, apply_mask(message, mask)
        else:
            parts.append(message)
    return b"".join(parts)


class Inbox:
    """Bytes from a socket, cut at the ends of frames. It grows only as they really arrive."""

    def __init__(self, masked: bool, max_frame_bytes: int) -> None:
        self._flag = _MASKED * masked
        self._limit = max_frame_bytes
        self._buffer = bytearray(2**16)
        self._view = memoryview(self._buffer)
        self._start = self._end = 0

    def read_from(self, sock: socket.socket) -> int:
        if self._start == self._end:
            self._start = self._end = 0
        elif len(self._view) - self._end < 2**14:  # a TLS record must fit, or it would lie unseen
            held = self._view[self._start : self._end]
            self._buffer = bytearray(max(len(self._view), 2 * len(held) + 2**16))
            self._view = memoryview(self._buffer)
            self._view[: len(held)], self._start, self._end = held, 0, len(held)
        size = sock.recv_into(self._view[self._end :])
        self._end += size
        return size

    def clear(self) -> None:
        self._start = self._end

    def next_line(self) -> bytes:
        """For the handshake, which frames may follow at once. Part of a line if that is all."""
        start = self._start
        self._start = self._buffer.find(b"\n", start, self._end) + 1 or self._end
        return bytes(self._view[start : self._start])

    def next_frame(self, in_fragments: bool) -> tuple[bool, bytes] | None:
        """(True, a message), or (False, raw bytes for the library), or None until more comes."""
        view, start = self._view, self._start
        if self._end - start < 2:
            return None
        kind, flag, size = view[start], view[start + 1] & _MASKED, view[start + 1] & ~_MASKED
        mask_at = start + 2 + (0 if size < 126 else 2 if size == 126 else 8)
        if self._end < mask_at:
            return None
        if size >= 126:
            size = int.from_bytes(view[start + 2 : mask_at], "big")
        body = mask_at + (4 if flag else 0)
        if size > max(self._limit, 125):  # the header is enough for the library to refuse it
            self.clear()
            return False, bytes(view[start:mask_at])
        if self._end < body + size:
            return None
        end = self._start = body + size
        if kind != _WHOLE_BINARY or flag != self._flag or in_fragments or size > self._limit:
            return False, bytes(view[start:end])
        if flag:
            return True, apply_mask(view[body:end], bytes(view[mask_at:body]))
        return True, bytes(view[body:end])
