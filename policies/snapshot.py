"""A policy as plain data."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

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
    numpy_predictor: str | None = None  # as `Policy.numpy_predictor`
    frozen: tuple[str, ...] = ()  # prefixes of the weights that are the same in every version

    def without_frozen(self) -> Self:
        """All that need be sent to one who has another version of this policy."""
        changing = {k: v for k, v in self.weights.items() if not k.startswith(self.frozen)}
        return replace(self, weights=changing) if self.frozen else self

    def with_frozen(self, whole: Self) -> Self:
        """Whole again, sharing the arrays of another version."""
        return replace(self, weights={**whole.weights, **self.weights}) if self.frozen else self

    def sha256(self) -> str:
        """A digest of the weights' names, types, shapes and bytes."""
        digest = hashlib.sha256()
        for name, array in sorted(self.weights.items()):
            digest.update(f"{name}:{array.dtype.str}:{array.shape}".encode())
            digest.update(array.tobytes())
        return digest.hexdigest()
