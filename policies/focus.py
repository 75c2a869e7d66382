"""`policy.focus`: some inputs are errors to bring to 0, and the others only schedule their gains.

So those cannot shift the point at which the errors are 0, which is what a network does when it
learns a few hundred goals by heart.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import filter as matching
from types import ModuleType
from typing import Any, Self

from policies.network_settings import NetworkSettings, element_names
from robots.spec import Feature


@dataclass(frozen=True)
class Focus:
    errors: list[int]  # positions among the vectors' elements
    others: list[int]
    gain: float

    @classmethod
    def of(cls, settings: NetworkSettings, features: Iterable[Feature]) -> Self | None:
        names = element_names(features)
        chosen = {name for pattern in settings.focus for name in matching(names, pattern)}
        errors = [position for position, name in enumerate(names) if name in chosen]
        others = [position for position in range(len(names)) if position not in errors]
        return cls(errors, others, settings.unfocused_gain) if errors else None

    @property
    def size(self) -> int:
        return len(self.errors) * (1 + len(self.others))

    def features(self, standard: Any, uncentred: Any, library: ModuleType) -> Any:
        """From the vectors standardised, and only scaled. `library` is numpy or torch."""
        errors, others = uncentred[..., self.errors], self.gain * standard[..., self.others]
        products = library.tanh(errors)[..., None] * others[..., None, :]
        return library.concatenate([errors, products.reshape(*errors.shape[:-1], -1)], -1)
