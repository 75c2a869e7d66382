"""Batched inference on numpy arrays. A predictor keeps nothing between calls."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol, Self

import numpy as np

from policies.snapshot import Snapshot
from robots.spec import Arrays
from robots.task import DEFAULT_TASK, Task

type Rng = np.random.Generator | None
# From an observation to the last layer's outputs, [B, n], and the next memory if there is one.
type Network = Callable[[Arrays], tuple[np.ndarray, np.ndarray | None]]

FROZEN_ACTION = "frozen_action"  # an input of a predictor that has a `base`, in the robot's units
NOISE = "noise"  # [B, noise_size] an optional input: every step of a chunk is denoised from it
PLANNED = "planned"  # [B] an extra of a steered policy: whether this step's noise was used
SENTENCE = "sentence"  # [B, bytes] an optional input of one that `reads_task`; see `sentences`
# Optional inputs of one that has a `plan_length`, for real-time chunking.
LEFT_OVER = "left_over"  # [B, steps, action] the rest of the last plan, from this step on
DELAY = "delay"  # [B] how many of those are played before the new plan comes
OPTIONAL_INPUTS = frozenset({NOISE, SENTENCE, LEFT_OVER, DELAY})


def sentences(tasks: Sequence[Task]) -> np.ndarray:
    """Their ids in UTF-8, padded with zeros: `[tasks, bytes]`. The default task says nothing."""
    texts = np.array([b"" if task.id == DEFAULT_TASK.id else task.id.encode() for task in tasks])
    return texts[:, None].view(np.uint8)


def read_sentences(rows: np.ndarray) -> list[str]:
    return [row.tobytes().rstrip(b"\0").decode() for row in rows]


@dataclass(frozen=True)
class Prediction:
    actions: np.ndarray  # [B, chunk, action] in the robot's units
    sampled: np.ndarray  # [B, action] the first action in the policy's own space
    log_probs: np.ndarray  # [B] of `sampled`; zeros for a policy with no likelihood
    extras: Arrays = field(default_factory=dict)  # [B, ...] goes into `Rollout.extras`
    memory: np.ndarray | None = None  # [B, memory_size] a recurrent policy's, after this step

    @classmethod
    def certain(cls, actions: np.ndarray, memory: np.ndarray | None = None) -> Self:
        """Of actions, `[B, chunk, action]`, that were not drawn from a distribution."""
        return cls(actions, actions[:, 0], np.zeros(len(actions), np.float32), memory=memory)


class Predictor(Protocol):
    """One that has a `memory_size` reads `observation[MEMORY]`, and predicts the next memory.

    It may also have a `Policy`'s `ensembling`, `plan_length` and `reads_task`.
    """

    history: int  # observations per call; above 1 they come as [B, history, ...]
    chunk: int  # actions per call, to be played in turn

    def predict(self, observation: Arrays, rng: Rng) -> Prediction:
        """Explore with noise from `rng`, or act deterministically when it is None."""


class NumpyPredictor(ABC):
    """Needs no torch, whose import costs every actor seconds and hundreds of megabytes."""

    history = chunk = 1
    steers = False  # it chooses its `base`'s noise, and does not correct its actions

    @abstractmethod
    def __init__(self, snapshot: Snapshot) -> None: ...

    @classmethod
    def fits(cls, snapshot: Snapshot, device: str) -> bool:
        """Whether it can stand in for the torch module."""
        return device == "cpu"

    @classmethod
    def base(cls, snapshot: Snapshot) -> Snapshot | None:
        """The frozen policy that it corrects or steers, if any."""
        return None

    @abstractmethod
    def predict(self, observation: Arrays, rng: Rng) -> Prediction: ...
