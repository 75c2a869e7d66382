"""The settings of the built-in policies, readable without torch."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from fnmatch import filter as matching
from typing import Any, Literal

import numpy as np

from policies.snapshot import Snapshot
from robots.demonstrated_task import SketchLayout
from robots.errors import InputError, suggest
from robots.recipe import Recipe
from robots.settings.types import Share
from robots.spec import Feature, RobotSpec

NETWORK_POLICY = "policies.network.NetworkPolicy"
SQUASHED_POLICY = "policies.squashed.SquashedPolicy"
RESIDUAL_POLICY = "policies.residual.ResidualPolicy"
BASE_ACTION = "base_action"  # in `Rollout.extras`: the frozen policy's action, around [-1, 1]
LOG_STD_RANGE = (-5.0, 2.0)  # of the squashed policy
NORM_EPSILON = 1e-5  # nn.LayerNorm's
LARGEST_SIDE = 128  # pixels; larger images are averaged down first
KEYPOINT_SHARPNESS = 3.0  # of the first ones
CONTRAST_FLOOR = 13.0  # levels of 255: less contrast than this is not amplified
INPUT_CLIP = 10.0  # standard deviations
CONSTANT_VARIANCE = 1e-10  # below this a column is centred but not scaled


@dataclass(frozen=True)
class NetworkSettings:
    hidden: tuple[int, ...] = (64, 64)
    activation: Literal["tanh", "relu", "elu", "silu"] = "tanh"
    layer_norm: bool = False
    body: Mapping[str, Any] | None = None  # a user's module: its `_target_` and settings
    memory: int = 0  # units of the GRU
    observations: tuple[str, ...] | None = None  # None: all that are not privileged
    channels: tuple[int, ...] = (16, 32)  # of the convolutions; the last entry repeats
    image_features: int = 64
    keypoints: int = 0  # above 0, a spatial softmax with this many takes the convolutions' place
    backbone: str | None = None  # a pretrained model of timm's, in place of the convolutions
    backbone_file: str | None = None  # its weights, if not the Hub's
    freeze_backbone: bool = True
    history: int = 1
    chunk: int = 1
    initial_log_std: float = -0.5
    normalise: bool = True
    focus: tuple[str, ...] = ()  # names or patterns of the elements that are errors to bring to 0
    unfocused_gain: float = 0.15  # multiplies the others
    context_hidden: tuple[int, ...] = (128,)  # of the encoder of demonstrations
    context_features: int = 16
    least_std: Share = 0.0  # of a normalised element

    def __post_init__(self) -> None:
        sizes = {
            "hidden": self.hidden,
            "channels": self.channels or (0,),
            "image_features": (self.image_features,),
            "context_hidden": self.context_hidden,
            "context_features": (self.context_features,),
            "history": (self.history,),
            "chunk": (self.chunk,),
        }
        for name, values in sizes.items():
            if min(values, default=1) < 1:
                raise InputError(f"policy.{name}={getattr(self, name)}: sizes must be 1 or more.")
        if not 0 <= 2 * self.keypoints < self.image_features:
            raise InputError(
                f"policy.keypoints={self.keypoints}: each takes two of policy.image_features="
                f"{self.image_features}, and some must be left."
            )
        if self.memory < 0:
            raise InputError(f"policy.memory={self.memory}: it must be 0, for none, or more.")
        if self.memory:
            self.require_single_steps()
        if self.body is not None and "_target_" not in self.body:
            raise InputError("policy.body needs a _target_: the import path of a torch module.")

    def require_single_steps(self) -> None:
        if self.history > 1 or self.chunk > 1:
            raise InputError(
                "A recurrent policy reads one observation and gives one action at each step, but "
                f"policy.history={self.history} and policy.chunk={self.chunk}. Set both to 1."
            )

    def inputs(self, spec: RobotSpec) -> tuple[str, ...]:
        """The features that a policy with these settings reads, in a fixed order."""
        visible = [key for key, feature in spec.observations.items() if not feature.privileged]
        chosen = visible if self.observations is None else self.observations
        for key in chosen:
            if key not in visible:
                raise InputError(
                    f"policy.observations: {spec.name} shows no {key}. {suggest(key, visible)}"
                )
        if not chosen:
            raise InputError(f"The policy would see nothing of {spec.name}.")
        names = element_names(spec.observations[key] for key in chosen)
        for pattern in self.focus:
            if not matching(names, pattern):
                raise InputError(
                    f"policy.focus: the policy reads no element called {pattern}. "
                    f"{suggest(pattern, filter(None, names))}"
                )
        return tuple(sorted(chosen))


@dataclass(frozen=True, kw_only=True)
class FrozenBase:
    """Among a policy's settings: the frozen one under it, as its own snapshot described it."""

    base: Mapping[str, Any]
    base_spec: Mapping[str, Any]
    base_inputs: tuple[str, ...]
    base_sha256: str
    base_numpy_predictor: str | None = None

    @staticmethod
    def describe(base: Snapshot) -> dict[str, Any]:
        return {
            "base": base.policy.to_json(),
            "base_spec": base.spec.to_json(),
            "base_inputs": list(base.inputs),
            "base_sha256": base.sha256(),
            "base_numpy_predictor": base.numpy_predictor,
        }

    def base_snapshot(self, weights: Mapping[str, np.ndarray]) -> Snapshot:
        """The frozen policy, out of the whole one's weights."""
        own = {k.removeprefix("base."): v for k, v in weights.items() if k.startswith("base.")}
        spec, recipe = RobotSpec.from_json(self.base_spec), Recipe.from_json(self.base)
        inputs, everything = tuple(self.base_inputs), ("",)
        return Snapshot(0, own, spec, recipe, inputs, self.base_numpy_predictor, frozen=everything)


@dataclass(frozen=True, kw_only=True)
class ResidualSettings(FrozenBase):
    hidden: tuple[int, ...]
    limit: float  # of the correction, where the actions' range is [-1, 1]

    def network(self, spec: RobotSpec) -> tuple[Recipe, RobotSpec]:
        """The small network: it reads the visible vectors and the frozen policy's action."""
        seen = {k: f for k, f in spec.observations.items() if not (f.privileged or f.is_image)}
        seen[BASE_ACTION] = Feature(spec.action.shape)
        settings = {"hidden": self.hidden}
        return Recipe(NETWORK_POLICY, settings), replace(spec, observations=seen)


def pooling(height: int, width: int) -> tuple[int, int]:
    """The pixels along each side that are averaged before the convolutions."""
    shrink = -(-max(height, width) // LARGEST_SIDE)
    high, wide = (shrink if side >= 4 * shrink else 1 for side in (height, width))  # a scan is thin
    return high, wide


def keypoint_patch(height: int, width: int) -> tuple[int, int]:
    side = 4 * -(-max(height, width) // LARGEST_SIDE)
    return min(side, height), min(side, width)


def is_plain(feature: Feature) -> bool:
    """Whether it only needs normalising, and no encoder of its own."""
    return not (feature.is_image or SketchLayout.of(feature))


def element_names(features: Iterable[Feature]) -> list[str]:
    vectors = [feature for feature in features if is_plain(feature)]
    return [name for vector in vectors for name in vector.names or [""] * vector.shape[0]]
