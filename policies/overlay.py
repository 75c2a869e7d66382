"""A frozen policy under a small head that SAC trains.

The head adds to each action (Johannink et al., 2019), or chooses the noise that a diffusion or flow
policy starts from (DSRL; Wagenmaker et al., 2025).
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from policies.network_settings import BASE_ACTION, FrozenBase, NetworkSettings
from policies.overlay_settings import OVERLAYS, OverlayKind, OverlaySettings
from policies.policy import LossKind, Policy, Tensors, build_policy, to_arrays
from policies.runner import PolicyRunner
from policies.squashed import SquashedPolicy
from robots.errors import InputError
from robots.recipe import Recipe
from robots.settings.validation import as_stored
from robots.spec import RobotSpec


class Overlay(Policy):
    export_format = None
    frozen_modules = ("base",)

    def __init__(self, spec: RobotSpec, **settings: Any) -> None:
        super().__init__(spec)
        self.settings = own = OverlaySettings(**settings)
        head = build_policy(own.head_recipe, own.head_spec(spec))
        assert isinstance(head, SquashedPolicy)
        nn.init.zeros_(head.trunk[-1].weight)  # type: ignore[arg-type]
        self.head = head
        self.base = build_policy(
            Recipe.from_json(own.base), RobotSpec.from_json(own.base_spec), new=False
        )
        self.inputs = tuple(sorted({*head.inputs, *own.base_inputs} - {BASE_ACTION}))

    def forward(self, observation: Tensors) -> Tensor:
        """An episode's first action. Only a `PolicyRunner` plays the frozen policy's chunks out."""
        runner, seen = PolicyRunner(self.snapshot(0), threads=None), to_arrays(observation)
        first = np.ones(len(seen[self.inputs[0]]), bool)
        made, _ = runner.act(seen, runner.initial_state(len(first)), first, None)
        return torch.tensor(made.actions, device=self.head.log_std.device)

    def imitation_loss(
        self, observation: Tensors, actions: Tensor, padding: Tensor, kind: LossKind
    ) -> Tensor:
        raise InputError("Only SAC trains this policy. Give init_from the one that it improves.")


class ResidualOverlay(Overlay):
    numpy_predictor = "policies.overlay_predictor.CorrectionPredictor"


class SteeringOverlay(Overlay):
    numpy_predictor = "policies.overlay_predictor.SteeringPredictor"


def with_overlay(
    base: Policy,
    spec: RobotSpec,
    kind: OverlayKind,
    limit: float,
    network: NetworkSettings,
    image_side: int,
) -> Overlay:
    """It acts as `base` does until it has learned something."""
    _require_suited(base, spec, kind, network)
    settings = FrozenBase.describe(base.snapshot(0)) | {
        "kind": kind,
        "size": base.noise_size if kind == "steering" else spec.action.shape[0],
        "limit": limit,
        "base_chunk": base.chunk,
        "network": as_stored(network),
        "image_side": image_side,
    }
    policy = build_policy(Recipe(OVERLAYS[kind], settings), spec, new=False)
    assert isinstance(policy, Overlay)
    policy.base.load_state_dict(base.state_dict())
    return policy


def _require_suited(
    base: Policy, spec: RobotSpec, kind: OverlayKind, head: NetworkSettings
) -> None:
    if head.memory or head.history > 1:
        raise InputError(
            "learner.overlay_network reads one observation: it has no memory or history."
        )
    if kind == "steering" and not base.noise_size:
        raise InputError(
            "learner.overlay=steering needs a diffusion or flow policy, and that of init_from "
            "starts from no noise. Set learner.overlay=residual."
        )
    bounded = spec.action.max_step or np.isfinite(spec.action.bounds()).all()
    if kind == "residual" and (spec.action.choices or not bounded):
        raise InputError(
            f"A residual needs continuous actions with bounds. Those of {spec.name} "
            f"{'are choices' if spec.action.choices else 'have none'}: use PPO."
        )
