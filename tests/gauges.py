"""A robot whose metrics are known in closed form."""

import numpy as np

from robots.robot import Robot, Step
from robots.spec import STATE, Feature, RobotSpec

GAUGE = ["+robot._target_=tests.gauges.Gauge"]
TINY = ["rollout.envs=4", "rollout.shard_size=2", "rollout.steps=8", "learner.minibatch_size=32"]


class Gauge(Robot):
    """Paid for acting near 0.5. An episode takes its task's `length` in steps, or 4."""

    time_limit = 10
    spec = RobotSpec("gauge", {STATE: Feature((1,))}, Feature((1,), low=(-1,), high=(1,)), fps=10)

    def __init__(self, size):
        super().__init__(size)
        self.counts, self.lengths = np.zeros((2, size))

    def reset(self, rows, seeds, tasks):
        self.counts[rows], self.lengths[rows] = 0, [task.params.get("length", 4) for task in tasks]
        return {STATE: np.zeros((len(rows), 1), np.float32)}

    def step(self, actions):
        self.counts += 1
        error, ended = np.abs(actions[:, 0] - 0.5), self.counts >= self.lengths
        metrics = {
            "count": self.counts.copy(),
            "last_count": np.where(ended, self.counts, np.nan),
            "never": np.full(self.size, np.nan),
            "error": error,
            "reward/aim": -error,
        }
        seen = {STATE: self.counts[:, None].astype(np.float32)}
        return Step(seen, -error, ended, np.zeros(self.size, bool), actions, metrics=metrics)
