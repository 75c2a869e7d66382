"""A run's curriculum: the values of the robot's settings that go with each snapshot."""

import traceback
from collections.abc import Collection, Mapping
from typing import Any

from actors.simulation import ShardReport
from greenroom.coordinator.evaluation import crossed
from robots.curriculum import CurriculumEntry, TrainingState
from robots.errors import RunError
from robots.metrics import MetricSum, MetricSums, add_metrics, mean_metrics


class Curriculum:
    """A rollout is made at the values of its snapshot, so they lag behind just as the policy does.

    That makes them a function of the rounds learned from, and of no timing.
    """

    def __init__(self, entries: Mapping[str, CurriculumEntry]) -> None:
        self._entries = entries
        self.restore({})

    def restore(self, saved: Mapping[str, Any]) -> None:
        self._step: int = saved.get("step", 0)
        self._values: dict[int, dict[str, float]] = {  # by version, then by entry
            int(version): dict(values) for version, values in saved.get("values", {}).items()
        }
        self._sums: dict[str, MetricSums] = {  # by entry: what its term is yet to be told
            entry: {name: MetricSum(float(total), count) for name, (total, count) in sums.items()}
            for entry, sums in saved.get("sums", {}).items()
        }

    def state(self) -> dict[str, Any]:
        """As JSON, in which a total is text because it may not be finite."""
        sums = {
            entry: {name: [repr(total), count] for name, (total, count) in sums.items()}
            for entry, sums in self._sums.items()
        }
        values = {str(version): dict(values) for version, values in self._values.items()}
        return {"step": self._step, "values": values, "sums": sums} if self._entries else {}

    def values(self, version: int) -> dict[str, float]:
        """By entry."""
        return self._values[version]

    def settings(self, version: int) -> dict[str, float]:
        """As `Robot.adjust` takes them."""
        return {entry.setting: self._values[version][name] for name, entry in self._entries.items()}

    def observe(self, values: Mapping[str, float], report: ShardReport) -> None:
        """A rollout made at `values` was learned from. It says nothing of an entry that moved."""
        for name, value in self._values[max(self._values)].items():
            if values[name] == value:
                self._sums[name] = add_metrics([self._sums.get(name, {}), _sums_of(report)])

    def advance(self, step: int, versions: Collection[int]) -> None:
        """`versions` are those of the snapshots in use. A new one gets the values for `step`."""
        if not self._values:
            starts = {name: entry.start for name, entry in self._entries.items()}
            self._values = dict.fromkeys(versions, starts)
        elif max(versions) not in self._values:
            before = self._values[max(self._values)]
            after = {name: self._next(name, value, step) for name, value in before.items()}
            self._values = {version: self._values.get(version, after) for version in versions}
        self._step = step

    def _next(self, name: str, value: float, step: int) -> float:
        entry = self._entries[name]
        if entry.every and not crossed(self._step, step, entry.every):
            return value
        now = TrainingState(step, value, entry.start)
        now.metrics.update(mean_metrics([self._sums.pop(name, {})]))
        try:
            return entry.next_value(now)
        except Exception as error:
            where = f"robot.curriculum.{name}, at step {step}"
            failure = RunError(f"{where}: {entry.term}: {type(error).__name__}: {error}")
            failure.add_note(traceback.format_exc().rstrip())
            raise failure from error


def _sums_of(report: ShardReport) -> MetricSums:
    """By the names that they are logged under."""
    ended = report.outcomes
    return {f"train/metrics/{name}": sums for name, sums in report.metrics.items()} | {
        "train/return_mean": MetricSum(sum(o.total_reward for o in ended), len(ended)),
        "train/length_mean": MetricSum(sum(o.length for o in ended), len(ended)),
        "train/success_rate": MetricSum(sum(bool(o.success) for o in ended), len(ended)),
    }
