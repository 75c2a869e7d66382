"""The ledger's file: safe to append to in parallel, and forgiving to read."""

import codecs
import fcntl
import logging
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from greenroom.experience.history import History
from greenroom.experience.records import FORMAT_VERSION, Note, Run
from robots.errors import InputError

logger = logging.getLogger(__name__)

DEFAULT_PATH = "runs/experience.jsonl"
LOCK_SECONDS = 2.0
_EXPLAINED_LINES = 5
_decode = msgspec.json.Decoder(Run | Note, strict=False).decode


class Ledger:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._size_read = 0

    def read(self) -> History:
        """Every good line. The others are warned of by number; a missing file is an empty one."""
        history, skipped = History(), {}
        for number, line in enumerate(self._lines(), start=1):
            try:
                record = _decode(line)
            except (ValueError, RecursionError):
                # Joining or editing files can leave a byte-order mark on any line.
                if not (line := line.removeprefix(codecs.BOM_UTF8).strip()):
                    continue
                try:
                    record = _decode(line)
                except (ValueError, RecursionError) as error:
                    skipped[number] = _newer_format(line) or f"it is torn or was edited ({error})"
                    continue
            if record.format_version > FORMAT_VERSION:
                skipped[number] = _newer_format(line)
            else:
                history.add(record)
        self._warn(skipped)
        return history

    def append(self, record: Run | Note) -> None:
        with self._appending() as file:
            _write(file, [record])

    def append_unless_overtaken(self, runs: Sequence[Run]) -> None:
        """Leave out each run that another process has written about since `read`."""
        with self._appending() as file:
            file.seek(self._size_read)
            news = file.read()
            _write(file, [run for run in runs if msgspec.json.encode(run.run_id) not in news])

    def _lines(self) -> Iterator[bytes]:
        with suppress(FileNotFoundError), self.path.open("rb", buffering=1 << 18) as file:
            self._require_utf8(file)
            with _locked(file, fcntl.LOCK_SH):  # so that the size falls between two appends
                left = self._size_read = os.fstat(file.fileno()).st_size
            for line in file:
                if left <= 0:
                    break
                left -= len(line)
                if b"\r" in line:  # splitting every line would take as long as reading it
                    yield from line.splitlines()
                else:
                    yield line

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


def _write(file: BinaryIO, records: Sequence[Run | Note]) -> None:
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
