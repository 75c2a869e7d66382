"""A user's own code at each round, evaluation and checkpoint of a run."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from greenroom.checkpoints.loaded_policy import LoadedPolicy
from greenroom.checkpoints.loading import Origin
from policies.snapshot import Snapshot
from robots.errors import InputError, suggest
from robots.recipe import Recipe


@dataclass
class RunContext:
    """The run at the step that a callback is being told of."""

    step: int
    folder: Path
    snapshot: Snapshot  # the policy at that step
    _origin: Origin
    logged: dict[str, float] = field(default_factory=dict)
    stop_reason: str | None = None

    @property
    def config(self) -> Mapping[str, Any]:
        """As `config.yaml` holds it."""
        return self._origin.config

    def policy(self) -> LoadedPolicy:
        """The policy at that step, ready to act."""
        return LoadedPolicy(self.snapshot, self._origin.tasks())

    def log(self, metrics: Mapping[str, float]) -> None:
        """Each is logged at that step, as `callbacks/NAME`."""
        for name, value in metrics.items():
            if not isinstance(value, Real | np.bool_):
                raise TypeError(f"a metric is one number, and {name} is {value!r:.60}")
            self.logged[f"callbacks/{name}"] = float(value)

    def stop(self, reason: str = "") -> None:
        """End the run, with the policy at that step as its result."""
        self.stop_reason = str(reason)


class Callback:
    """Built as `cls(**settings)`, and called in the coordinator's thread."""

    def on_round(self, run: RunContext, metrics: Mapping[str, float]) -> None:
        """After each round's updates, with its row of `metrics.jsonl`."""

    def on_evaluation(self, run: RunContext, metrics: Mapping[str, float]) -> None:
        """When a snapshot has been scored. Training may be some rounds past `run.step`."""

    def on_checkpoint(self, run: RunContext, path: Path) -> None:
        """When a checkpoint is on the disk, and again when a run goes on from it."""

    def state_dict(self) -> Mapping[str, Any]:
        """What a checkpoint is to keep: JSON values and numpy arrays, nested at will."""
        return {}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Take up what `state_dict` gave."""


def overrides(kind: type[Callback], method: str) -> bool:
    return getattr(kind, method) is not getattr(Callback, method)


def check_callback(key: str, recipe: Recipe) -> None:
    """Refuse a class whose methods would never be called, or would fail when they first are."""
    try:
        kind = recipe.resolve(Callback)
    except InputError as error:
        raise InputError(f"{key}: {error}") from error
    name, methods = f"{key} ({recipe.target})", [m for m in vars(Callback) if m[0] != "_"]
    for method in dir(kind):
        if method.startswith("on_") and method not in methods and callable(getattr(kind, method)):
            events = [known for known in methods if known.startswith("on_")]
            raise InputError(f"{name} has {method}, which nothing calls. {suggest(method, events)}")
    for method in methods:
        wanted = list(inspect.signature(getattr(Callback, method)).parameters)
        try:
            if inspect.isfunction(own := inspect.getattr_static(kind, method)):
                inspect.signature(own).bind(*wanted)
        except TypeError:
            raise InputError(f"{name}: {method} must take ({', '.join(wanted)}).") from None
    if overrides(kind, "state_dict") != overrides(kind, "load_state_dict"):
        raise InputError(f"{name} must define both state_dict and load_state_dict, or neither.")
