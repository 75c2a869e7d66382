"""What robots report in `Step.metrics`, summed over steps, and the names that it is logged by."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from robots.errors import TaskError
from robots.spec import Arrays

REWARD_PREFIX = "reward/"  # of the metrics that are terms of the reward
EPISODE_METRICS = ("return_mean", "success_rate", "length_mean")  # no robot has to report these


class MetricSum(NamedTuple):
    total: float
    steps: int  # that had a value


type MetricSums = Mapping[str, MetricSum]


def sum_metrics(reported: Sequence[Arrays], counted: np.ndarray) -> MetricSums:
    """Over the steps marked in `counted` (`[T, B]`). `reported` has each step's metrics."""
    names, totals, steps = _sum_by_row(reported, counted)
    return _named(names, totals.sum(axis=1), steps.sum(axis=1))


def sum_episode_metrics(reported: Sequence[Arrays], lengths: Sequence[int]) -> list[MetricSums]:
    """For each row, over its first `lengths[row]` steps."""
    names, totals, steps = _sum_by_row(reported, np.arange(len(reported))[:, None] < lengths)
    return [_named(names, *row) for row in zip(totals.T, steps.T, strict=True)]


def add_metrics(parts: Iterable[MetricSums]) -> MetricSums:
    whole: dict[str, MetricSum] = {}
    for part in parts:
        for name, (total, steps) in part.items():
            before = whole.get(name, MetricSum(0.0, 0))
            whole[name] = MetricSum(before.total + total, before.steps + steps)
    return whole


def mean_metrics(parts: Iterable[MetricSums]) -> dict[str, float]:
    """The mean over all the steps of all parts. A metric that had no value is left out."""
    return {name: total / steps for name, (total, steps) in add_metrics(parts).items() if steps}


def logged_name(section: str, name: str) -> str:
    """`velocity_error` as `eval/metrics/velocity_error`, and `return_mean` as `eval/return_mean`.

    A name that is already in that form stays as it is.
    """
    name = name.removeprefix(f"{section}/")
    whole = name in EPISODE_METRICS or name.startswith("metrics/")
    return f"{section}/{name}" if whole else f"{section}/metrics/{name}"


def is_reported(logged: str) -> bool:
    """Whether a `logged_name` is of a robot's own metric."""
    return logged.split("/")[1] == "metrics"


def _sum_by_row(
    reported: Sequence[Arrays], counted: np.ndarray
) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The names, and their totals and counts as `[name, B]`."""
    names = list({name: None for metrics in reported for name in metrics})
    values, absent = np.empty((len(names), *counted.shape)), np.full(counted.shape[1], np.nan)
    for index, name in enumerate(names):
        try:
            values[index] = np.reshape([step.get(name, absent) for step in reported], counted.shape)
        except (TypeError, ValueError):
            raise TaskError(f"the metric {name} must be one number for each robot") from None
    known = counted & ~np.isnan(values)
    return names, np.where(known, values, 0).sum(axis=1), known.sum(axis=1)


def _named(names: Sequence[str], totals: np.ndarray, steps: np.ndarray) -> MetricSums:
    return dict(zip(names, map(MetricSum, totals.tolist(), steps.tolist()), strict=True))
