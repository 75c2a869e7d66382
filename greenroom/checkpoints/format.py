"""Checkpoints on disk: each a folder of files with their checksums, in a series named by step."""

import hashlib
import json
import logging
import os
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy

from replay.durable import sync, write_durably
from robots.errors import InputError
from robots.lfs import LFS_ADVICE, is_lfs_pointer
from robots.spec import Arrays

log = logging.getLogger(__name__)

FORMAT_VERSION = 2
MANIFEST = "manifest.json"


class DamagedCheckpoint(InputError):
    """A file is missing or differs from its checksum. An older checkpoint may still serve."""


def encode(name: str, value: Any) -> bytes:
    if name.endswith(".json"):
        return json.dumps(value, indent=1).encode()
    return safetensors.numpy.save({key: np.asarray(v, order="C") for key, v in value.items()})


def checksum(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()


class SharedArrays:
    """A file that is the same in all the checkpoints in some folders, and takes its room once.

    Each checkpoint has a hard link to it, so any one of them can be copied or removed alone.
    """

    def __init__(self, arrays: Arrays, folders: Sequence[Path]) -> None:
        self._arrays, self._folders = arrays, folders
        self._checksum: str | None = None

    def put(self, path: Path) -> str:
        self._checksum = self._checksum or checksum(encode(path.name, self._arrays))
        for other in (p for folder in self._folders for p in folder.glob(f"step_*/{path.name}")):
            with suppress(OSError), other.open("rb") as file:  # not every file system has links
                if hashlib.file_digest(file, "sha256").hexdigest() == self._checksum:
                    path.hardlink_to(other)
                    return self._checksum
        return _put(path, self._arrays)


@dataclass(frozen=True)
class Checkpoint:
    """Files are read, and checked, only when asked for: the policy loads without the rest."""

    path: Path
    step: int
    files: Mapping[str, str]  # checksums by name
    format_version: int = FORMAT_VERSION

    @classmethod
    def write(cls, path: Path, step: int, contents: Mapping[str, Any]) -> Self:
        """All of it appears at once, or none. `contents` holds JSON values and arrays by name."""
        partial = path.with_name(f".{path.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        try:
            partial.mkdir(parents=True)
            files = {name: _put(partial / name, value) for name, value in contents.items()}
            _put(
                partial / MANIFEST, {"format_version": FORMAT_VERSION, "step": step, "files": files}
            )
            sync(partial)
            remove(path)
            partial.rename(path)
        finally:
            shutil.rmtree(partial, ignore_errors=True)
        sync(path.parent)
        return cls(path, step, files)

    @classmethod
    def open(cls, path: Path) -> Self:
        try:
            manifest = json.loads((path / MANIFEST).read_bytes())
            version = manifest["format_version"]
            if version <= FORMAT_VERSION:
                return cls(path, int(manifest["step"]), dict(manifest["files"]), version)
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise DamagedCheckpoint(f"{path / MANIFEST} cannot be read ({error})") from error
        raise InputError(
            f"{path} has checkpoint format {version}, and this Greenroom reads formats up to "
            f"{FORMAT_VERSION}. Upgrade Greenroom."
        )

    def json(self, name: str) -> Any:
        return json.loads(self._read(name))

    def arrays(self, name: str) -> Arrays:
        return safetensors.numpy.load(self._read(name))

    def _read(self, name: str) -> bytes:
        if name not in self.files:
            raise DamagedCheckpoint(f"{self.path / MANIFEST} does not list {name}")
        return read_checked(self.path / name, self.files[name])


def read_checked(path: Path, expected: str) -> bytes:
    try:
        contents = path.read_bytes()
    except OSError as error:
        raise DamagedCheckpoint(f"{path} cannot be read ({error.strerror})") from error
    if checksum(contents) != expected:
        cause = LFS_ADVICE if is_lfs_pointer(path) else "it does not match its checksum"
        raise DamagedCheckpoint(f"{path} is damaged: {cause}")
    return contents


def remove(path: Path) -> None:
    """Renamed first, so that a crash leaves no half of a checkpoint under a checkpoint's name."""
    if path.exists():
        doomed = path.with_name(f".{path.name}.removed")
        shutil.rmtree(doomed, ignore_errors=True)
        shutil.rmtree(path.rename(doomed))


def _put(path: Path, value: Any) -> str:
    if isinstance(value, SharedArrays):
        return value.put(path)
    contents = encode(path.name, value)
    path.write_bytes(contents)
    sync(path)
    return checksum(contents)


_NEWEST = ".newest"  # holds a name, so that a checkpoint that has vanished is missed


class CheckpointSeries:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def paths(self) -> list[Path]:
        """Oldest first."""
        named = (p for p in self.folder.glob("step_*") if re.fullmatch(r"step_\d+", p.name))
        return sorted(named, key=_step)

    def path_of(self, step: int) -> Path:
        return self.folder / f"step_{step:012d}"

    def write(self, step: int, contents: Mapping[str, Any], keep: int) -> Path:
        """Older ones go only once the new one is safely there."""
        path = Checkpoint.write(self.path_of(step), step, contents).path
        write_durably(self.folder / _NEWEST, path.name.encode())
        others = [other for other in self.paths() if other != path]
        for old in others[: max(0, len(others) + 1 - keep)]:
            remove(old)
        return path

    def newest[T](self, read: Callable[[Checkpoint], T | None], quiet: bool = False) -> T | None:
        """What `read` makes of the newest checkpoint that is whole and that it does not pass up.

        Unless `quiet`, says what it had to skip, and raises if there were only damaged ones.
        """
        problems = []
        if (named := self._named_newest()) and not named.exists():
            problems.append(f"{named} is missing")
        for path in reversed(self.paths()):
            try:
                found = read(Checkpoint.open(path))
            except DamagedCheckpoint as error:
                problems.append(str(error))
                continue
            if found is not None:
                for problem in () if quiet else problems:
                    log.warning("%s. Falling back to %s.", problem, path.name)
                return found
        if problems and not quiet:
            raise DamagedCheckpoint(
                f"{self.folder} has no whole checkpoint: {'; '.join(problems)}."
            )
        return None

    def go_back_to(self, step: int, keep_later: bool) -> None:
        """Make the checkpoints after `step` count no more, and clear up after a crash."""
        for path in self.paths():
            if _step(path) > step and keep_later:
                aside = path.rename(path.with_name(f"set_aside_{path.name}_{os.urandom(2).hex()}"))
                log.info("Set %s aside as %s.", path.name, aside.name)
            elif _step(path) > step:
                remove(path)
        for leftover in self.folder.glob(".step_*"):
            shutil.rmtree(leftover, ignore_errors=True)
        if (named := self._named_newest()) and _step(named) > step:
            (self.folder / _NEWEST).unlink()

    def _named_newest(self) -> Path | None:
        try:
            name = (self.folder / _NEWEST).read_text()
        except (OSError, UnicodeError):
            return None
        return self.folder / name if re.fullmatch(r"step_\d+", name) else None


def _step(path: Path) -> int:
    return int(path.name.removeprefix("step_"))
