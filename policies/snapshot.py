"""A policy as plain data."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from robots.recipe import Recipe
from robots.spec import RobotSpec


@dataclass(frozen=True)
class Snapshot:
    """All that is needed to act as the policy did after `version` rounds of learning."""

    version: int
    weights: Mapping[str, np.ndarray]  # normalisers included
    spec: RobotSpec
    policy: Recipe
    inputs: tuple[str, ...]  # the observation features that it reads

    def sha256(self) -> str:
        """A digest of the weights' names, types, shapes and bytes."""
        digest = hashlib.sha256()
        for name, array in sorted(self.weights.items()):
            digest.update(f"{name}:{array.dtype.str}:{array.shape}".encode())
            digest.update(array.tobytes())
        return digest.hexdigest()
