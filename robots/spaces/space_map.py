"""A task's spaces as a robot's spec, which keeps them for whoever meets the task again."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

from gymnasium import spaces

from robots.errors import InputError, suggest
from robots.spaces.actions import ActionSpaceMap
from robots.spaces.observations import ObservationMap
from robots.spaces.stored import space_from_json, space_to_json
from robots.spec import RobotSpec


class SpaceMap:
    """`version=1` is the mapping of the runs in format 1, which kept no spaces."""

    def __init__(self, observations: spaces.Space, actions: spaces.Space, version: int = 2) -> None:
        self.observations = ObservationMap(observations, version)
        self.actions = ActionSpaceMap(actions, version)
        self._version = version

    @classmethod
    def of(cls, spec: RobotSpec) -> Self | None:
        if spec.spaces is None:
            return None
        return cls(
            space_from_json(spec.spaces["observation"]), space_from_json(spec.spaces["action"])
        )

    def spec(self, name: str, fps: float | None, privileged: Sequence[str] = ()) -> RobotSpec:
        leaves = self.observations.leaves
        keys = [leaf.key for leaf in leaves.values()]
        for key in privileged:
            if key not in keys:
                raise InputError(f"robot.privileged: no observation '{key}'. {suggest(key, keys)}")
        features = {
            name: replace(leaf.feature, privileged=leaf.key in privileged)
            for name, leaf in leaves.items()
        }
        spec = RobotSpec(name, features, self.actions.feature, fps)
        if self._version == 1:
            return spec
        both = {"observation": self.observations.space, "action": self.actions.space}
        return replace(spec, spaces={key: space_to_json(space) for key, space in both.items()})
