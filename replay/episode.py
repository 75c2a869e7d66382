"""One whole episode, and its stored form."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError

from robots.errors import InputError
from robots.spec import Arrays, RobotSpec
from robots.task import DEFAULT_TASK, Task
from robots.units import Conversion

FORMAT_VERSION = 2  # added videos and skipped periods; an episode with neither is stored as 1
# The arrays that hold one row per step, besides the observations.
STEP_FIELDS = (
    "actions",
    "requested_actions",
    "rewards",
    "interventions",
    "sampled_actions",
    "log_probs",
    "versions",
    "skipped_periods",
)


class NewerFormatError(InputError):
    """A file was written by a later Greenroom. It is not damaged, so it must not be skipped."""


@dataclass(frozen=True, eq=False)
class Episode:
    """T steps of one robot, T > 0. What was not recorded is None."""

    id: str
    observations: Arrays  # [T, ...] each seen before the action of its row
    actions: np.ndarray  # [T, action] executed, in the robot's units
    requested_actions: np.ndarray | None = None  # [T, action] before the robot's limits
    rewards: np.ndarray | None = None  # [T]
    final_observation: Arrays | None = None  # [...] where the last action led
    terminated: bool = False  # a true ending, not a time limit
    success: bool | None = None
    interrupted: bool = False  # cut short by a fault or a stop
    interventions: np.ndarray | None = None  # [T] a person chose the action
    sampled_actions: np.ndarray | None = None  # [T, action] in the policy's own space
    log_probs: np.ndarray | None = None  # [T]
    versions: np.ndarray | None = None  # [T] of the snapshot that acted
    task: Task = DEFAULT_TASK
    skipped_periods: np.ndarray | None = None  # [T] control periods that a step took beyond its one
    # Cameras that are not among the observations: an mp4 of T frames and then the final one.
    videos: Mapping[str, Path | bytes] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not len(self):
            raise InputError(f"Episode {self.id} has no steps.")
        for name, array in (self.observations | self.step_arrays()).items():
            if len(array) != len(self):
                raise InputError(
                    f"Episode {self.id} has {len(array)} rows of {name} for {len(self)} actions."
                )

    def __len__(self) -> int:
        return len(self.actions)

    def step_arrays(self) -> Arrays:
        """Those of `STEP_FIELDS` that were recorded."""
        arrays = {name: getattr(self, name) for name in STEP_FIELDS}
        return {name: array for name, array in arrays.items() if array is not None}

    def decoded(self) -> Self:
        """With the frames of its videos among its observations, which takes far more memory."""
        observations, final = dict(self.observations), dict(self.final_observation or {})
        for key, video in self.videos.items():
            from replay.video import read_frames  # PyAV is slow to import

            first = next(read := read_frames(video, len(self) + 1))
            frames = np.fromiter(chain([first], read), (first.dtype, first.shape))
            observations[key], final[key] = frames[:-1], frames[-1].copy()
        return replace(self, observations=observations, final_observation=final or None, videos={})

    def as_requested(self, steps: np.ndarray | bool = True) -> Self:
        """With what was asked for in place of what was executed, at those steps, if it is known."""
        if self.requested_actions is None:
            return self
        chosen = np.asarray(steps)[..., None]
        return replace(self, actions=np.where(chosen, self.requested_actions, self.actions))

    def relabelled(self, success: bool) -> Self:
        """A success ends with a reward of 1, and a failure loses each reward of 1."""
        if self.success == success:
            return self
        rewards = self.rewards
        if rewards is not None:
            rewards = rewards.copy()
            rewards[-1 if success else rewards == 1] = success
        return replace(
            self, success=success, rewards=rewards, terminated=self.terminated or success
        )

    def check_against(self, spec: RobotSpec) -> None:
        """Refuse an episode that lacks a feature of `spec` or holds it in another shape."""
        arrays = self.observations | {"action": self.actions}
        for key, feature in {**spec.observations, "action": spec.action}.items():
            if key in self.videos:
                continue
            if key not in arrays:
                raise InputError(f"Episode {self.id} lacks {key}, which {spec.name} has.")
            if arrays[key].shape[1:] != feature.shape:
                raise InputError(
                    f"Episode {self.id} has {key} of shape {list(arrays[key].shape[1:])}, "
                    f"where {spec.name} has {list(feature.shape)}."
                )

    def to_bytes(self) -> bytes:
        """All but its videos, which are large and are stored or sent beside these bytes."""
        arrays = {f"steps/{name}": array for name, array in self.step_arrays().items()}
        arrays |= {f"observations/{key}": array for key, array in self.observations.items()}
        arrays |= {f"final/{key}": array for key, array in (self.final_observation or {}).items()}
        facts = {
            "format_version": 2 if self.videos or self.skipped_periods is not None else 1,
            "id": self.id,
            # safetensors does not keep the order of its arrays.
            "observations": list(self.observations),
            "terminated": bool(self.terminated),
            "success": None if self.success is None else bool(self.success),
            "interrupted": bool(self.interrupted),
            "task": {"id": self.task.id, "params": dict(self.task.params)},
        } | ({"videos": list(self.videos)} if self.videos else {})
        contiguous = {key: np.asarray(array, order="C") for key, array in arrays.items()}
        return safetensors.numpy.save(contiguous, {"episode": json.dumps(facts)})

    @classmethod
    def from_bytes(cls, stored: bytes, videos: Sequence[Path | bytes] = ()) -> Self:
        try:
            facts = _facts(stored)
            groups: dict[str, Arrays] = {"steps": {}, "observations": {}, "final": {}}
            for key, array in safetensors.numpy.load(stored).items():
                group, _, name = key.partition("/")
                groups[group][name] = array
            return cls(
                id=facts["id"],
                observations={key: groups["observations"][key] for key in facts["observations"]},
                final_observation=groups["final"] or None,
                terminated=facts["terminated"],
                success=facts["success"],
                interrupted=facts["interrupted"],
                task=Task(**facts["task"]),
                videos=dict(zip(facts.get("videos", ()), videos, strict=True)),
                **groups["steps"],
            )
        except NewerFormatError:
            raise
        except (SafetensorError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"These bytes are not a whole episode ({error!r}).") from error


def require_known_format(what: object, found: int, known: int) -> None:
    if found > known:
        raise NewerFormatError(
            f"{what} has format version {found}, and this Greenroom reads up to {known}. "
            "Upgrade Greenroom to read it."
        )


def _facts(stored: bytes) -> dict:
    # safetensors gives the metadata of files only. Its header is a length, then that much JSON.
    header = json.loads(stored[8 : 8 + int.from_bytes(stored[:8], "little")])
    facts = json.loads(header["__metadata__"]["episode"])
    require_known_format("The episode", facts["format_version"], FORMAT_VERSION)
    return facts


def converted_episode(episode: Episode, conversion: Conversion) -> Episode:
    """Sampled actions stay as they are: they are in the policy's own space."""
    requested, final = episode.requested_actions, episode.final_observation
    return replace(
        episode,
        observations=conversion.observation(episode.observations),
        actions=conversion(episode.actions),
        requested_actions=None if requested is None else conversion(requested),
        final_observation=final and conversion.observation(final),
    )
