"""A callback of your own: it ends a run whose evaluations have stopped improving."""

import math

from greenroom.callbacks import Callback


class EarlyStopping(Callback):
    def __init__(self, patience: int = 3, min_gain: float = 0.0) -> None:
        self.patience, self.min_gain = patience, min_gain
        self.best, self.stale = -math.inf, 0

    def on_evaluation(self, run, metrics):
        score = metrics["eval/return_mean"]
        self.stale = 0 if score > self.best + self.min_gain else self.stale + 1
        self.best = max(self.best, score)
        run.log({"best_return": self.best, "stale_evaluations": self.stale})
        if self.stale >= self.patience:
            run.stop(f"No gain in {self.stale} evaluations.")

    def state_dict(self):
        return {"best": self.best, "stale": self.stale}

    def load_state_dict(self, state):
        self.best, self.stale = state["best"], state["stale"]
