"""Constructors that run inside workers, so that the driver never imports what they need."""

from typing import Any

from learner.plan import LearnerPlan, LearnerState


def build_learner(plan: LearnerPlan, state: LearnerState | None) -> Any:
    from learner.service import Learner

    return Learner(plan, state)
