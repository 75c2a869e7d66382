"""A small network that corrects a frozen policy at every step (Silver et al., 2018).

It gives PPO a likelihood to train where the frozen policy has none.
"""

from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from policies.network import NetworkPolicy
from policies.network_settings import BASE_ACTION, RESIDUAL_POLICY, FrozenBase, ResidualSettings
from policies.policy import LossKind, Policy, Tensors, build_policy
from policies.predictor import Predictor
from robots.errors import InputError
from robots.recipe import Recipe
from robots.spec import STATE, RobotSpec


class ResidualPolicy(NetworkPolicy):
    """`distribution` is the correction's. It reads `BASE_ACTION`, and never runs the base."""

    export_format = None
    frozen_modules = ("base",)
    numpy_predictor = "policies.network_predictor.ResidualPredictor"

    def __init__(self, spec: RobotSpec, **settings: Any) -> None:
        own = ResidualSettings(**settings)
        recipe, seen = own.network(spec)
        super().__init__(seen, **recipe.settings)
        nn.init.zeros_(self.trunk[-1].weight)  # type: ignore[arg-type]
        self.limit = own.limit
        self.base = build_policy(
            Recipe.from_json(own.base), RobotSpec.from_json(own.base_spec), new=False
        )
        self.spec, self.history = spec, self.base.history
        self.inputs = tuple(sorted({*self.inputs, *own.base_inputs} - {BASE_ACTION}))

    def forward(self, observation: Tensors) -> Tensor:
        actions = self.base(observation)[:, 0]
        if self.history > 1:
            observation = {key: value[:, -1] for key, value in observation.items()}
        readings = 0 if self._map.joints is None else observation[STATE][:, self._map.joints]
        shown = {BASE_ACTION: (actions - readings - self.action_offset) / self.action_scale}
        correction = self.outputs(observation | shown).clamp(-self.limit, self.limit)
        return actions[:, None] + self.action_scale * correction

    def imitation_loss(
        self, observation: Tensors, actions: Tensor, padding: Tensor, kind: LossKind
    ) -> Tensor:
        raise InputError("Only PPO trains a residual. Give init_from the policy that it corrects.")

    def predictor(self) -> Predictor:
        """It plans afresh at each call. Only a `PolicyRunner` plays the base's chunks out."""
        return Policy.predictor(self)


def with_residual(
    base: Policy, spec: RobotSpec, hidden: Sequence[int], limit: float
) -> ResidualPolicy:
    """It acts exactly as `base` does until it has learned something."""
    if spec.action.choices:
        raise InputError(
            f"PPO cannot improve a policy with history or chunks on {spec.name}: its actions are "
            "choices, to which no residual can be added."
        )
    settings = FrozenBase.describe(base.snapshot(0)) | {"hidden": list(hidden), "limit": limit}
    policy = build_policy(Recipe(RESIDUAL_POLICY, settings), spec, new=False)
    assert isinstance(policy, ResidualPolicy)
    policy.base.load_state_dict(base.state_dict())
    return policy
