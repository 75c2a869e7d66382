"""What a residual policy is made of, readable without torch."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from policies.network_settings import NETWORK_POLICY
from robots.recipe import Recipe
from robots.spec import Feature, RobotSpec

RESIDUAL_POLICY = "policies.residual.ResidualPolicy"
BASE_ACTION = "base_action"  # in `Rollout.extras`: the frozen policy's action, around [-1, 1]


@dataclass(frozen=True)
class ResidualSettings:
    # The frozen policy, as its own snapshot described it.
    base: Mapping[str, Any]
    base_spec: Mapping[str, Any]
    base_inputs: tuple[str, ...]
    base_sha256: str
    hidden: tuple[int, ...]
    limit: float  # of the correction, where the actions' range is [-1, 1]

    def network(self, spec: RobotSpec) -> tuple[Recipe, RobotSpec]:
        """The small network: it reads the visible vectors and the frozen policy's action."""
        seen = {k: f for k, f in spec.observations.items() if not (f.privileged or f.is_image)}
        seen[BASE_ACTION] = Feature(spec.action.shape)
        settings = {"hidden": self.hidden}
        return Recipe(NETWORK_POLICY, settings), replace(spec, observations=seen)
