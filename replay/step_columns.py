"""A rollout as the flat columns that a table holds, and those as a batch."""

from hashlib import blake2b

import numpy as np

from replay.rollout import LABEL, Rollout
from replay.table import Batch, Draw
from robots.spec import MEMORY, Arrays
from robots.state import nest, unnest

# A step continues the one whose `LEAVES` mark is its own `ENTERS` mark, unless that is 0.
ENTERS, LEAVES = "enters", "leaves"
_SINGLE_STEPS = Draw()


def steps_of(rollout: Rollout, draw: Draw = _SINGLE_STEPS, labels: bool = False) -> Arrays:
    """A rollout as `[T * B, ...]` columns, with what `draw` will need of each step.

    With memory, each robot's steps lie in a row, so that a sequence is a run of neighbours.
    """
    seen = {key: value[:-1] for key, value in rollout.observations.items()}
    if draw.history > 1:
        seen = rollout.windows(tuple(seen), draw.history)[0]
    columns = {
        **nest("observation", seen),
        **nest("next", rollout.next_observations()),
        "action": rollout.extras[LABEL] if labels else rollout.executed_actions,
        "reward": rollout.rewards,
        "terminated": rollout.terminated,
        "task": rollout.tasks,
    }
    if draw.looks_ahead:
        columns[ENTERS], columns[LEAVES] = _marks(rollout)
    if draw.memory_size:
        columns["memory"], columns["first"] = stored_memory(rollout, draw.memory_size)
        columns = {key: value.swapaxes(0, 1) for key, value in columns.items()}
    return {key: value.reshape(rollout.steps, *value.shape[2:]) for key, value in columns.items()}


def stored_memory(rollout: Rollout, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Each step's memory, `[T, B, size]`, and where the step before did not leave it."""
    first, by_person = np.ones(rollout.rewards.shape, bool), rollout.interventions
    first[1:] = rollout.ended[:-1] | (by_person[:-1] & ~by_person[1:])
    return rollout.extras.get(MEMORY, np.zeros((*first.shape, size), np.float32)), first


def subset(steps: Arrays, keep: np.ndarray) -> Arrays:
    if "first" in steps:
        steps = steps | {"first": steps["first"] | ~np.roll(keep, 1)}
    return {key: column[keep] for key, column in steps.items()}


def batch_of(steps: Arrays) -> Batch:
    """From the columns of `steps_of`."""
    seen, following = unnest("observation", steps), unnest("next", steps)
    following = {key: moved_on(seen[key], newest) for key, newest in following.items()}
    return Batch(
        observations=seen,
        actions=steps["action"][:, None],
        padding=np.zeros((len(steps["action"]), 1), bool),
        tasks=steps["task"],
        ids=np.arange(len(steps["action"])),
        rewards=steps["reward"],
        terminated=steps["terminated"],
        next_observations=following or None,
        memory=steps.get("memory"),
        first=steps.get("first"),
    )


def moved_on(seen: np.ndarray, newest: np.ndarray) -> np.ndarray:
    """What is seen after a step. A history moves on by one."""
    if seen.ndim == newest.ndim:
        return newest
    return np.concatenate([seen[:, 1:], newest[:, None]], axis=1)


def _marks(rollout: Rollout) -> tuple[np.ndarray, np.ndarray]:
    """`[T, B]` each. They join a robot's steps while the episode and the driver stay the same.

    A rollout does not say whose it is, so one is joined to the next by the observation they share.
    """
    by_person, (length, robots) = rollout.interventions, rollout.rewards.shape
    marks = np.arange((length + 1) * robots).reshape(-1, robots)
    marks[1:-1] *= by_person[:-1] == by_person[1:]
    for edge in (0, -1):
        for robot in range(robots):
            digest = blake2b(f"{robot} {by_person[edge, robot]}".encode(), digest_size=8)
            for _, seen in sorted(rollout.observations.items()):
                digest.update(seen[edge, robot].tobytes())
            marks[edge, robot] = int.from_bytes(digest.digest(), signed=True)
    marks[1:] *= ~rollout.ended
    return marks[:-1], marks[1:]
