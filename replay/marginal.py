"""The target of state-marginal matching: points that some observed elements should cover."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Self

import numpy as np

from robots.errors import InputError, suggest
from robots.metrics import MetricSum, MetricSums
from robots.spec import Arrays, RobotSpec

COVERAGE_METRICS = ("on_target", "covered")
_TOLERANCE_SHARE = 0.1  # of the points' widest extent, where no tolerance is given


@dataclass(frozen=True)
class Marginal:
    names: tuple[str, ...]
    elements: tuple[tuple[str, int], ...]  # the feature and the position in it, for each name
    points: np.ndarray  # [N, names] drawn from the distribution to match
    tolerance: float  # within which one point counts as near another
    spread: float = 0.0  # the weight of a reward for covering them within each episode

    @classmethod
    def of(
        cls,
        spec: RobotSpec,
        header: Sequence[str] | None,
        points: np.ndarray,
        features: Sequence[str] | None = None,
        tolerance: float | None = None,
        spread: float = 0.0,
    ) -> Self:
        """`features` are elements or whole features by name. Without them the header says."""
        known = _elements(spec)
        wanted = features or header
        if not wanted:
            raise InputError(
                "The file has no header, so name its columns with marginal.features. "
                + suggest("", known)
            )
        names = [name for word in wanted for name in _named(word, known)]
        if len(set(names)) < len(names):
            raise InputError(f"{', '.join(wanted)}: an element is named twice.")
        if header and features:
            points = points[:, [_column(name, header) for name in names]]
        if points.shape[1] != len(names):
            raise InputError(
                f"The file has {len(points):,} rows of {points.shape[1]:,} numbers, and a row "
                f"needs {len(names)}: {', '.join(names)}. See marginal.features."
            )
        if np.abs(points).max() > np.finfo(np.float32).max:
            raise InputError(f"The file has {np.abs(points).max():g}, which is past float32.")
        tolerance = tolerance or _TOLERANCE_SHARE * float(np.ptp(points, axis=0).max())
        if not tolerance:
            raise InputError("The points are all the same, so marginal.tolerance must be given.")
        elements = tuple(known[name] for name in names)
        return cls(tuple(names), elements, points.astype(np.float32), tolerance, spread)

    @property
    def fingerprint(self) -> str:
        return sha256(repr(self.elements).encode() + self.points.tobytes()).hexdigest()

    def visited(self, observations: Arrays) -> np.ndarray:
        """`[..., names]`: the points that these observations are at."""
        return np.stack([observations[key][..., n] for key, n in self.elements], -1)

    def as_observations(self, rows: np.ndarray) -> Arrays:
        """The inverse of `visited`, for these rows of the points. Other elements are 0."""
        width = 1 + max(n for _, n in self.elements)
        seen = {key: np.zeros((len(rows), width), np.float32) for key, _ in self.elements}
        for (key, n), column in zip(self.elements, self.points[rows].T, strict=True):
            seen[key][:, n] = column
        return seen

    def coverage(self, visited: np.ndarray) -> MetricSums:
        """Of one episode: the share of its points near the target, and of the target near them."""
        from scipy.spatial import KDTree  # slow to import

        shares = (
            float(np.mean(KDTree(others).query(own)[0] <= self.tolerance))
            for own, others in ((visited, self.points), (self.points, visited))
        )
        return {name: MetricSum(s, 1) for name, s in zip(COVERAGE_METRICS, shares, strict=True)}


def _elements(spec: RobotSpec) -> dict[str, tuple[str, int]]:
    """By its own name, or as `FEATURE.N` if it has none or shares it."""
    found = {}
    for key, feature in spec.observations.items():
        for n in range(feature.shape[0] if len(feature.shape) == 1 else 0):
            own = feature.names[n] if feature.names else None
            found[own if own and own not in found else f"{key}.{n}"] = key, n
    return found


def _named(word: str, known: Mapping[str, tuple[str, int]]) -> list[str]:
    found = [name for name, (key, _) in known.items() if key == word] or _matches(word, known)
    if len({known[name] for name in found}) > 1 and known[found[0]][0] != word:
        raise InputError(f"'{word}' may be {' or '.join(found)}. Write the one that is meant.")
    if not found:
        raise InputError(
            f"The robot observes no '{word}'. {suggest(word, known)} marginal.features chooses "
            "among a file's columns."
        )
    return found


def _column(name: str, header: Sequence[str]) -> int:
    exact = [n for n, word in enumerate(header) if _plain(word) == _plain(name)]
    found = exact or [n for n, word in enumerate(header) if _matches(word, [name])]
    if len(found) != 1:
        raise InputError(
            f"The header is {', '.join(header)}, and {len(found) or 'none'} of those may be "
            f"{name}. Name one column so, or remove the header to have them taken in order."
        )
    return found[0]


def _matches(word: str, names: Iterable[str]) -> list[str]:
    """`Tool X`, `tool_x` and `x` are all `tool.x`."""
    plain = {name: _plain(name) for name in names}
    exact = [name for name in plain if plain[name] == _plain(word)]
    return exact or [name for name in plain if plain[name].endswith(f".{_plain(word)}")]


def _plain(name: str) -> str:
    return re.sub(r"[\s_]+", ".", name.casefold())
