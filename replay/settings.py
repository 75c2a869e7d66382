"""What a table is: a sampler, a remover, a capacity and a rate limit."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Ge, Gt, Le

from robots.errors import InputError


@dataclass(frozen=True)
class TableSettings:
    sampler: Literal["queue", "uniform", "prioritised"]
    capacity_bytes: Annotated[int, Gt(0)]
    remover: Literal["oldest", "none"] = "oldest"  # none: a full table is an error
    # Or only the steps that a person chose; or all, with an expert's action for the one taken.
    keeps: Literal["all", "interventions", "labels"] = "all"
    # Steps sampled for each one inserted. It sets the number of updates, and never blocks a robot.
    samples_per_insert: Annotated[float, Gt(0)] | None = None
    min_steps: Annotated[int, Ge(0)] = 0  # inserted before any is sampled
    per_task: bool = True  # each training task has its own share of the capacity and the samples
    # Alpha and beta of Schaul et al., "Prioritized experience replay".
    priority_exponent: Annotated[float, Ge(0)] = 0.6
    weight_exponent: Annotated[float, Ge(0), Le(1)] = 0.4

    def __post_init__(self) -> None:
        if self.keeps != "all" and self.sampler != "uniform":
            raise InputError(
                f"A table with keeps={self.keeps} needs sampler=uniform, not {self.sampler}."
            )


@dataclass(frozen=True)
class ReplaySettings:
    tables: Mapping[str, TableSettings]  # each receives every rollout
    updates_per_round: Annotated[int, Gt(0)]  # with a rate limit, the most
    round_bytes: Annotated[int, Gt(0)] = 1 << 28  # of a round's batches; it cuts the updates short
