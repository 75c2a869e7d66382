"""A run's folder: its identity, config and summary, and the lock that keeps it to one writer."""

import fcntl
import json
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import yaml

from greenroom.config.migrations import migrated
from replay.durable import write_durably
from robots.errors import InputError
from robots.terminal import argument

FORMAT_VERSION = 2
SUMMARY_VERSION = 1
CONFIG = "config.yaml"
MODELS, MODULES = "models", "modules"
_IDENTITY = "run.json"
_LOCK = ".lock"
_LOCK_SECONDS = 1.0  # a reader of the ledger may be testing it


def default_run_dir(experiment: str | None) -> Path:
    return Path(
        "runs", f"{experiment or 'run'}_{datetime.now():%Y%m%d_%H%M%S}_{os.urandom(2).hex()}"
    )


def is_run(path: Path) -> bool:
    return (path / _IDENTITY).exists() and not _is_unused(path)


def _is_unused(path: Path) -> bool:
    """A launch that a full disk or a kill stopped before it stored its config left nothing."""
    return {p.name for p in path.iterdir() if p.suffix != ".partial"} <= {_LOCK, _IDENTITY}


def read_summary(run_dir: Path) -> dict[str, Any]:
    try:
        return json.loads((run_dir / "summary.json").read_bytes())
    except (OSError, ValueError):
        return {}


def is_finished(run_dir: Path) -> bool:
    """A run that missed its eval.target has `failed`, and has nothing more to do either."""
    return read_summary(run_dir).get("status") in ("success", "failed")


def moved(values: Mapping[str, Any], run_dir: Path) -> dict[str, Any]:
    """A stored config, with the paths into its stages and models following the run to `run_dir`."""
    before = f"{values.get('run_dir')}/"

    def follow(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: follow(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return list(map(follow, value))
        if isinstance(value, str) and value.startswith((f"{before}stages/", f"{before}{MODELS}/")):
            return str(run_dir / value.removeprefix(before))
        return value

    return follow(values)


def require_unused(path: Path) -> None:
    if path.exists() and not (path.is_dir() and _is_unused(path)):
        raise InputError(
            f"run_dir={path} already exists, and is never overwritten. Choose another, or "
            f"continue that run with {argument('resume', path)}"
        )


class RunFolder:
    def __init__(self, path: Path) -> None:
        """Takes the lock. The system frees it when this process ends, however it ends."""
        self.path = path
        self.run_id, self._format_version = "", FORMAT_VERSION
        self.overrides: list[str] = []
        try:
            path.mkdir(parents=True, exist_ok=True)
            self._lock = (path / _LOCK).open("a")
        except OSError as error:
            raise InputError(f"run_dir={path} cannot be written: {error.strerror}.") from error
        deadline = time.monotonic() + _LOCK_SECONDS
        while not self._try_lock():
            if time.monotonic() > deadline:
                self.close()
                raise InputError(f"Another process is running in {path}.")
            time.sleep(0.05)

    @classmethod
    def create(cls, path: Path, config: Mapping[str, Any], overrides: Sequence[str]) -> Self:
        require_unused(path)
        with cls(path).closed_on_error() as folder:
            require_unused(path)  # again, now that nobody else can be filling it
            folder.run_id, folder.overrides = os.urandom(6).hex(), list(overrides)
            identity = {
                "format_version": FORMAT_VERSION,
                "run_id": folder.run_id,
                "created": datetime.now(UTC).isoformat(timespec="seconds"),
                "overrides": folder.overrides,
            }
            folder._write_json(_IDENTITY, identity)
            folder.write_config(config)
        return folder

    @classmethod
    def open(cls, path: Path) -> Self:
        """`path` is a run folder, or one of its checkpoints."""
        root = next((p for p in (path, *path.parents[:2]) if (p / _IDENTITY).exists()), None)
        if root is None or not path.exists():
            raise InputError(
                f"resume={path} is neither a run folder nor a checkpoint in one. To start from a "
                "checkpoint's policy, use init_from."
            )
        if not is_run(root):
            raise InputError(f"The run in {root} never began. Launch it again, in the same place.")
        try:
            identity = json.loads((root / _IDENTITY).read_bytes())
            newer = identity["format_version"] > FORMAT_VERSION
            run_id, overrides = (
                (None, None) if newer else (identity["run_id"], identity["overrides"])
            )
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{root / _IDENTITY} cannot be read: {error!r}.") from error
        if run_id is None or overrides is None:
            raise InputError(
                f"{root} has run format {identity['format_version']}, and this Greenroom reads "
                f"formats up to {FORMAT_VERSION}. Upgrade Greenroom."
            )
        folder = cls(root)
        folder.run_id, folder.overrides = run_id, overrides
        folder._format_version = identity["format_version"]
        return folder

    def read_config(self) -> dict[str, Any]:
        path = self.path / CONFIG
        try:
            config = yaml.safe_load(path.read_bytes())
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}.") from error
        except (yaml.YAMLError, RecursionError) as error:
            raise InputError(f"{path} is cut short or is not valid YAML: {error}.") from error
        # Every release has written one of these near the end: a run's, or a recording's.
        if not (isinstance(config, dict) and config.keys() & {"virtual_arm", "output"}):
            raise InputError(f"{path} is cut short: it does not hold a whole config.")
        return migrated(config, self._format_version)

    def write_config(self, config: Mapping[str, Any]) -> None:
        text = yaml.safe_dump(dict(config), sort_keys=False, allow_unicode=True)
        write_durably(self.path / CONFIG, text.encode())

    def read_summary(self) -> dict[str, Any]:
        return read_summary(self.path)

    def new_summary(self) -> dict[str, Any]:
        identity = {"run_id": self.run_id, "run_dir": str(self.path)}
        return {"format_version": SUMMARY_VERSION, **identity, "status": "running"}

    def write_summary(self, summary: Mapping[str, Any]) -> None:
        self._write_json("summary.json", summary)

    def close(self) -> None:
        self._lock.close()

    @contextmanager
    def closed_on_error(self) -> Iterator[Self]:
        try:
            yield self
        except BaseException:
            self.close()
            raise

    def _try_lock(self) -> bool:
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def _write_json(self, name: str, value: Mapping[str, Any]) -> None:
        write_durably(self.path / name, f"{json.dumps(value, indent=1)}\n".encode())
