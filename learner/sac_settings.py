"""SAC's settings, readable without torch. `conf/learner/sac.yaml` explains each."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Ge, Gt, Le

from learner.ppo_settings import Count, Positive, Share


@dataclass(frozen=True)
class SACSettings:
    batch_size: Count
    lr: Positive
    schedule: Literal["constant", "linear"]
    weight_decay: Annotated[float, Ge(0)]
    gamma: Share
    critics: Annotated[int, Ge(2)]
    critic_hidden: tuple[Count, ...]
    critic_observations: tuple[str, ...] | None
    target_rate: Annotated[float, Gt(0), Le(1)]
    policy_every: Count
    initial_temperature: Positive
    target_entropy: float
    entropy_backup: bool
    critic_warmup_updates: Annotated[int, Ge(0)]
    kernel: bool
