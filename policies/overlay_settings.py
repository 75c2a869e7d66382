"""What SAC's small policy over a frozen one sees and chooses, readable without torch."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from greenroom_link.frames import at_most, fit_frames
from policies.action_map import ActionMap
from policies.network_settings import BASE_ACTION, SQUASHED_POLICY, FrozenBase, NetworkSettings
from policies.snapshot import Snapshot
from robots.recipe import Recipe
from robots.spec import STATE, Arrays, Feature, RobotSpec

type OverlayKind = Literal["residual", "steering"]

OVERLAYS: dict[OverlayKind, str] = {
    "residual": "policies.overlay.ResidualOverlay",
    "steering": "policies.overlay.SteeringOverlay",
}
HEAD_ACTION = "head_action"  # in `Rollout.extras`: what the head chose, in [-1, 1]


@dataclass(frozen=True, kw_only=True)
class OverlaySettings(FrozenBase):
    """To its head, the frozen policy is part of the robot."""

    kind: OverlayKind
    size: int  # of the head's action
    limit: float  # what 1 in that action stands for: a share of the actions' range, or noise
    base_chunk: int
    network: Mapping[str, Any]  # fields of `NetworkSettings`
    image_side: int  # the most pixels along a side of the head's pictures

    @classmethod
    def of(cls, snapshot: Snapshot) -> "OverlaySettings | None":
        is_overlay = snapshot.policy.target in OVERLAYS.values()
        return cls(**snapshot.policy.settings) if is_overlay else None

    @property
    def head_recipe(self) -> Recipe:
        if self.kind == "steering":
            return Recipe(SQUASHED_POLICY, self.network)
        return Recipe("policies.residual_head.ResidualHead", {"limit": self.limit, **self.network})

    def head_spec(self, spec: RobotSpec) -> RobotSpec:
        seen = {
            key: replace(f, shape=at_most(f.shape, self.image_side)) if f.is_image else f
            for key, f in spec.observations.items()
        }
        if self.kind == "residual":
            seen[BASE_ACTION] = Feature(spec.action.shape)
        action = Feature((self.size,), low=(-1.0,) * self.size, high=(1.0,) * self.size)
        return RobotSpec(spec.name, seen, action, spec.fps)

    def head_snapshot(self, snapshot: Snapshot) -> Snapshot:
        spec, prefix = self.head_spec(snapshot.spec), "head."
        own = {
            k.removeprefix(prefix): v for k, v in snapshot.weights.items() if k.startswith(prefix)
        }
        inputs = NetworkSettings(**self.network).inputs(spec)
        predictor = (
            "policies.network_predictor.SquashedPredictor" if self.kind == "steering" else None
        )
        return Snapshot(snapshot.version, own, spec, self.head_recipe, inputs, predictor)


def robots_actions(spec: RobotSpec) -> ActionMap:
    """The scale of a residual: a joint's largest step, or else half of an action's range."""
    return ActionMap.of(spec, tuple(spec.observations), 1)


def within_reach(actions: ActionMap, frozen: np.ndarray, observation: Arrays) -> np.ndarray:
    """`BASE_ACTION`, cut as the robot would cut it, or no correction could outweigh a far goal."""
    return np.clip(actions.invert(frozen, observation.get(STATE)), -1, 1)


def fitted(observation: Mapping[str, np.ndarray], spec: RobotSpec) -> Arrays:
    """Those features that `spec` has, with its sizes of pictures."""
    return {
        key: fit_frames(observation[key], feature.shape) if feature.is_image else observation[key]
        for key, feature in spec.observations.items()
        if key in observation
    }
