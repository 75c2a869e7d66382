"""Callbacks as users write them, well and badly."""

from collections import Counter, deque

import numpy as np

import greenroom
from greenroom.callbacks import Callback


class Tally(Callback):
    """Logs how often it has been called. It can stop the run, or fail, at a step of an event."""

    fails_at = None  # set by a test, so that it is no part of the run's config

    def __init__(self, stop_in: str | None = None, stop_at: int = 0):
        self.stop = (stop_in, stop_at)
        self.counts, self.steps = Counter(), np.zeros(0, int)

    def on_round(self, run, metrics):
        self.steps = np.append(self.steps, run.step)
        run.log({"step_sum": self.steps.sum(), "kl": metrics["learner/kl"]})
        self.count("round", run)

    def on_evaluation(self, run, metrics):
        run.log({"score": metrics["eval/return_mean"]})
        self.count("evaluation", run)

    def on_checkpoint(self, run, path):
        state = np.full(4, 0.1, np.float32)
        assert greenroom.load_policy(path).act(state) == run.policy().act(state)
        assert path.parent.parent == run.folder and run.config["seed"] == 0
        self.count("checkpoint", run)

    def count(self, event, run):
        if (event, run.step) == self.fails_at:
            raise ZeroDivisionError("the gearbox jammed")
        self.counts[event] += 1
        run.log({event: self.counts[event]})
        if (event, run.step) == self.stop:
            run.stop("Enough.")

    def state_dict(self):
        return {"counts": self.counts, "nested": [{"steps": self.steps}]}

    def load_state_dict(self, state):
        self.counts, self.steps = Counter(state["counts"]), state["nested"][0]["steps"]


class Holder(Callback):
    state = None

    def state_dict(self):
        return {"held": self.state}

    def load_state_dict(self, state):
        self.state = state["held"]


class Unsaveable(Holder):
    def __init__(self, kind: str):
        self.state = {"deque": [deque()], "key": {1: 2}, "array": np.array(["a"])}[kind]


class Misnamed(Callback):
    def on_round_end(self, run, metrics): ...


class Short(Callback):
    def on_round(self, run): ...


class Forgetful(Callback):
    def state_dict(self):
        return {"count": 1}


class Wordy(Callback):
    def on_round(self, run, metrics):
        run.log({"mood": "fine"})
