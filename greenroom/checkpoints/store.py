"""A run's checkpoints, its best policy and its replay data, written by a thread of their own."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import safetensors.numpy

from greenroom.checkpoints.format import (
    Checkpoint,
    CheckpointSeries,
    DamagedCheckpoint,
    SharedArrays,
    checksum,
    encode,
    read_checked,
)
from greenroom.checkpoints.loading import (
    FROZEN_FILE,
    Origin,
    policy_files,
    read_origin,
    read_policy,
)
from greenroom.checkpoints.run_state import (
    STATE_FILE,
    Candidate,
    RunState,
    read_state,
    state_files,
)
from replay.durable import write_durably
from robots.errors import InputError, RunError

SAVED_MARK = ".saved"  # in the run's folder, so that it outlasts the loss of the checkpoints
_MOST_WAITING = 2


class CheckpointStore:
    def __init__(self, run_dir: Path, origin: Origin, keep: int) -> None:
        self.checkpoints = CheckpointSeries(run_dir / "checkpoints")
        self.best = CheckpointSeries(run_dir / "best")
        self._replay_dir = run_dir / "replay"
        self.origin, self._keep = origin, keep
        self._segments: dict[str, str] = {}  # checksums of those that the newest state needs
        self._writer = ThreadPoolExecutor(1, "checkpoints")
        self._writes: deque[Future[None]] = deque()
        self._failed = False
        self._frozen: SharedArrays | None = None

    def load(self, chosen: Path | None = None) -> RunState | None:
        """The newest whole state, or the `chosen` one. The run is taken to go on from there."""
        self.finish()
        if chosen is None:
            state = self.checkpoints.newest(self._read)
        elif (state := self._read(Checkpoint.open(chosen))) is None:
            raise InputError(f"{chosen} holds a policy only. Start from it with init_from.")
        self.checkpoints.go_back_to(state.step if state else -1, keep_later=True)
        return state

    def load_best(self) -> Candidate | None:
        def read(checkpoint: Checkpoint) -> Candidate:
            score = checkpoint.json("score.json")["score"]
            return Candidate(checkpoint.step, read_policy(checkpoint).snapshot, score)

        with suppress(DamagedCheckpoint):  # the next snapshot to be scored takes its place
            return self.best.newest(read)
        return None

    @property
    def busy(self) -> bool:
        """Whether the disk is behind. Raises the error of any write that has failed."""
        while self._writes and self._writes[0].done():
            self._writes.popleft().result()
        return len(self._writes) >= _MOST_WAITING

    def save(self, state: RunState, sync_logs: Callable[[], None]) -> None:
        def write() -> None:
            sync_logs()  # the checkpoint says how long they are
            for name, steps in state.replay.segments.items():
                path = self._segment_path(name)
                path.parent.mkdir(exist_ok=True)
                write_durably(path, contents := encode(path.name, steps))
                self._segments[name] = checksum(contents)
            self._segments = {name: self._segments[name] for name in state.replay.names}
            files = state_files(state, self.origin, self._segments)
            self.checkpoints.write(state.step, self._sharing(files), self._keep)
            self.checkpoints.folder.with_name(SAVED_MARK).touch()
            self._remove_unused_segments()

        self._submit(write)

    def save_best(self, best: Candidate) -> None:
        files = policy_files(best.snapshot, self.origin) | {"score.json": {"score": best.score}}
        self._submit(lambda: self.best.write(best.step, self._sharing(files), keep=1))

    def end_at(self, result: Candidate) -> None:
        """Make an earlier snapshot the run's newest checkpoint."""

        def write() -> None:
            if not self.checkpoints.path_of(result.step).exists():
                files = self._sharing(policy_files(result.snapshot, self.origin))
                Checkpoint.write(self.checkpoints.path_of(result.step), result.step, files)
            self.checkpoints.go_back_to(result.step, keep_later=False)

        self._submit(write)

    def finish(self) -> None:
        while self._writes:
            self._writes.popleft().result()

    def close(self) -> None:
        self._writer.shutdown()

    def _sharing(self, files: dict[str, Any]) -> dict[str, Any]:
        if FROZEN_FILE not in files:
            return files
        folders = self.checkpoints.folder, self.best.folder
        self._frozen = self._frozen or SharedArrays(files[FROZEN_FILE], folders)
        return files | {FROZEN_FILE: self._frozen}

    def _submit(self, write: Callable[[], object]) -> None:
        def guarded() -> None:
            if self._failed:  # a later state would need the replay data that was not written
                return
            try:
                write()
            except OSError as error:
                self._failed = True
                whole = self.checkpoints.paths()
                raise RunError(
                    f"A checkpoint cannot be written in {self.checkpoints.folder.parent}: "
                    f"{error.strerror}. "
                    + (f"{whole[-1].name} is intact: make room and resume." if whole else "")
                ) from error

        self._writes.append(self._writer.submit(guarded))

    def _read(self, checkpoint: Checkpoint) -> RunState | None:
        if STATE_FILE not in checkpoint.files:
            return None
        checksums = checkpoint.json(STATE_FILE)["segments"]
        segments = {
            name: safetensors.numpy.load(read_checked(self._segment_path(name), expected))
            for name, expected in checksums.items()
        }
        state = read_state(checkpoint, segments)
        self._segments = checksums
        self.origin = replace(self.origin, start=read_origin(checkpoint).start)
        return state

    def _segment_path(self, name: str) -> Path:
        return self._replay_dir / f"{name}.safetensors"

    def _remove_unused_segments(self) -> None:
        if self._replay_dir.exists():
            used: set[Path] = set()
            for path in self.checkpoints.paths():
                with suppress(DamagedCheckpoint):
                    used |= set(
                        map(self._segment_path, Checkpoint.open(path).json(STATE_FILE)["segments"])
                    )
            for unused in set(self._replay_dir.iterdir()) - used:
                unused.unlink()
