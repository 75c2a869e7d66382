"""The algorithms' settings, which the driver checks without importing torch.

The files under `conf/learner` and `conf/discriminator` hold the defaults and explain each.
"""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from annotated_types import Ge, Gt, Le, Lt

from policies.network_settings import NetworkSettings
from policies.overlay_settings import OverlayKind
from robots.errors import InputError
from robots.settings.types import Count, NonNegative, Positive, Share, one_of

type Rate = Annotated[float, Gt(0), Le(1)]
type Auto = Literal["auto"]


@dataclass(frozen=True, kw_only=True)
class SharedSettings:
    extra_losses: tuple[dict[str, Any], ...] = ()
    sequence_length: Count = 32
    burn_in: Annotated[int, Ge(0)] = 32

    def __post_init__(self) -> None:
        for term in self.extra_losses:
            _require_target("extra_losses", term)


@dataclass(frozen=True, kw_only=True)
class ActorCriticSettings(SharedSettings):
    critic: dict[str, Any] | None = None
    precision: Literal["float32", "bfloat16"] = "float32"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.critic is not None:
            _require_target("critic", self.critic)


@dataclass(frozen=True)
class PPOSettings(ActorCriticSettings):
    epochs: Count
    minibatch_size: Count
    lr: Positive
    schedule: Literal["constant", "linear", "adaptive"]
    target_kl: Positive
    max_kl: Positive | None
    gamma: Share
    gae_lambda: Share
    clip: Positive
    entropy_weight: Annotated[float, Ge(0)]
    max_grad_norm: Positive | None
    decoupled: bool
    max_importance: Annotated[float, Ge(1)]
    normalise_rewards: bool
    critic_hidden: tuple[Count, ...] | None
    critic_observations: tuple[str, ...] | None
    critic_warmup_rounds: Annotated[int, Ge(0)]
    starting_noise: tuple[Positive, Positive]
    bc_weight: Annotated[float, Ge(0)]
    bc_final_weight: Annotated[float, Ge(0)]
    bc_decay_share: Rate
    bc_steps: Count
    residual_hidden: tuple[Count, ...]
    residual_limit: Positive
    kernel: bool
    rehearsal_weight: Positive = 1.0
    symmetry: Annotated[float, Ge(0)] = 0.0
    bounds_weight: Annotated[float, Ge(0)] = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.starting_noise[0] > self.starting_noise[1]:
            raise InputError(
                f"learner.starting_noise={list(self.starting_noise)}: [least, most] is wanted."
            )


@dataclass(frozen=True)
class BCSettings(SharedSettings):
    loss: Literal["mse", "l1", "likelihood"]
    batch_size: Annotated[Count | Auto, one_of("a whole number greater than 0, or auto")]
    lr: Annotated[Positive | Auto, one_of("a number greater than 0, or auto")]
    schedule: Literal["constant", "linear", "cosine", "auto"]
    weight_decay: Annotated[NonNegative | Auto, one_of("a number of 0 or more, or auto")]
    max_grad_norm: Annotated[
        Positive | Auto | None, one_of("a number greater than 0, auto or null")
    ]
    noise: Positive | None
    update_normalisers: bool
    validation_every: Count
    validation_steps: Count
    optimiser: Literal["auto", "adam"] = "auto"
    muon: Positive | None = None
    precision: Literal["float32", "bfloat16"] = "float32"
    frozen: tuple[str, ...] = ()
    feature_cache_bytes: Annotated[int, Ge(0)] = 1 << 30


@dataclass(frozen=True)
class SACSettings(ActorCriticSettings):
    batch_size: Count
    lr: Positive
    schedule: Literal["constant", "linear"]
    weight_decay: Annotated[float, Ge(0)]
    gamma: Share
    critics: Annotated[int, Ge(2)]
    critic_hidden: tuple[Count, ...]
    critic_observations: tuple[str, ...] | None
    policy_every: Count
    initial_temperature: Positive
    target_entropy: float
    entropy_backup: bool
    critic_warmup_updates: Annotated[int, Ge(0)]
    kernel: bool
    tau: Rate = 0.01
    target_rate: Rate | None = None
    n_step: Annotated[int, Ge(1), Le(1000)] = 1
    critic_norm: Literal["layer", "batch"] = "layer"
    pessimism: Annotated[float, Ge(0), Le(1)] = 1.0
    policy_pessimism: Annotated[float, Ge(0), Le(1)] = 0.0
    reward_scale: Positive = 1.0
    shared_encoder: bool = False
    feature_cache_bytes: Annotated[int, Ge(0)] = 1 << 30
    iql: bool = False
    expectile: Annotated[float, Gt(0), Lt(1)] = 0.7
    advantage_gain: Annotated[float, Ge(0)] = 1.0
    bc_weight: Annotated[float, Ge(0)] = 0.0
    bc_final_weight: Annotated[float, Ge(0)] = 0.0
    bc_decay_share: Rate = 1.0
    bc_steps: Count = 128
    muon: Positive | None = None
    policy_weight_decay: Annotated[float, Ge(0), Le(1)] = 0.0
    bc_loss: Literal["mse", "l1"] = "l1"
    overlay: OverlayKind = "residual"
    residual_limit: Positive = 0.5
    noise_limit: Positive = 1.5
    overlay_network: NetworkSettings = field(default_factory=NetworkSettings)
    overlay_image_side: Annotated[int, Ge(8), Le(1024)] = 64


@dataclass(frozen=True)
class DiscriminatorSettings:
    reward: Literal["gail", "airl", "fairl", "fairl_original"]
    state_only: bool
    observations: tuple[str, ...] | None
    hidden: tuple[Count, ...]
    lr: Positive
    updates: Count
    batch_size: Count
    gradient_penalty: Annotated[float, Ge(0)]
    logit_range: tuple[float, float]

    def __post_init__(self) -> None:
        if not self.logit_range[0] < self.logit_range[1]:
            raise InputError(
                f"learner.discriminator.logit_range={list(self.logit_range)}: [least, most] is "
                "wanted."
            )


@dataclass(frozen=True, kw_only=True)
class AdversarialPPOSettings(PPOSettings):
    discriminator: DiscriminatorSettings


@dataclass(frozen=True, kw_only=True)
class AdversarialSACSettings(SACSettings):
    discriminator: DiscriminatorSettings
    absorbing: bool


def _require_target(key: str, section: dict[str, Any]) -> None:
    if "_target_" not in section:
        raise InputError(f"learner.{key} has {section}, which names no _target_.")
