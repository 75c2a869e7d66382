"""The `continual` section of a run's config."""

from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Gt, Lt


@dataclass(frozen=True)
class Rehearsed:
    path: str
    fingerprint: str
    run: str = ""  # the name of the run that it came from


@dataclass(frozen=True)
class Ancestor:
    """An earlier stage of the policy, as the table of forgetting needs it."""

    run: str
    trained: tuple[str, ...]
    scores: dict[str, dict[str, float | None]]  # return_mean and success_rate, by task


@dataclass(frozen=True)
class ContinualSettings:
    enabled: bool = False
    share: Annotated[float, Gt(0), Lt(1)] = 0.5
    max_datasets: Annotated[int, Gt(0)] = 8
    episodes: Annotated[int, Ge(0)] = 32
    datasets: tuple[Rehearsed, ...] | None = None  # None until the ledger has been asked
    lineage: tuple[Ancestor, ...] = ()  # oldest first
