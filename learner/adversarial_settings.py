"""Adversarial imitation's settings, readable without torch. `conf/discriminator/` explains each."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from annotated_types import Ge

from learner.ppo_settings import Count, Positive, PPOSettings
from learner.sac_settings import SACSettings
from robots.errors import InputError


@dataclass(frozen=True)
class DiscriminatorSettings:
    reward: Literal["gail", "airl", "fairl"]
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


@dataclass(frozen=True)
class AdversarialPPOSettings(PPOSettings):
    discriminator: DiscriminatorSettings = field(kw_only=True)


@dataclass(frozen=True)
class AdversarialSACSettings(SACSettings):
    discriminator: DiscriminatorSettings
    absorbing: bool
