"""PPO's settings, readable without torch. `conf/learner/ppo.yaml` explains each."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Ge, Gt, Le

from robots.errors import InputError

type Share = Annotated[float, Ge(0), Le(1)]
type Positive = Annotated[float, Gt(0)]
type Count = Annotated[int, Gt(0)]


@dataclass(frozen=True)
class PPOSettings:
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
    bc_decay_share: Annotated[float, Gt(0), Le(1)]
    bc_steps: Count
    residual_hidden: tuple[Count, ...]
    residual_limit: Positive
    kernel: bool
    rehearsal_weight: Positive = 1.0

    def __post_init__(self) -> None:
        if self.starting_noise[0] > self.starting_noise[1]:
            raise InputError(
                f"learner.starting_noise={list(self.starting_noise)}: [least, most] is wanted."
            )
