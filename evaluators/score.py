"""The mean return, success rate, length and robot's metrics of a set of episodes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from replay.rollout import Outcome
from robots.metrics import REWARD_PREFIX, mean_metrics

_MOST_SPOKEN_METRICS = 4


@dataclass(frozen=True)
class Score:
    outcomes: Sequence[Outcome]

    @property
    def returns(self) -> list[float]:
        return [outcome.total_reward for outcome in self.outcomes]

    @property
    def return_mean(self) -> float:
        return float(np.mean(self.returns))

    @property
    def return_std(self) -> float:
        return float(np.std(self.returns, ddof=1)) if len(self.outcomes) > 1 else 0.0

    @property
    def return_ci95(self) -> tuple[float, float] | None:
        """Student's interval for the mean. One episode gives none."""
        count = len(self.outcomes)
        if count < 2:
            return None
        margin = _student_975(count - 1) * self.return_std / math.sqrt(count)
        return self.return_mean - margin, self.return_mean + margin

    @property
    def success_rate(self) -> float | None:
        """None where the task does not say what success is."""
        flags = [outcome.success for outcome in self.outcomes]
        return None if all(f is None for f in flags) else sum(map(bool, flags)) / len(flags)

    @property
    def length_mean(self) -> float:
        return float(np.mean([outcome.length for outcome in self.outcomes]))

    @property
    def robot_metrics(self) -> dict[str, float]:
        """The mean over steps of each metric that the robot reported."""
        return mean_metrics(outcome.metrics for outcome in self.outcomes)

    @property
    def trial(self) -> list[float]:
        """The mean return of each episode of a trial in turn. Empty if none were played."""
        trials = [outcome.trial for outcome in self.outcomes if outcome.trial]
        return np.mean(trials, axis=0).tolist() if trials else []

    def by_task(self) -> dict[str, "Score"]:
        tasks = dict.fromkeys(outcome.task for outcome in self.outcomes)
        return {task: Score([o for o in self.outcomes if o.task == task]) for task in tasks}

    def by_shots(self) -> dict[str, "Score"]:
        """Empty unless the policy was shown demonstrations."""
        counts = sorted({outcome.shots for outcome in self.outcomes if outcome.shots})
        return {str(n): Score([o for o in self.outcomes if o.shots == n]) for n in counts}

    def to_json(self) -> dict[str, Any]:
        groups = {"tasks": self.by_task(), "shots": self.by_shots()}
        return self._summary() | {
            kind: {name: score._summary() for name, score in group.items()}
            for kind, group in groups.items()
            if group
        }

    def metrics(self, prefix: str) -> dict[str, float]:
        metrics = {
            "return_mean": self.return_mean,
            "return_std": self.return_std,
            "length_mean": self.length_mean,
            "success_rate": self.success_rate,
            "episodes": len(self.outcomes),
        }
        metrics["return_ci_low"], metrics["return_ci_high"] = self.return_ci95 or (None, None)
        metrics |= {f"metrics/{name}": mean for name, mean in self.robot_metrics.items()}
        metrics |= {f"trial/{n}/return_mean": mean for n, mean in enumerate(self.trial, start=1)}
        for kind, group in (("tasks", self.by_task()), ("shots", self.by_shots())):
            for name, score in group.items() if len(group) > 1 else ():
                metrics[f"{kind}/{name}/return_mean"] = score.return_mean
                metrics[f"{kind}/{name}/success_rate"] = score.success_rate
        return {f"{prefix}/{name}": value for name, value in metrics.items() if value is not None}

    def __str__(self) -> str:
        spread = float(f"{self.return_std:.3g}")  # 2020, and not 2.02e+03
        text = f"return {self.return_mean:.6g} ± {spread:g}"
        if interval := self.return_ci95:
            text += f" (95% interval {interval[0]:.6g} to {interval[1]:.6g})"
        if self.success_rate is not None:
            text += f", success {self.success_rate:.1%}"
        means = self.robot_metrics
        spoken = [name for name in means if not name.startswith(REWARD_PREFIX)]
        text += "".join(f", {name} {means[name]:.4g}" for name in spoken[:_MOST_SPOKEN_METRICS])
        count = len(self.outcomes)
        text += f" over {count} {'trial' if self.trial else 'episode'}{'s' * (count != 1)}"
        if self.trial:
            text += f"; by episode, {', '.join(f'{mean:.4g}' for mean in self.trial)}"
        by_shots = [
            f"{n}: {s.return_mean:.4g}" if s.success_rate is None else f"{n}: {s.success_rate:.1%}"
            for n, s in self.by_shots().items()
        ]
        return f"{text}; by demonstrations shown, {', '.join(by_shots)}" if by_shots else text

    def _summary(self) -> dict[str, Any]:
        interval = self.return_ci95
        means = {name: v if math.isfinite(v) else None for name, v in self.robot_metrics.items()}
        return {
            "return_mean": self.return_mean,
            "return_std": self.return_std,
            "return_ci95": interval and list(interval),
            "success_rate": self.success_rate,
            "length_mean": self.length_mean,
            "returns": self.returns,
        } | {key: value for key, value in (("metrics", means), ("trial", self.trial)) if value}


def _student_975(degrees: int) -> float:
    """The 97.5% point of Student's t to four digits, sparing the driver SciPy's import."""
    if degrees <= 4:
        return (12.7062, 4.3027, 3.1824, 2.7764)[degrees - 1]
    # Abramowitz and Stegun 26.7.5, evaluated at the normal distribution's 97.5% point.
    terms = (1.959964, 2.372271, 2.822499, 2.555850, 1.589534)
    return sum(term / degrees**power for power, term in enumerate(terms))
