"""BC's settings, readable without torch. `conf/learner/bc.yaml` explains each."""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Ge

from learner.ppo_settings import Count, Positive


@dataclass(frozen=True)
class BCSettings:
    loss: Literal["mse", "likelihood"]
    batch_size: Count
    lr: Positive
    schedule: Literal["constant", "linear", "cosine"]
    weight_decay: Annotated[float, Ge(0)]
    max_grad_norm: Positive | None
    noise: Positive | None
    update_normalisers: bool
    validation_every: Count
    validation_steps: Count
