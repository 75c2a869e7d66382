"""The terms of a curriculum: functions that give a robot's setting its next value."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from robots.errors import InputError
from robots.metrics import logged_name
from robots.settings.arguments import find_term
from robots.settings.types import Count, Positive, Whole


@dataclass(frozen=True)
class TrainingState:
    """A term's first argument."""

    step: int  # of the run
    value: float  # that the setting has now
    start: float  # that it began with
    metrics: defaultdict[str, float] = field(default_factory=lambda: defaultdict(lambda: math.nan))

    def metric(self, name: str) -> float:
        """The mean over the training at `value` since the term's last call, or NaN if none."""
        return self.metrics[logged_name("train", name)]


def ramp(now: TrainingState, end: float, steps: Count, after: Whole = 0) -> float:
    """In a straight line to `end`, over `steps` steps that begin at the step `after`."""
    share = min(max((now.step - after) / steps, 0), 1)
    return (1 - share) * now.start + share * end


def threshold(
    now: TrainingState,
    end: float,
    by: Positive,
    metric: str,
    above: float | None = None,
    below: float | None = None,
) -> float:
    """Towards `end`, `by` so much each time that the metric is `above` or `below` its mark."""
    if (above is None) == (below is None):
        raise InputError("give one of above and below.")
    mean = now.metric(metric)
    if not ((above is not None and mean > above) or (below is not None and mean < below)):
        return now.value
    moved = min(max(end, now.value - by), now.value + by)
    return end if math.isclose(moved, end, abs_tol=1e-9 * by) else moved


TERMS: dict[str, Callable[..., float]] = {"ramp": ramp, "threshold": threshold}


@dataclass(frozen=True)
class CurriculumEntry:
    setting: str  # as `Robot.adjust` knows it
    term: str
    start: float
    every: Whole = 0  # steps between calls of the term; 0 is every round
    arguments: Mapping[str, Any] = field(default_factory=dict)  # the term's

    def next_value(self, now: TrainingState) -> float:
        """A term that gives NaN, as sums with a missing metric do, leaves the value as it is."""
        value = float(find_term(self.term, TERMS)(now, **self.arguments))
        if math.isinf(value):
            raise ValueError(f"it gave {value}, and a finite number is wanted")
        return now.value if math.isnan(value) else value
