"""A sweep's folder: `sweep.json`, which lists its runs. All else is read from the runs' own."""

import json
from collections.abc import Sequence
from pathlib import Path

import msgspec

from greenroom.checkpoints.run_folder import RunFolder
from greenroom.config.overrides import key_of
from greenroom.tracking.logs import METRICS, decode_rows
from replay.durable import write_durably
from robots.errors import InputError

FORMAT_VERSION = 1
_FILE = "sweep.json"


class SweptRun(msgspec.Struct):
    words: list[str]
    folder: str  # inside the sweep's, or absolute
    stopped_early: bool = False


class SweepRecord(msgspec.Struct):
    format_version: int
    words: list[str]
    working_folder: str  # which relative paths in the words start from
    config_dirs: list[str]
    changes: list[str] = []  # that resumes have made to every run
    runs: list[SweptRun] = []


def is_sweep(path: Path) -> bool:
    return (path / _FILE).is_file()


class SweepFolder:
    """Holds the lock until it is closed."""

    def __init__(self, path: Path, record: SweepRecord | None = None) -> None:
        self.path, self._lock = path, RunFolder(path)
        with self._lock.closed_on_error():
            self.record = record or self._read()

    def save(self) -> None:
        write_durably(self.path / _FILE, msgspec.json.format(msgspec.json.encode(self.record)))

    def close(self) -> None:
        self._lock.close()

    def scores(self, run: SweptRun, metric: str) -> dict[int, float]:
        """Of its evaluations so far, by step."""
        path, names = self.path / run.folder / METRICS, (f"eval/{metric}", f"eval/metrics/{metric}")
        lines = path.read_bytes().splitlines() if path.exists() else []
        rows = decode_rows(line for line in lines if b'"eval/' in line)
        return {row["step"]: row[n] for row in rows for n in names if row.get(n) is not None}

    def _read(self) -> SweepRecord:
        path = self.path / _FILE
        try:
            if (version := json.loads(path.read_bytes())["format_version"]) <= FORMAT_VERSION:
                return msgspec.json.decode(path.read_bytes(), type=SweepRecord)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} cannot be read: {error!r}.") from error
        raise InputError(
            f"{path} has format {version}, and this Greenroom reads formats up to "
            f"{FORMAT_VERSION}. Upgrade Greenroom."
        )


def differing_keys(runs: Sequence[SweptRun]) -> set[str]:
    everyone = [set(run.words) for run in runs]
    return set(map(key_of, set.union(*everyone) - set.intersection(*everyone))) if runs else set()


def label(run: SweptRun, keys: set[str]) -> str:
    return " ".join(word.lstrip("+") for word in run.words if key_of(word) in keys)
