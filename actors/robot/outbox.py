"""Episodes on their way out of the control loop: to the robot's disk first, then to the run."""

import itertools
import logging
import queue
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from actors.robot.courier import Courier
from actors.robot.footage import Footage
from actors.robot.harvest import outcome_of, was_taken_over
from actors.robot.protocol import Role
from actors.robot.take import Take
from replay.episode import Episode
from replay.journal import EpisodeJournal
from replay.rollout import Outcome
from robots.hardware.health import Fault
from robots.spec import Arrays, RobotSpec

log = logging.getLogger(__name__)

MOST_WAITING_BYTES = 256 << 20  # of frames: nearly 5 s of two 640x480 cameras at 30 Hz


class Outbox:
    """A `Recorder` that encodes and writes in a thread of its own, to a journal for each role."""

    def __init__(
        self, folder: Path, spec: RobotSpec, name: str, courier: Courier | None, exact: bool = True
    ) -> None:
        """`exact` is that of `Footage`."""
        self._folder, self.spec, self._courier = folder, spec, courier
        self._ids = (f"{name}-{number:06}" for number in itertools.count())
        self._new_footage = partial(Footage, folder, name, spec, exact, self._insist)
        self._footage = self._new_footage()
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._bytes_given = self._bytes_encoded = 0  # each is written by one thread only
        self._trouble: OSError | None = None
        self._closing = threading.Event()
        self._unconfirmed: tuple[Role, str] | None = None
        self.finished: dict[str, Outcome] = {}  # those that were not interrupted, by id
        self._thread = threading.Thread(target=self._run, name="outbox", daemon=True)
        self._thread.start()

    def journal(self, role: Role) -> EpisodeJournal:
        return EpisodeJournal(self._folder / role, self.spec)

    @property
    def ready(self) -> bool:
        return self._bytes_given - self._bytes_encoded <= MOST_WAITING_BYTES / 4

    def film(self, take: Take) -> None:
        if self._footage.error:
            raise Fault(f"the cameras' frames cannot be encoded: {self._footage.error}")
        if self._bytes_given - self._bytes_encoded > MOST_WAITING_BYTES:
            self._require_a_disk()
            raise Fault(
                "the video encoder or the disk has fallen behind the cameras. Close other "
                "programs, or make robot.cameras smaller"
            )
        self._hand_over_frames(take)

    def keep(self, take: Take, interrupted: bool) -> None:
        self._hand_over_frames(take)
        self._jobs.put(partial(self._save, take, interrupted, self._footage))
        self._footage = self._new_footage()
        if not interrupted:
            self._require_a_disk()

    def discard(self) -> None:
        self._jobs.put(self._footage.remove)
        self._footage = self._new_footage()

    def withdraw(self) -> None:
        self._jobs.put(self._withdraw)

    def confirm(self) -> None:
        self._jobs.put(self._confirm)

    def close(self) -> None:
        """Wait until every episode is on the disk."""
        self._closing.set()
        self.discard()
        self.confirm()
        self._jobs.put(None)
        self._thread.join()

    def _require_a_disk(self) -> None:
        if trouble := self._trouble:
            raise Fault(f"episodes cannot be saved in {self._folder}: {trouble}")

    def _hand_over_frames(self, take: Take) -> None:
        for frames in take.new_frames():
            size = sum(frame.nbytes for frame in frames.values())
            self._bytes_given += size
            self._jobs.put(partial(self._encode, self._footage, frames, size))

    def _run(self) -> None:
        while (job := self._jobs.get()) is not None:
            try:
                job()
            except Exception as error:  # the episodes after it still need this thread
                log.warning("An episode is lost: %s", error)

    def _encode(self, footage: Footage, frames: Arrays, size: int) -> None:
        footage.add(frames)
        self._bytes_encoded += size

    def _save(self, take: Take, interrupted: bool, footage: Footage) -> None:
        role = take.orders.role
        try:
            episode = replace(take.episode(next(self._ids), interrupted), videos=footage.finish())
            self._insist(lambda: self.journal(role).add(episode))
        finally:
            footage.remove()
        self._confirm()
        self._unconfirmed = role, episode.id
        if not interrupted:
            self.finished[episode.id] = outcome_of(episode, role)
        log.info("Episode %s (%s): %s", episode.id.rpartition("-")[2], role, _words(episode, take))

    def _confirm(self) -> None:
        if self._unconfirmed and self._courier:
            role, episode_id = self._unconfirmed
            self._courier.add(episode_id, role, self.journal(role))
        self._unconfirmed = None

    def _withdraw(self) -> None:
        if self._unconfirmed:
            (role, episode_id), self._unconfirmed = self._unconfirmed, None
            self.journal(role).remove(episode_id)
            del self.finished[episode_id]

    def _insist[T](self, write: Callable[[], T]) -> T:
        while True:
            try:
                result = write()
            except OSError as error:
                if self._trouble is None:
                    log.warning("%s takes no episodes, and is tried again: %s", self._folder, error)
                self._trouble = error
                if self._closing.wait(1):
                    raise
            else:
                self._trouble = None
                return result


def _words(episode: Episode, take: Take) -> str:
    outcome = outcome_of(episode, take.orders.role)
    assert episode.skipped_periods is not None
    skipped = episode.skipped_periods.sum()
    facts = {
        f"{len(episode)} steps, return {outcome.total_reward:.3g}": True,
        "success" if outcome.success else "failure": outcome.success is not None,
        "taken over": was_taken_over(episode, take.orders.role),
        "interrupted": episode.interrupted,
        f"{skipped} periods skipped": skipped,
        f"the guard changed {take.changed_goals} goals": take.changed_goals,
    }
    return ", ".join(fact for fact, holds in facts.items() if holds)
