"""A policy's description, which a run sends to each robot in its `welcome`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from actors.robot.protocol import Role
from policies.snapshot import Snapshot
from robots.json_files import read_json
from robots.spec import RobotSpec


@dataclass(frozen=True)
class PolicyCard:
    """What `check` needs to know of a policy. Fields are empty where nothing was stored."""

    spec: RobotSpec
    inputs: tuple[str, ...]
    missing_statistics: tuple[str, ...] = ()
    device: str | None = None  # that it was trained on
    datasets: Mapping[str, str | None] = field(default_factory=dict)  # name and format version
    start: tuple[float, ...] | None = None  # its episodes' first pose, in the action's units
    runs_on: str = "cpu"  # the device that it will act on

    @classmethod
    def of(
        cls,
        snapshot: Snapshot,
        config: Mapping[str, Any] = {},
        start: tuple[float, ...] | None = None,
        device: str | None = None,
    ) -> Self:
        """`config` is that of the run that trained it."""
        unusable = [
            name
            for name, values in snapshot.weights.items()
            if "normaliser" in name and not np.isfinite(values).all()
        ]
        paths = config.get("data", {}).get("paths")
        device = None if device == "cpu" else device  # as robots have always been told
        datasets = {path: dataset_version(Path(path)) for path in paths or ()}
        return cls(snapshot.spec, snapshot.inputs, tuple(unusable), device, datasets, start)

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"spec": self.spec.to_json()}

    @classmethod
    def from_json(cls, sent: Mapping[str, Any]) -> Self:
        spec, inputs = RobotSpec.from_json(sent["spec"]), tuple(sent["inputs"])
        missing = tuple(sent["missing_statistics"])
        start = sent.get("start")  # older runs send none
        facts = sent["device"], sent["datasets"], start and tuple(start), sent.get("runs_on", "cpu")
        return cls(spec, inputs, missing, *facts)

    def needs(self, role: Role) -> tuple[str, ...]:
        """The features that a robot must have. Steps to train on need all that the run has."""
        return self.inputs if role == "evaluate" else tuple(self.spec.observations)


def dataset_version(folder: Path) -> str | None:
    try:
        return str(read_json(folder / "meta/info.json")["codebase_version"])
    except (OSError, ValueError, KeyError, TypeError):
        return None
