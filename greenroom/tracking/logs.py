"""A run's JSON Lines logs: appended to, cut back to a checkpoint, and read line by line."""

import json
import math
import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

METRICS, EPISODES, VIDEOS = "metrics.jsonl", "episodes.jsonl", "videos.jsonl"

_BLOCK = 1 << 16
_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


def encode_row(row: Mapping[str, Any]) -> bytes:
    return _encode(row).encode() + b"\n"


def json_number(value: float) -> float | None:
    """JSON has no NaN or infinity, so those are written as null."""
    if type(value) is int:
        return value
    return float(value) if math.isfinite(value) else None


def plain(value: Any) -> Any:
    """What JSON can hold of a value that it cannot, such as a path or an array."""
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)


def decode_rows(lines: Iterable[bytes]) -> Iterator[dict[str, Any]]:
    """The lines that are rows with a step. A killed run may leave a last one that is not."""
    for line in lines:
        try:
            row = json.loads(line)
        except ValueError:
            continue
        if isinstance(row, dict) and isinstance(row.get("step"), int | float):
            yield row


class Log:
    """Unbuffered, so that a killed run loses nothing and other processes can follow it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = path.open("a+b", buffering=0)
        self.size = self._file.seek(0, os.SEEK_END)

    def append(self, lines: bytes) -> None:
        """Write all of the lines or none of them."""
        try:
            written = 0
            while written < len(lines):
                written += self._file.write(lines[written:])
        except OSError as error:
            with suppress(OSError):
                self._file.truncate(self.size)
            raise OSError(error.errno, error.strerror, str(self.path)) from None
        self.size += len(lines)

    def cut(self, size: int) -> None:
        """Keep the whole lines among the first `size` bytes."""
        end = min(size, self.size)
        while end:
            start = max(0, end - _BLOCK)
            newline = os.pread(self._file.fileno(), end - start, start).rfind(b"\n")
            end = start + newline + 1
            if newline >= 0:
                break
        self._file.truncate(end)
        self.size = end

    def rows(self) -> Iterator[dict[str, Any]]:
        with self.path.open("rb") as lines:
            yield from decode_rows(lines)

    def last_rows(self, count: int) -> Iterator[dict[str, Any]]:
        with self.path.open("rb") as lines:
            return decode_rows(deque(lines, count))

    def split_after(self, step: int) -> tuple[int, bytes]:
        """Where the first row past `step` begins, and the rows after it that are not past it."""
        offset, late = 0, []
        with self.path.open("rb") as lines:
            for line in lines:
                if _is_past(line, step):
                    late = [line for line in lines if not _is_past(line, step)]
                    break
                offset += len(line)
        return offset, b"".join(late)

    def sync(self) -> None:
        with suppress(ValueError):  # closed, and synced then
            os.fsync(self._file.fileno())

    def close(self) -> None:
        with self._file:
            self.sync()


def _is_past(line: bytes, step: int) -> bool:
    # Every row that we write starts with its step; slicing is ten times quicker than parsing.
    digits = line.removeprefix(b'{"step":').partition(b",")[0].rstrip(b"}\n")
    return digits.isdigit() and int(digits) > step
