"""Lessons drawn from a run's own metrics. Each rule says nothing unless they are clear."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from greenroom.tracking.saved_run import Series

UNEVENTFUL = "Nothing stood out in its figures."
LONG_WAIT = 0.6  # share of the time
VALIDATION_RISE = 0.1  # above the lowest validation loss
EXPLOSION = 100  # times the first losses
_NOT_FINITE = re.compile(r"\b(nan|not finite|non-?finite)\b", re.IGNORECASE)
_OF_THE_LEARNER = re.compile(r"loss|gradient|weights", re.IGNORECASE)


@dataclass(frozen=True)
class Evidence:
    metrics: Mapping[str, Series]
    status: str
    steps: int
    unit: str
    error: str | None = None

    def at(self, step: float) -> str:
        return f"{self.unit.removesuffix('s')} {step:,.0f}"

    def finite(self, name: str) -> Series:
        return self.metrics[name].finite() if name in self.metrics else Series(*np.empty((2, 0)))


def draw_lesson(run: Evidence) -> str:
    rules = (_diverged, _overfitted, _collapsed, _no_episode, _never_succeeded, _waited)
    lessons = [lesson for rule in (*rules, _ending) if (lesson := rule(run))]
    return " ".join(lessons) or UNEVENTFUL


def _diverged(run: Evidence) -> str | None:
    breaks = [
        (series.steps[~np.isfinite(series.values)][0], name)
        for name, series in run.metrics.items()
        if name.startswith("learner/")
        and name.endswith("loss")
        and not np.isfinite(series.values).all()
    ]
    if breaks:
        step, name = min(breaks)
        return f"Diverged at {run.at(step)}: {name} was not finite."
    if run.error and _NOT_FINITE.search(run.error) and _OF_THE_LEARNER.search(run.error):
        return f"Diverged at {run.at(run.steps)}."
    loss = run.finite("learner/loss")
    # Only on fixed data: a reinforcement learner's loss may rightly grow with its returns.
    if run.unit == "updates" and len(loss.values) > 1:
        exploded = loss.values > EXPLOSION * abs(loss.values[0])
        if exploded[-1] and loss.values[0] > 0:
            step = loss.steps[np.flatnonzero(~exploded)[-1] + 1]
            return f"Diverged at {run.at(step)}: the loss grew over {EXPLOSION} times."
    return None


def _overfitted(run: Evidence) -> str | None:
    loss = run.finite("learner/validation_loss")
    if len(loss.values) < 3:
        return None
    best = int(loss.values.argmin())
    lowest = loss.values[best]
    if loss.values[-2:].min() <= lowest + VALIDATION_RISE * abs(lowest):  # one bad score is noise
        return None
    return (
        f"Validation loss rose after {run.at(loss.steps[best])}, from {lowest:.3g} to "
        f"{loss.values[-1]:.3g}: stop sooner or add data."
    )


def _collapsed(run: Evidence) -> str | None:
    """More than half of what had been gained was lost again, and the gain was no noise."""
    returns = run.finite("eval/return_mean")
    if len(returns.values) < 3:
        return None
    best = int(returns.values.argmax())
    peak, last = returns.values[best], returns.values[-1]
    gain = peak - returns.values[: best + 1].min()
    if gain <= 0.2 * abs(peak) or peak - last <= gain / 2:
        return None
    return (
        f"Return peaked at {peak:,.4g} at {run.at(returns.steps[best])} and fell to {last:,.4g}: "
        "the best checkpoint is better than the last."
    )


def _no_episode(run: Evidence) -> str | None:
    if run.unit == "steps" and run.metrics and run.steps and "train/return_mean" not in run.metrics:
        return f"No episode ended in {run.steps:,} steps: shorten the time limit or train longer."
    return None


def _never_succeeded(run: Evidence) -> str | None:
    rates = [run.finite(f"{source}/success_rate").values for source in ("train", "eval")]
    if (
        run.status in ("success", "failed")
        and len(both := np.concatenate(rates))
        and not both.any()
    ):
        return "No episode succeeded."
    return None


def _waited(run: Evidence) -> str | None:
    actors, learner = (
        float(np.mean(shares)) if len(shares := run.finite(f"wait/{side}_share").values) else 0.0
        for side in ("actors", "learner")
    )
    if actors >= max(LONG_WAIT, learner):
        return f"Actors waited {actors:.0%} of the time: the learner limits the speed."
    if learner >= LONG_WAIT:
        return f"The learner waited {learner:.0%} of the time: collecting limits the speed."
    return None


def _ending(run: Evidence) -> str | None:
    where = run.at(run.steps)
    match run.status:
        case "killed":
            return f"Killed at {where}, with no chance to record why."
        case "stopped":
            return f"Stopped at {where}."
        case "error":
            cause = (run.error or "").strip().splitlines() or ["an error"]
            # A traceback ends with its cause; our own messages begin with it.
            line = cause[-1 if cause[0].startswith("Traceback") else 0]
            return f"Ended at {where} with: {line[:200].rstrip('.')}."
        case "failed":
            returns = run.finite("eval/return_mean").values
            if len(returns) >= 3 and (np.diff(returns[-3:]) > 0).all():
                return f"Short of its target at {where}, but still improving: train longer."
            return f"Short of its target at {where}."
    return None
