"""The coordinator's side of `callbacks`: calling them, saving them, and their stopping a run."""

import json
import logging
import traceback
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np

from greenroom.callbacks import Callback, RunContext, overrides
from greenroom.checkpoints.loading import Origin
from greenroom.checkpoints.run_state import CallbackState
from greenroom.config.schema import Config
from greenroom.tracking.tracker import Tracker
from policies.snapshot import Snapshot
from robots.errors import RunError
from robots.spec import Arrays

log = logging.getLogger(__name__)

_ARRAY = "__array__"  # in saved JSON, the only key of an object that stands for an array


class CallbackList:
    def __init__(self, config: Config, origin: Origin, tracker: Tracker) -> None:
        self._config, self._origin, self._tracker = config, deepcopy(origin), tracker
        self.stopped_by: dict[str, Any] | None = None  # the `callback`, `step` and `reason`
        # A stop holds in a resume for as long as these are unchanged.
        self._terms = json.dumps([config.budget, [r.to_json() for r in config.callbacks]])
        self._callbacks: dict[str, Callback] = {}  # by class, so that a resume may add others
        seen: Counter[str] = Counter()
        for recipe in config.callbacks:
            seen[recipe.target] += 1
            name = recipe.target + f" #{seen[recipe.target]}" * (seen[recipe.target] > 1)
            with _blaming(name, "its constructor"):
                self._callbacks[name] = recipe.build(Callback)
        self._initial = self.state()

    def listens(self, event: str) -> bool:
        return any(overrides(type(callback), event) for callback in self._callbacks.values())

    def on_round(self, step: int, snapshot: Snapshot, metrics: Mapping[str, float]) -> None:
        self._tell("on_round", step, snapshot, metrics)

    def on_evaluation(self, step: int, snapshot: Snapshot, metrics: Mapping[str, float]) -> bool:
        """Whether one of them has ended the run at this snapshot."""
        return self._tell("on_evaluation", step, snapshot, metrics)

    def on_checkpoint(self, step: int, snapshot: Snapshot, path: Path) -> None:
        self._tell("on_checkpoint", step, snapshot, path)

    def state(self) -> CallbackState:
        values: dict[str, Any] = {}
        arrays: Arrays = {}
        for name, callback in self._callbacks.items():
            with _blaming(name, "state_dict"):
                values[name] = _packed(callback.state_dict(), arrays, "the state")
        stop = {"by": self.stopped_by, "terms": self._terms} if self.stopped_by else None
        return CallbackState(values, arrays, stop)

    def restore(self, saved: CallbackState | None) -> None:
        """A callback that `saved` does not know goes back to how it was built."""
        for name, callback in self._callbacks.items():
            state = saved if saved and name in saved.values else self._initial
            with _blaming(name, "load_state_dict"):
                callback.load_state_dict(_unpacked(state.values[name], state.arrays))
        stop = saved.stop if saved else None
        self.stopped_by = stop["by"] if stop and stop["terms"] == self._terms else None
        if self.stopped_by:
            log.info(
                "%s has stopped this run. To go on, raise total_%s or change callbacks.",
                self.stopped_by["callback"],
                self._config.unit,
            )

    def _tell(self, event: str, step: int, snapshot: Snapshot, news: object) -> bool:
        stopped = False
        for name, callback in self._callbacks.items():
            run = RunContext(step, self._config.run_dir, snapshot, self._origin)
            with _blaming(name, f"{event} at step {step}"):
                getattr(callback, event)(run, deepcopy(news))
            if run.logged:
                self._tracker.log(step, run.logged)
            if run.stop_reason is None:
                continue
            stopped = True
            if not self.stopped_by or step < self.stopped_by["step"]:  # scores come late
                self.stopped_by = {"callback": name, "step": step, "reason": run.stop_reason}
                log.info("%s stops the run at step %d. %s", name, step, run.stop_reason)
        return stopped


@contextmanager
def _blaming(name: str, place: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        failure = RunError(f"the callback {name}, in {place}: {type(error).__name__}: {error}")
        failure.add_note(traceback.format_exc().rstrip())
        raise failure from error


def _packed(value: Any, arrays: Arrays, place: str) -> Any:
    """A copy that JSON can hold, with its arrays moved to `arrays`."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        arrays[key := str(len(arrays))] = value.copy()
        return {_ARRAY: key}
    if isinstance(value, Mapping):
        if odd := [key for key in value if not isinstance(key, str) or key == _ARRAY]:
            raise TypeError(f"{place} has the key {odd[0]!r}, and only strings can be saved")
        return {key: _packed(item, arrays, f"{place}[{key!r}]") for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_packed(item, arrays, f"{place}[{index}]") for index, item in enumerate(value)]
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(
        f"{place} is of the type {type(value).__name__}, and only numbers, strings, None, lists, "
        "dicts and numpy arrays of numbers can be saved"
    )


def _unpacked(value: Any, arrays: Arrays) -> Any:
    if isinstance(value, dict) and _ARRAY in value:
        return arrays[value[_ARRAY]].copy()
    if isinstance(value, dict):
        return {key: _unpacked(item, arrays) for key, item in value.items()}
    return [_unpacked(item, arrays) for item in value] if isinstance(value, list) else value
