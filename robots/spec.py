"""What a robot senses and accepts, by name."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

import numpy as np

# Features are named as LeRobot names them.
STATE = "observation.state"
ENVIRONMENT_STATE = "observation.environment_state"
IMAGE_PREFIX = "observation.images."
# Further inputs of a policy, which a rollout keeps in its `extras`.
MEMORY = "memory"  # a recurrent policy's, as the step found it
HISTORY = "history/"  # before a feature's name: its values at the steps before, oldest first

type Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Feature:
    """A vector (float32, `[n]`), an image (uint8, `[height, width, channels]`) or choices.

    `names`, `units`, `low`, `high`, `max_step`, `choices` and `integer` have one entry per
    element of a vector, and are None where unknown.
    """

    shape: tuple[int, ...]
    dtype: str = "float32"
    names: tuple[str, ...] | None = None
    units: tuple[str, ...] | None = None
    low: tuple[float, ...] | None = None
    high: tuple[float, ...] | None = None
    # Position goals: how far one may lie from the joint of that name in `observation.state`.
    max_step: tuple[float, ...] | None = None
    # Discrete actions (int64): element i takes choices[i] values, counted from `low` or 0.
    choices: tuple[int, ...] | None = None
    # Known to the simulator only, so critics and experts may read it and policies may not.
    privileged: bool = False
    # Elements of a float32 action that take whole numbers only.
    integer: tuple[bool, ...] | None = None

    @property
    def is_image(self) -> bool:
        return len(self.shape) == 3

    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper bounds, infinite where there are none."""
        low = np.full(self.shape, -np.inf if self.low is None else self.low, np.float32)
        high = np.full(self.shape, np.inf if self.high is None else self.high, np.float32)
        return low, high

    def to_json(self) -> dict[str, Any]:
        fields = {key: value for key, value in asdict(self).items() if value is not None}
        for key in fields.keys() & {"low", "high"}:  # JSON has no infinity
            fields[key] = [bound if np.isfinite(bound) else None for bound in fields[key]]
        return fields

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        fields: dict[str, Any] = {
            key: tuple(value) if isinstance(value, list) else value for key, value in stored.items()
        }
        for key, unbounded in (("low", -np.inf), ("high", np.inf)):
            if fields.get(key) is not None:
                fields[key] = tuple(unbounded if bound is None else bound for bound in fields[key])
        return cls(**fields)


@dataclass(frozen=True)
class RobotSpec:
    """Saved with every checkpoint and dataset, and compared by name wherever two meet."""

    name: str
    observations: Mapping[str, Feature]
    action: Feature
    fps: float | None = None
    # A Gymnasium task's own, as `robots.spaces` stores them.
    spaces: Mapping[str, Any] | None = field(default=None, compare=False, repr=False)
    # What else a controller must know to run a policy: gains, pose, the observations' terms.
    setup: Mapping[str, Any] | None = field(default=None, compare=False, repr=False)

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "observations": {key: value.to_json() for key, value in self.observations.items()},
            "action": self.action.to_json(),
            "fps": self.fps,
            **({"spaces": self.spaces} if self.spaces else {}),
            **({"setup": self.setup} if self.setup else {}),
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        observations = {key: Feature.from_json(f) for key, f in stored["observations"].items()}
        action = Feature.from_json(stored["action"])
        optional = stored.get("spaces"), stored.get("setup")
        return cls(stored["name"], observations, action, stored["fps"], *optional)

    def mismatches(self, offered: "RobotSpec", inputs: Iterable[str]) -> list[str]:
        """Why a policy made for this spec, reading `inputs`, cannot drive `offered`."""
        found = _compare("action", self.action, offered.action)
        for key in inputs:
            if key in offered.observations:
                found += _compare(key, self.observations[key], offered.observations[key])
            else:
                found.append(f"{key} is missing (there is {', '.join(offered.observations)})")
        return found


def _compare(key: str, wanted: Feature, offered: Feature) -> list[str]:
    if (wanted.shape, wanted.choices) != (offered.shape, offered.choices):
        return [f"{key} is {_size(offered)} where {_size(wanted)} is wanted"]
    pairs = {"names": (wanted.names, offered.names), "units": (wanted.units, offered.units)}
    return [
        f"{key} has the {aspect} {list(theirs)} where {list(ours)} are wanted"
        for aspect, (ours, theirs) in pairs.items()
        if ours and theirs and ours != theirs
    ]


def _size(feature: Feature) -> str:
    if feature.choices:
        return f"a choice of {list(feature.choices)}"
    return f"of shape {list(feature.shape)}"
