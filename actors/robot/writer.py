"""Episodes on their way out of the control loop: to the robot's disk first, then to the run."""

import io
import itertools
import logging
import queue
import threading
from collections.abc import Buffer, Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np

from actors.robot.protocol import Role
from actors.robot.recorder import EpisodeRecorder
from actors.robot.rollouts import outcome_of, was_taken_over
from actors.robot.uploader import EpisodeUploader
from replay.episode import Episode
from replay.journal import EpisodeJournal
from replay.rollout import Outcome
from replay.video import LIVE, LOSSLESS, VideoWriter
from robots.errors import InputError
from robots.hardware.health import Fault
from robots.spec import Arrays, RobotSpec

log = logging.getLogger(__name__)

MOST_WAITING_BYTES = 256 << 20  # of frames: nearly 5 s of two 640x480 cameras at 30 Hz
# Runs a call that writes to the disk, again and again until the disk takes it.
type Insist = Callable[[Callable[[], Any]], Any]

_MOST_LOSSLESS_PIXELS = 128 * 128


def scratch_videos(folder: Path, attachment: str) -> list[Path]:
    """Those of that attachment's episode under way. Without their ends, they cannot be read."""
    return sorted(folder.glob(f".{attachment}.*.mp4"))


class EpisodeVideos:
    """The videos of the episode under way. Nothing is opened until the first frames come."""

    def __init__(
        self, folder: Path, attachment: str, spec: RobotSpec, exact: bool, insist: Insist
    ) -> None:
        """`exact` keeps small frames as the policy saw them, in a form that no dataset takes."""
        self._folder, self._attachment, self._spec = folder, attachment, spec
        self._exact, self._insist = exact, insist
        self._paths: dict[str, Path] = {}
        self._writers: dict[str, VideoWriter] = {}
        self._open_files = ExitStack()
        self.error: Exception | None = None  # that spoilt it

    def add(self, frames: Arrays) -> None:
        if self.error:
            return
        try:
            for key, frame in frames.items():
                self._writer(key, frame).add(frame)
        except Exception as error:
            self.error = error

    def finish(self) -> dict[str, Path]:
        """Each camera's file, whole."""
        self._open_files.close()
        if self.error:
            raise self.error
        return self._paths

    def remove(self) -> None:
        with suppress(Exception):  # nobody will read them
            self._open_files.close()
        for path in self._paths.values():
            with suppress(OSError):
                path.unlink()

    def _writer(self, key: str, frame: np.ndarray) -> VideoWriter:
        feature = self._spec.observations[key]
        if frame.shape != feature.shape:  # the encoder would stretch it
            raise ValueError(f"{key} gives {list(frame.shape)}, not {list(feature.shape)}")
        if key not in self._writers:
            path = self._folder / f".{self._attachment}.{len(self._paths)}.mp4"
            self._paths[key] = path
            file = self._insist(partial(_InsistentFile, path, self._insist))
            self._open_files.enter_context(file)
            small = frame.shape[0] * frame.shape[1] <= _MOST_LOSSLESS_PIXELS
            encoding = LOSSLESS if self._exact and small else LIVE
            assert self._spec.fps
            self._writers[key] = VideoWriter(
                cast(BinaryIO, file), feature, self._spec.fps, encoding
            )
            self._open_files.callback(self._writers[key].close)
        return self._writers[key]


class _InsistentFile(io.FileIO):
    """FFmpeg gives a file up at its first error, and a full disk may yet be cleared."""

    def __init__(self, path: Path, insist: Insist) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)  # it may be another name for a video that was saved
        super().__init__(path, "w")
        self._insist = insist

    def write(self, data: Buffer) -> int:
        left = whole = memoryview(data)
        while left:
            left = left[self._insist(partial(super().write, left)) :]
        return len(whole)


@dataclass(frozen=True)
class SavedEpisode:
    """What an operator is shown of an episode that is on the disk."""

    id: str
    role: Role
    number: int  # as on the screen, where the one after an interrupted one has the same
    outcome: Outcome  # its score, in which a takeover is a failure
    label: bool | None  # whether the task was done, with help or without
    interrupted: bool
    intervention_rate: float
    late_share: float


class EpisodeWriter:
    """An `EpisodeSink` that encodes and writes in its own thread, to a journal for each role."""

    def __init__(
        self,
        folder: Path,
        spec: RobotSpec,
        name: str,
        uploader: EpisodeUploader | None,
        exact: bool = True,
    ) -> None:
        """`exact` is that of `EpisodeVideos`."""
        self.folder, self.spec, self._uploader = folder, spec, uploader
        self._ids = (f"{name}-{number:06}" for number in itertools.count())
        self._new_videos = partial(EpisodeVideos, folder, name, spec, exact, self._insist)
        self._videos = self._new_videos()
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._bytes_given = self._bytes_encoded = 0  # each is written by one thread only
        self._trouble: OSError | None = None
        self._closing = threading.Event()
        self._unconfirmed: tuple[Role, str] | None = None
        # By id. Never changed in place, so that other threads may read it.
        self.saved: dict[str, SavedEpisode] = {}
        self._thread = threading.Thread(target=self._run, name="episode-writer", daemon=True)
        self._thread.start()

    def journal(self, role: Role) -> EpisodeJournal:
        return EpisodeJournal(self.folder / role, self.spec)

    @property
    def finished(self) -> dict[str, Outcome]:
        """Those that were not interrupted, by id."""
        return {name: kept.outcome for name, kept in self.saved.items() if not kept.interrupted}

    @property
    def ready(self) -> bool:
        return self._bytes_given - self._bytes_encoded <= MOST_WAITING_BYTES / 4

    def add_frames(self, recorder: EpisodeRecorder) -> None:
        if self._videos.error:
            raise Fault(f"the cameras' frames cannot be encoded: {self._videos.error}")
        if self._bytes_given - self._bytes_encoded > MOST_WAITING_BYTES:
            self._require_a_disk()
            raise Fault(
                "the video encoder or the disk has fallen behind the cameras. Close other "
                "programs, or make robot.cameras smaller"
            )
        self._hand_over_frames(recorder)

    def keep(self, recorder: EpisodeRecorder, interrupted: bool) -> None:
        self._hand_over_frames(recorder)
        self._jobs.put(partial(self._save, recorder, interrupted, self._videos))
        self._videos = self._new_videos()
        if not interrupted:
            self._require_a_disk()

    def discard(self) -> None:
        self._jobs.put(self._videos.remove)
        self._videos = self._new_videos()

    def withdraw(self) -> None:
        self._jobs.put(self._withdraw)

    def confirm(self) -> None:
        self._jobs.put(self._confirm)

    def relabel(self, episode_id: str, success: bool) -> None:
        """Give a finished episode another verdict, on the disk and in the run that it goes to."""
        self._jobs.put(partial(self._relabel, episode_id, success))

    def close(self) -> None:
        """Wait until every episode is on the disk."""
        self._closing.set()
        self.discard()
        self.confirm()
        self._jobs.put(None)
        self._thread.join()

    def _require_a_disk(self) -> None:
        if trouble := self._trouble:
            raise Fault(f"episodes cannot be saved in {self.folder}: {trouble}")

    def _hand_over_frames(self, recorder: EpisodeRecorder) -> None:
        for frames in recorder.new_frames():
            size = sum(frame.nbytes for frame in frames.values())
            self._bytes_given += size
            self._jobs.put(partial(self._encode, self._videos, frames, size))

    def _run(self) -> None:
        while (job := self._jobs.get()) is not None:
            try:
                job()
            except Exception as error:  # the episodes after it still need this thread
                log.warning("An episode is lost: %s", error)

    def _encode(self, videos: EpisodeVideos, frames: Arrays, size: int) -> None:
        videos.add(frames)
        self._bytes_encoded += size

    def _save(self, recorder: EpisodeRecorder, interrupted: bool, videos: EpisodeVideos) -> None:
        role = recorder.orders.role
        try:
            episode = recorder.episode(next(self._ids), interrupted)
            episode = replace(episode, videos=videos.finish())
            self._insist(lambda: self.journal(role).add(episode))
        finally:
            videos.remove()
        self._confirm()
        self._unconfirmed = role, episode.id
        assert episode.interventions is not None
        saved = SavedEpisode(
            episode.id,
            role,
            len(self.finished) + 1,
            outcome_of(episode, role),
            episode.success,
            interrupted,
            intervention_rate=float(episode.interventions.mean()) * was_taken_over(episode, role),
            late_share=recorder.late / max(recorder.periods, 1),
        )
        self.saved = self.saved | {episode.id: saved}
        number = episode.id.rpartition("-")[2]
        log.info("Episode %s (%s): %s", number, role, _words(episode, recorder))

    def _confirm(self) -> None:
        if self._unconfirmed and self._uploader:
            role, episode_id = self._unconfirmed
            self._uploader.add(episode_id, role, self.journal(role))
        self._unconfirmed = None

    def _withdraw(self) -> None:
        if self._unconfirmed:
            (role, episode_id), self._unconfirmed = self._unconfirmed, None
            self.journal(role).remove(episode_id)
            self.saved = {name: kept for name, kept in self.saved.items() if name != episode_id}

    def _relabel(self, episode_id: str, success: bool) -> None:
        saved = self.saved.get(episode_id)
        if saved is None or saved.interrupted or saved.label == success:
            return
        try:
            journal = self.journal(saved.role)
            journal.relabel(episode_id, success)
            outcome = outcome_of(journal.read(episode_id, decode=False), saved.role)
        except (OSError, InputError) as error:
            log.warning("Episode %d cannot be relabelled: %s", saved.number, error)
            return
        if self._uploader and self._unconfirmed != (saved.role, episode_id):
            self._uploader.add(episode_id, saved.role, journal)
        self.saved = self.saved | {episode_id: replace(saved, outcome=outcome, label=success)}
        log.info("Episode %d is now a %s.", saved.number, "success" if success else "failure")

    def _insist[T](self, write: Callable[[], T]) -> T:
        while True:
            try:
                result = write()
            except OSError as error:
                if self._trouble is None:
                    log.warning("%s takes no episodes, and is tried again: %s", self.folder, error)
                self._trouble = error
                if self._closing.wait(1):
                    raise
            else:
                self._trouble = None
                return result


def _words(episode: Episode, recorder: EpisodeRecorder) -> str:
    outcome = outcome_of(episode, recorder.orders.role)
    assert episode.skipped_periods is not None
    skipped = episode.skipped_periods.sum()
    facts = {
        f"{len(episode)} steps, return {outcome.total_reward:.3g}": True,
        "success" if outcome.success else "failure": outcome.success is not None,
        "taken over": was_taken_over(episode, recorder.orders.role),
        "interrupted": episode.interrupted,
        f"{skipped} periods skipped": skipped,
        f"the guard changed {recorder.changed_goals} goals": recorder.changed_goals,
    }
    return ", ".join(fact for fact, holds in facts.items() if holds)
