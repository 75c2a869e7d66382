"""All that a run needs to go on from the end of a round, and the files that hold it.

Rollouts in flight are not stored. The shards' states and the snapshots that they were using make
them again, byte for byte. Nor are random streams, which derive from the seed and the round.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from greenroom.checkpoints.format import Checkpoint
from greenroom.checkpoints.loading import Origin, policy_files, read_policy
from learner.plan import LearnerState
from policies.snapshot import Snapshot
from replay.service import ReplayState
from robots.errors import InputError
from robots.spec import Arrays
from robots.state import nest, unnest

STATE_FILE = "state.json"


@dataclass(frozen=True)
class Candidate:
    """A snapshot that is waiting to be scored or, with a `score`, to be saved as the best."""

    step: int
    snapshot: Snapshot
    score: float | None = None


@dataclass(frozen=True)
class CallbackState:
    values: Mapping[str, Any] = field(default_factory=dict)  # each callback's, as JSON
    arrays: Arrays = field(default_factory=dict)  # that those values refer to
    stop: Mapping[str, Any] | None = None  # if one of them has stopped the run


@dataclass(frozen=True)
class RunState:
    step: int
    learner: LearnerState
    lagging: Sequence[Snapshot] = ()  # older ones that rounds to come are collected with
    shards: Sequence[Arrays | None] = ()
    replay: ReplayState = field(default_factory=ReplayState)
    candidates: Sequence[Candidate] = ()
    logs: Mapping[str, int] = field(default_factory=dict)  # how long each was
    callbacks: CallbackState = field(default_factory=CallbackState)
    curriculum: Mapping[str, Any] = field(default_factory=dict)  # as JSON


def state_files(state: RunState, origin: Origin, segments: Mapping[str, str]) -> dict[str, Any]:
    """`segments` holds the checksums of the replay data, which lies beside the checkpoints."""
    arrays = nest("learner", state.learner.arrays) | nest("replay", state.replay.arrays)
    arrays |= nest("callbacks", state.callbacks.arrays)
    for index, shard in enumerate(state.shards):
        arrays |= nest(f"shard {index}", shard or {})
    for snapshot in (*state.lagging, *(candidate.snapshot for candidate in state.candidates)):
        if snapshot.version != state.learner.snapshot.version:
            arrays |= nest(f"snapshot {snapshot.version}", snapshot.without_frozen().weights)
    described = {
        "shards": len(state.shards),
        "lagging": [snapshot.version for snapshot in state.lagging],
        "candidates": [
            {"step": c.step, "version": c.snapshot.version, "score": c.score}
            for c in state.candidates
        ],
        "segments": {name: segments[name] for name in state.replay.names},
        "logs": dict(state.logs),
        "callbacks": {"values": state.callbacks.values, "stop": state.callbacks.stop},
        "curriculum": state.curriculum,
    }
    files = {STATE_FILE: described, "state.safetensors": arrays}
    return policy_files(state.learner.snapshot, origin) | files


def read_critic(path: Path) -> Arrays:
    """All that a checkpoint's learner held besides the policy."""
    if not (path / STATE_FILE).exists():
        raise InputError(
            f"learner.keep_critic: {path} holds a policy alone. Give init_from a run folder whose "
            "last checkpoint is whole, or one of those in its checkpoints/."
        )
    return unnest("learner", Checkpoint.open(path).arrays("state.safetensors"))


def read_state(checkpoint: Checkpoint, segments: Mapping[str, Arrays]) -> RunState:
    newest = read_policy(checkpoint).snapshot
    described, arrays = checkpoint.json(STATE_FILE), checkpoint.arrays("state.safetensors")

    def snapshot(version: int) -> Snapshot:
        if version == newest.version:
            return newest
        changing = unnest(f"snapshot {version}", arrays)  # all but the frozen weights
        return replace(newest, version=version, weights={**newest.weights, **changing})

    return RunState(
        step=checkpoint.step,
        learner=LearnerState(newest, unnest("learner", arrays)),
        lagging=[snapshot(version) for version in described["lagging"]],
        shards=[unnest(f"shard {index}", arrays) or None for index in range(described["shards"])],
        replay=ReplayState(unnest("replay", arrays), tuple(described["segments"]), segments),
        candidates=[
            Candidate(c["step"], snapshot(c["version"]), c["score"])
            for c in described["candidates"]
        ],
        logs=described["logs"],
        callbacks=CallbackState(
            arrays=unnest("callbacks", arrays), **described.get("callbacks", {})
        ),
        curriculum=described.get("curriculum", {}),
    )
