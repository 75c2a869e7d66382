"""The one way to run a policy: a predictor under the layers that keep its state between steps."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from policies.predictor import (
    DELAY,
    FROZEN_ACTION,
    LEFT_OVER,
    NOISE,
    PLANNED,
    SENTENCE,
    NumpyPredictor,
    Prediction,
    Predictor,
    Rng,
    sentences,
)
from policies.snapshot import Snapshot
from robots.errors import InputError
from robots.recipe import Recipe
from robots.spec import HISTORY, MEMORY, Arrays, Feature
from robots.task import Task

type Acted = tuple[Prediction, Arrays]  # and the next state

# Keys of the state. Checkpoints hold them.
_RECENT, _PLAN, _PLAYED = "recent/", "plan/actions", "plan/played"
_SUMS, _COUNTS = "ensemble/sums", "ensemble/counts"
_PLAYED_OUT = 2**62


class PolicyRunner:
    """Acts for any number of batches of robots, since the caller holds each batch's state.

    `threads` pins torch's thread count, on which its rounding depends. None leaves it alone.
    """

    def __init__(self, snapshot: Snapshot, device: str = "cpu", threads: int | None = 1) -> None:
        name, base = snapshot.numpy_predictor, None
        kind = Recipe(name).resolve(NumpyPredictor) if name else None  # type: ignore[type-abstract]
        self._predictor_for: Callable[[Snapshot], Predictor]
        if kind and kind.fits(snapshot, device):
            base = kind.base(snapshot)
            self._predictor_for = kind if base else lambda new: kind(new.with_frozen(snapshot))
        else:
            from policies.policy import TorchModel  # only now is torch worth its import

            self._predictor_for = TorchModel(snapshot, device, threads).load
        self.snapshot, self._predictor = snapshot, self._predictor_for(snapshot)
        self.history, self.chunk = self._predictor.history, self._predictor.chunk
        memory_size = getattr(self._predictor, "memory_size", 0)
        ensembling = getattr(self._predictor, "ensembling", None)
        self.plan_length: int = getattr(self._predictor, "plan_length", 0)  # as `Policy`'s
        self._reads_task = getattr(self._predictor, "reads_task", False)
        # Then `predict` is all there is to it, and a client may keep the history and play chunks.
        self.feedforward = base is None and not memory_size and ensembling is None

        self._layers: Layer = _Stateless(self.predict)
        if memory_size and self.chunk > 1:
            raise InputError(f"{snapshot.policy.target} has a memory, so its chunk must be 1.")
        if memory_size:
            self._layers = _Recurrent(self._layers, memory_size)
        if ensembling is not None:
            self._layers = _Ensemble(self._layers, self.chunk, ensembling, snapshot.spec.action)
            self.chunk = 1
        elif max(self.chunk, self.plan_length) > 1:
            self._layers = _Chunks(self._layers, self.chunk, self.plan_length, snapshot.spec.action)
        if self.history > 1:
            features = {key: snapshot.spec.observations[key] for key in snapshot.inputs}
            self._layers = _History(self._layers, self.history, features)
        if kind and base:
            frozen = PolicyRunner(base, device, threads)
            self._layers = (_Steering if kind.steers else _Residual)(self._layers, frozen)
            self._reads_task |= frozen._reads_task

    def load(self, snapshot: Snapshot) -> None:
        """Take other weights of the same policy. The frozen ones may be left out."""
        if snapshot is not self.snapshot:
            self.snapshot, self._predictor = snapshot, self._predictor_for(snapshot)

    def initial_state(self, batch: int) -> Arrays:
        """`[batch, ...]`. The first `act` on it must mark every row as `first`."""
        return self._layers.initial_state(batch)

    def told(self, observation: Arrays, tasks: Sequence[Task], rows: np.ndarray) -> Arrays:
        """With each row's task as a sentence, if the policy reads one. `rows` index `tasks`."""
        return observation | {SENTENCE: sentences(tasks)[rows]} if self._reads_task else observation

    def act(self, observation: Arrays, state: Arrays, first: np.ndarray, rng: Rng) -> Acted:
        """The next action, as a chunk of one, and the next state. `state` is left as it was.

        `first` marks the rows whose episode has just begun. With no `rng` it does not explore.
        """
        return self._layers.act(observation, state, first, rng)

    def plans(self, state: Arrays, first: np.ndarray) -> np.ndarray:
        """The rows for which the next `act` makes a new chunk, `[B]`."""
        return first | (state[_PLAYED] >= self.chunk) if _PLAYED in state else np.ones_like(first)

    def predict(self, observation: Arrays, rng: Rng) -> Prediction:
        """A `feedforward` policy's whole chunk, or its whole plan, from its whole history."""
        return self._predictor.predict(observation, rng)


def without_plan(state: Arrays) -> Arrays:
    """For when another has moved the robots: the policy plans a new chunk at its next step."""
    if _COUNTS in state:
        return state | {_COUNTS: np.zeros_like(state[_COUNTS])}
    if _PLAYED not in state:
        return state
    return state | {_PLAYED: np.full_like(state[_PLAYED], _PLAYED_OUT)}


class Layer(Protocol):
    """As `PolicyRunner`'s methods. A layer adds its own keys to the state of those inside it."""

    def initial_state(self, batch: int) -> Arrays: ...

    def act(self, observation: Arrays, state: Arrays, first: np.ndarray, rng: Rng) -> Acted: ...


class _Stateless:
    def __init__(self, predict: Callable[[Arrays, Rng], Prediction]) -> None:
        self._predict = predict

    def initial_state(self, batch: int) -> Arrays:
        return {}

    def act(self, observation: Arrays, state: Arrays, first: np.ndarray, rng: Rng) -> Acted:
        return self._predict(observation, rng), state


class _Recurrent:
    """Carries the memory, and reports the one that each step began with for the learner."""

    def __init__(self, inner: Layer, size: int) -> None:
        self._inner, self._size = inner, size

    def initial_state(self, batch: int) -> Arrays:
        return {MEMORY: np.zeros((batch, self._size), np.float32)}

    def act(self, observation: Arrays, state: Arrays, first: np.ndarray, rng: Rng) -> Acted:
        before = {MEMORY: np.where(first[:, None], 0, state[MEMORY])}
        made, state = self._inner.act(observation | before, state, first, rng)
        assert made.memory is not None, "a predictor with a memory_size must predict the memory"
        return replace(made, extras=made.extras | before), state | {MEMORY: made.memory}


class _Chunks:
    """Plays each chunk to its end, and asks for a new one only in the rows that need it.

    With real-time chunking (Black et al., 2025) a plan is longer, and its rest guides the next.
    """

    def __init__(self, inner: Layer, length: int, plan_length: int, action: Feature) -> None:
        self._inner, self._length, self._action = inner, length, action
        self._planned = max(length, plan_length)

    def initial_state(self, batch: int) -> Arrays:
        plan = np.zeros((batch, self._planned, *self._action.shape), self._action.dtype)
        return {_PLAN: plan, _PLAYED: np.zeros(batch, np.int64)}

    def act(self, observation: Arrays, state: Arrays, first: np.ndarray, rng: Rng) -> Acted:
        plan, played = state[_PLAN], state[_PLAYED]
        if (due := first | (played >= self._length)).any():
            guided = due & ~first & (played < self._planned)
            rest = {LEFT_OVER: plan[:, self._length :], DELAY: np.zeros_like(played)}
            plan, played = plan.copy(), np.where(due, 0, played)
            for rows, given in ((due & ~guided, observation), (guided, observation | rest)):
                if rows.any():
                    asked = {key: value[rows] for key, value in given.items()}
                    plan[rows] = self._inner.act(asked, {}, first[rows], rng)[0].actions
        actions = plan[np.arange(len(plan)), played]
        return Prediction.certain(actions[:, None]), state | {_PLAN: plan, _PLAYED: played + 1}


class _Ensemble:
    """Temporal ensembling (Zhao et al., 2023): it plans at every step, and plays the mean of all
    that was planned for this one. The i-th oldest plan has the weight exp(-m i)."""

    def __init__(self, inner: Layer, length: int, m: float, action: Feature) -> None:
        self._inner, self._action = inner, action
        self._weights = np.exp(-m * np.arange(length))
        self._totals = self._weights.cumsum()

    def initial_state(self, batch: int) -> Arrays:
        shape = batch, len(self._weights)  # from the next step on
        return {_SUMS: np.zeros((*shape, *self._action.shape)), _COUNTS: np.zeros(shape, np.int64)}

    def act(self, observation: Arrays, state: Arrays, first: np.ndarray, rng: Rng) -> Acted:
        plan = self._inner.act(observation, {}, first, rng)[0].actions
        counts = np.where(first[:, None], 0, state[_COUNTS])
        sums = np.where(counts[..., None], state[_SUMS], 0) + self._weights[counts, None] * plan
        actions = (sums[:, :1] / self._totals[counts[:, :1], None]).astype(plan.dtype)
        sums, counts = np.roll(sums, -1, axis=1), np.roll(counts + 1, -1, axis=1)
        counts[:, -1] = 0
        return Prediction.certain(actions), state | {_SUMS: sums, _COUNTS: counts}


class _History:
    """Stacks the last observations, oldest first. An episode's first one fills the window."""

    def __init__(self, inner: Layer, length: int, features: dict[str, Feature]) -> None:
        self._inner, self._length, self._features = inner, length, features

    def initial_state(self, batch: int) -> Arrays:
        return self._inner.initial_state(batch) | {
            _RECENT + key: np.zeros((batch, self._length, *feature.shape), feature.dtype)
            for key, feature in self._features.items()
        }

    def act(self, observation: Arrays, state: Arrays, first: np.ndarray, rng: Rng) -> Acted:
        windows = {}
        for key in self._features:
            newest = observation[key][:, None]
            windows[key] = np.concatenate([state[_RECENT + key][:, 1:], newest], axis=1)
            windows[key][first] = newest[first]
        made, state = self._inner.act(observation | windows, state, first, rng)
        if _PLAN not in state:  # then each step has a likelihood, which the learner recomputes
            before = {HISTORY + key: value[:, :-1] for key, value in windows.items()}
            made = replace(made, extras=made.extras | before)
        return made, state | {_RECENT + key: value for key, value in windows.items()}


class _Residual:
    """Shows the correcting network what the frozen policy would do at this step."""

    def __init__(self, inner: Layer, base: PolicyRunner) -> None:
        self._inner, self._base = inner, base

    def initial_state(self, batch: int) -> Arrays:
        return self._base.initial_state(batch) | self._inner.initial_state(batch)

    def act(self, observation: Arrays, state: Arrays, first: np.ndarray, rng: Rng) -> Acted:
        frozen, state = self._base.act(observation, state, first, None)
        shown = observation | {FROZEN_ACTION: frozen.actions[:, 0]}
        return self._inner.act(shown, state, first, rng)


class _Steering(_Residual):
    """Gives the frozen policy the noise that it starts from, whenever it makes a new chunk."""

    def act(self, observation: Arrays, state: Arrays, first: np.ndarray, rng: Rng) -> Acted:
        chosen, state = self._inner.act(observation, state, first, rng)
        noise = {NOISE: chosen.actions[:, 0]}
        extras = chosen.extras | noise | {PLANNED: self._base.plans(state, first)}
        frozen, state = self._base.act(observation | noise, state, first, None)
        return Prediction(frozen.actions, frozen.sampled, chosen.log_probs, extras), state
