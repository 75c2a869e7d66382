"""One checkpoint on disk: a folder of files, and a manifest with their checksums."""

import hashlib
import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy

from replay.durable import sync
from robots.errors import InputError
from robots.spec import Arrays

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
        raise DamagedCheckpoint(f"{path} is damaged: it does not match its checksum")
    return contents


def remove(path: Path) -> None:
    """Renamed first, so that a crash leaves no half of a checkpoint under a checkpoint's name."""
    if path.exists():
        doomed = path.with_name(f".{path.name}.removed")
        shutil.rmtree(doomed, ignore_errors=True)
        shutil.rmtree(path.rename(doomed))


def _put(path: Path, value: Any) -> str:
    contents = encode(path.name, value)
    path.write_bytes(contents)
    sync(path)
    return checksum(contents)
