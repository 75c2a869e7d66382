"""The ledger's file: safe to append to in parallel, and forgiving to read."""

import codecs
import fcntl
import logging
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from operator import attrgetter
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np

from greenroom.experience.history import History
from greenroom.experience.records import FORMAT_VERSION, NoteRecord, RunRecord
from robots.errors import InputError

logger = logging.getLogger(__name__)

DEFAULT_PATH = "runs/experience.jsonl"
LOCK_SECONDS = 2.0
_EXPLAINED_LINES = 5
_BLOCK_BYTES = 1 << 16
_DECODER = msgspec.json.Decoder(RunRecord | NoteRecord, strict=False)
_VERSION_OF = attrgetter("format_version")


class Ledger:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._size_read = 0

    def read(self) -> History:
        """Every good line. The others are warned of by number; a missing file is an empty one."""
        history, number = History(), 1
        skipped: dict[int, str] = {}
        for block in self._blocks():
            if records := _all_good(block):
                number += len(records)
            else:
                lines = block.splitlines()
                records = list(_good_ones(enumerate(lines, start=number), skipped))
                number += len(lines)
            history.add(*records)
        self._warn(skipped)
        return history

    def append(self, record: RunRecord | NoteRecord) -> None:
        with self._appending() as file:
            _write(file, [record])

    def append_unless_overtaken(self, runs: Sequence[RunRecord]) -> None:
        """Leave out each run that another process has written about since `read`."""
        with self._appending() as file:
            file.seek(self._size_read)
            news = file.read()
            _write(file, [run for run in runs if msgspec.json.encode(run.run_id) not in news])

    def _blocks(self) -> Iterator[bytes]:
        """Of whole lines."""
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            self._require_utf8(file)
            with _locked(file, fcntl.LOCK_SH):  # so that the size falls between two appends
                left = self._size_read = os.fstat(file.fileno()).st_size
            while left > 0 and (block := file.read(min(left, _BLOCK_BYTES))):
                block += file.readline(left - len(block))
                left -= len(block)
                yield block

    @contextmanager
    def _appending(self) -> Iterator[BinaryIO]:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a+b") as file, _locked(file, fcntl.LOCK_EX):
            self._require_utf8(file)
            yield file

    def _require_utf8(self, file: BinaryIO) -> None:
        if os.pread(file.fileno(), 2, 0) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            raise InputError(f"{self.path} is in UTF-16. Save it as UTF-8.")

    def _warn(self, skipped: dict[int, str]) -> None:
        numbers = list(skipped)
        for number in numbers[:_EXPLAINED_LINES]:
            logger.warning("Skipped line %d of %s: %s.", number, self.path, skipped[number])
        if rest := numbers[_EXPLAINED_LINES:]:
            more = f" and {len(rest) - 50:,} more" if len(rest) > 50 else ""
            listed = ", ".join(map(str, rest[:50]))
            logger.warning("Also skipped these lines of %s: %s%s.", self.path, listed, more)


def _all_good(block: bytes) -> list[RunRecord | NoteRecord]:
    """The block's records, parsed in one call. None of them unless each line is a good one."""
    try:
        records = _DECODER.decode_lines(block)
    except (ValueError, RecursionError):
        return []
    # Far faster than bytes.count, which looks at one byte at a time.
    lines = np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n"))
    if len(records) != lines or b"\r" in block:
        return []
    return records if max(map(_VERSION_OF, records), default=0) <= FORMAT_VERSION else []


def _good_ones(
    lines: Iterable[tuple[int, bytes]], skipped: dict[int, str]
) -> Iterator[RunRecord | NoteRecord]:
    for number, raw in lines:
        # Joining or editing files can leave a byte-order mark on any line.
        if not (line := raw.removeprefix(codecs.BOM_UTF8).strip()):
            continue
        try:
            record = _DECODER.decode(line)
        except (ValueError, RecursionError) as error:
            skipped[number] = _newer_format(line) or f"it is torn or was edited ({error})"
            continue
        if record.format_version > FORMAT_VERSION:
            skipped[number] = _newer_format(line)
        else:
            yield record


def _write(file: BinaryIO, records: Sequence[RunRecord | NoteRecord]) -> None:
    size = file.seek(0, os.SEEK_END)
    after_torn_line = size > 0 and os.pread(file.fileno(), 1, size - 1) != b"\n"
    lines = [msgspec.json.encode(record) + b"\n" for record in records]
    file.write(b"\n" * after_torn_line + b"".join(lines))
    file.flush()


@contextmanager
def _locked(file: BinaryIO, kind: int) -> Iterator[None]:
    """Goes on without the lock rather than wait for a frozen holder or fail where there are none.

    A single write in append mode is whole on a local disk even so.
    """
    deadline = time.monotonic() + LOCK_SECONDS
    while time.monotonic() < deadline:
        try:
            fcntl.flock(file, kind | fcntl.LOCK_NB)
            break
        except BlockingIOError:
            time.sleep(0.005)
        except OSError:
            break
    try:
        yield
    finally:
        with suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_UN)


def _newer_format(line: bytes) -> str:
    with suppress(ValueError, LookupError, TypeError, RecursionError):
        if (version := msgspec.json.decode(line)["format_version"]) > FORMAT_VERSION:
            return f"it has format {version} and this Greenroom reads {FORMAT_VERSION}; upgrade it"
    return ""
