"""LeRobot's own ACT or diffusion model as a `Policy`, with its normalisers inside."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import draccus
import numpy as np
import torch
from lerobot.policies import get_policy_class
from torch import Tensor, nn

from policies.lerobot.settings import ACTION, RUN_FIELDS, STATISTICS, LeRobotSettings, feature_type
from policies.policy import LossKind, Moments, Policy, Tensors
from policies.predictor import NOISE
from robots.errors import InputError, suggest
from robots.spec import Feature, RobotSpec

_WHITE = 255.0
_EPSILON = 1e-8  # LeRobot's


class LeRobotPolicy(Policy):
    export_format = "lerobot"

    def __init__(self, spec: RobotSpec, **settings: Any) -> None:
        super().__init__(spec)
        self.settings = LeRobotSettings(**settings)
        self.inputs = self.settings.inputs(spec)
        self.features = {key: spec.observations[key] for key in self.inputs} | {ACTION: spec.action}
        self.model = self._build(backbone_weights=None)  # only `fit` may download
        config = self.model.config
        self.history, self.chunk = config.n_obs_steps, config.n_action_steps
        self.horizon = sum(step >= 0 for step in config.action_delta_indices)
        if self.chunk > self.horizon:
            raise InputError(
                f"policy.options.n_action_steps={self.chunk} is more than the {self.horizon} "
                "actions that the policy plans ahead (horizon - n_obs_steps + 1)."
            )
        if self.settings.type == "diffusion":
            self.noise_size = spec.action.shape[0]
        modes = {kind: mode.value for kind, mode in config.normalization_mapping.items()}
        self.scalers: Any = nn.ModuleList(
            Scaler(modes.get(feature_type(key), "IDENTITY"), feature.shape[-1])
            for key, feature in self.features.items()
        )

    def forward(self, observation: Tensors) -> Tensor:
        batch = self._normalised(observation)
        if self.settings.type == "act":
            return self.scalers[-1].undo(self.model.predict_action_chunk(batch)[:, : self.chunk])
        # Denoising starts from zeros, and whatever noise a scheduler adds is the same each time.
        like = batch[self.inputs[0]]
        start = like.new_zeros(len(like), self.model.config.horizon, self.noise_size)
        if NOISE in observation:
            start = start + observation[NOISE][:, None]
        with torch.random.fork_rng(devices=[like.device] if like.is_cuda else []):
            torch.manual_seed(0)
            return self.scalers[-1].undo(self.model.predict_action_chunk(batch, noise=start))

    def fit(self, statistics: Mapping[str, Moments]) -> None:
        for (key, feature), scaler in zip(self.features.items(), self.scalers, strict=True):
            scaler.fit(statistics[key], _WHITE if feature.is_image else 1.0)
        if weights := self.settings.options.get("pretrained_backbone_weights"):
            self.model = self._build(weights)

    def imitation_loss(
        self, observation: Tensors, actions: Tensor, padding: Tensor, kind: LossKind
    ) -> Tensor:
        """The model's own loss, whatever `kind` says."""
        # Diffusion's plan begins at its oldest observation. Those actions are never played, and
        # a sample lacks them, so the present one stands in.
        steps = [max(step, 0) for step in self.model.config.action_delta_indices]
        shown = {ACTION: self.scalers[-1](actions[:, steps]), "action_is_pad": padding[:, steps]}
        return self.model(self._normalised(observation) | shown)[0]

    def _normalised(self, observation: Tensors) -> Tensors:
        batch = {}
        for key, scaler in zip(self.inputs, self.scalers, strict=False):
            values = observation[key]
            if self.settings.type == "diffusion" and self.history == 1:
                values = values[:, None]
            is_image = self.features[key].is_image
            batch[key] = scaler(values / _WHITE).movedim(-1, -3) if is_image else scaler(values)
        return batch

    def _build(self, backbone_weights: str | None) -> Any:
        model_class, options = get_policy_class(self.settings.type), self.settings.options
        known = {item.name for item in fields(model_class.config_class)} - RUN_FIELDS
        for key in sorted(options.keys() - known):
            raise InputError(
                f"policy.options: {self.settings.type} has no {key}. {suggest(key, known)}"
            )
        features = {key: _described(key, feature) for key, feature in self.features.items()}
        values = {
            **options,
            "output_features": {ACTION: features.pop(ACTION)},
            "input_features": features,
            "pretrained_backbone_weights": backbone_weights,
            "device": "cpu",
        }
        try:
            return model_class(draccus.decode(model_class.config_class, values))
        except ImportError as error:
            raise InputError(f"{error} Install greenroom[diffusion].") from error
        except (draccus.utils.DraccusException, ValueError, AssertionError) as error:
            cause = f" ({error.__cause__})" if error.__cause__ else ""
            raise InputError(f"LeRobot refuses policy.options: {error}{cause}") from error


def _described(key: str, feature: Feature) -> dict[str, Any]:
    *sides, last = feature.shape  # LeRobot has an image's channels first
    return {"type": feature_type(key), "shape": [last, *sides]}


class Scaler(nn.Module):
    pair: Tensor  # [2, n] the statistics that the mode reads, if it reads any

    def __init__(self, mode: str, size: int) -> None:
        super().__init__()
        self.mode = mode
        if mode in STATISTICS:
            self.register_buffer("pair", torch.stack([torch.zeros(size), torch.ones(size)]))

    def forward(self, values: Tensor) -> Tensor:
        if self.mode not in STATISTICS:
            return values
        if self.mode == "MEAN_STD":
            return (values - self.pair[0]) / (self.pair[1] + _EPSILON)
        return 2 * (values - self.pair[0]) / self._span - 1

    def undo(self, values: Tensor) -> Tensor:
        if self.mode not in STATISTICS:
            return values
        if self.mode == "MEAN_STD":
            return values * self.pair[1] + self.pair[0]
        return (values + 1) / 2 * self._span + self.pair[0]

    def fit(self, moments: Moments, unit: float) -> None:
        # LeRobot would divide by 1e-8 where the data never varied.
        room = np.where(moments.std == 0, unit, 0)
        if self.mode == "MEAN_STD":
            pair = [moments.mean, moments.std + room]
        elif self.mode == "MIN_MAX":
            pair = [moments.min - room, moments.max + room]
        elif self.mode in STATISTICS:
            raise InputError(
                f"policy.options.normalization_mapping has {self.mode}. A new policy can take "
                "MEAN_STD, MIN_MAX or IDENTITY."
            )
        else:
            return
        self.pair.copy_(torch.tensor(np.array(pair) / unit))

    @property
    def _span(self) -> Tensor:
        span = self.pair[1] - self.pair[0]
        return torch.where(span == 0, _EPSILON, span)
