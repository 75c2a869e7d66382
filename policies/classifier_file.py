"""A success classifier as it is stored, readable without torch."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

import safetensors.numpy
from safetensors import SafetensorError, safe_open

from greenroom_link.frames import can_fit
from robots.errors import InputError
from robots.spec import Arrays, RobotSpec

FORMAT_VERSION = 1
CLASSIFIER_FILE = "classifier.safetensors"


@dataclass(frozen=True)
class ClassifierCard:
    cameras: Mapping[str, tuple[int, ...]]  # the shapes of the pictures that it reads
    backbone: str
    threshold: float  # the least probability that counts as success

    def to_bytes(self, weights: Arrays) -> bytes:
        card = json.dumps({"format_version": FORMAT_VERSION} | asdict(self))
        return safetensors.numpy.save(weights, {"classifier": card})

    def require_fit(self, spec: RobotSpec, source: str) -> None:
        for key, shape in self.cameras.items():
            offered = spec.observations.get(key)
            if not (offered and can_fit(offered.shape, shape)):
                has = f"gives it as {list(offered.shape)}" if offered else "has no such camera"
                raise InputError(f"{source} reads {key} at {list(shape)}, and {spec.name} {has}.")


def read_card(folder: Path) -> ClassifierCard:
    path = folder / CLASSIFIER_FILE
    try:
        with safe_open(path, "numpy") as file:
            stored = json.loads(file.metadata()["classifier"])
        if (version := stored.pop("format_version")) > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {version}, and this Greenroom reads up to "
                f"{FORMAT_VERSION}. Upgrade Greenroom to read it."
            )
        cameras = {key: tuple(shape) for key, shape in stored.pop("cameras").items()}
        return ClassifierCard(cameras, **stored)
    except InputError:
        raise
    except (OSError, SafetensorError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{folder} holds no whole classifier ({error}). The command `classifier` makes one."
        ) from error


def classifier_sha256(folder: Path) -> str:
    with (folder / CLASSIFIER_FILE).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
