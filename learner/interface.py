"""The learner as its callers see it, so that they are type-checked without importing torch."""

from collections.abc import Mapping
from typing import Protocol

from learner.plan import LearnerPlan, LearnerState, Readiness, UpdateResult
from replay.queue import Handle
from replay.service import Served


class LearnerInterface(Protocol):
    def join(self, address: str, heard: Mapping[str, bytes]) -> tuple[bool, dict[str, bytes]]: ...

    def ready(self) -> Readiness: ...

    def update(self, data: Handle[Served], updates: int, progress: float) -> UpdateResult: ...

    def update_offline(self, data: Handle[Served], updates: range, budget: int) -> UpdateResult: ...

    def state(self, with_frozen: bool) -> LearnerState: ...


def build_learner(plan: LearnerPlan, state: LearnerState | None) -> LearnerInterface:
    """Runs in the learner's process, which is the only one to import torch for it."""
    from learner.service import Learner

    return Learner(plan, state)
