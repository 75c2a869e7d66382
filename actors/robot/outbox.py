"""Episodes on their way out of the control loop: to the robot's disk first, then to the run."""

import itertools
import logging
import queue
import threading
import time
from contextlib import suppress
from pathlib import Path

from actors.robot.dialling import REDIAL_SECONDS, LinkAddress
from actors.robot.harvest import outcome_of
from actors.robot.protocol import PART_BYTES, ROLES, UPLOAD_WINDOW, Role, message
from actors.robot.take import Take
from greenroom_link.channel import Channel
from greenroom_link.codec import unpack
from greenroom_link.errors import LinkError
from replay.episode import Episode
from replay.journal import JOURNAL_FILE, EpisodeJournal
from replay.rollout import Outcome
from robots.errors import InputError
from robots.hardware.health import Fault
from robots.spec import RobotSpec

log = logging.getLogger(__name__)

_ACKNOWLEDGED = "acknowledged.txt"
_SEND_SECONDS = 30.0


class Courier:
    """Sends each episode in `folder` until the run says that it has stored it.

    Sending one twice does no harm, since the run knows episodes by their ids. So the list of
    acknowledged ones need not survive a crash.
    """

    def __init__(self, folder: Path, link: LinkAddress, run_id: str) -> None:
        self._link, self._run_id = link, run_id
        self._receipts = folder / _ACKNOWLEDGED
        self._pending: dict[str, tuple[Role, EpisodeJournal]] = {}
        self._closed = threading.Event()
        done = set(self._receipts.read_text().split()) if self._receipts.exists() else set()
        for role in ROLES:
            if (folder / role / JOURNAL_FILE).exists():
                journal = EpisodeJournal.open(folder / role)
                self._pending |= {
                    name: (role, journal) for name in journal.ids() if name not in done
                }
        threading.Thread(target=self._run, name="courier", daemon=True).start()

    def add(self, episode_id: str, role: Role, journal: EpisodeJournal) -> None:
        self._pending[episode_id] = role, journal

    def close(self, seconds: float) -> int:
        """Go on while one is delivered every `seconds`. Returns how many are left."""
        left, deadline = len(self._pending), time.monotonic() + seconds
        while self._pending and time.monotonic() < deadline:
            time.sleep(0.02)
            if len(self._pending) < left:
                left, deadline = len(self._pending), time.monotonic() + seconds
        self._closed.set()
        return len(self._pending)

    def _run(self) -> None:
        while not self._closed.is_set():
            with suppress(OSError, LinkError):  # the control connection reports these
                channel, _ = self._link.dial("upload", self._run_id)
                try:
                    self._deliver(channel)
                finally:
                    channel.close(timeout=0)
            self._closed.wait(REDIAL_SECONDS)

    def _deliver(self, channel: Channel) -> None:
        sent: set[str] = set()
        while not self._closed.is_set():
            for episode_id in sorted(self._pending.copy().keys() - sent)[
                : UPLOAD_WINDOW - len(sent)
            ]:
                if self._send(channel, episode_id):
                    sent.add(episode_id)
            try:
                reply = unpack(channel.receive(0.05))
            except TimeoutError:
                if time.monotonic() - channel.last_heard > 2 * self._link.timeout:
                    raise
                continue
            if reply["message_type"] == "rejected":
                log.warning("The run rejects episode %s: %s", reply["id"], reply["reason"])
            if reply["message_type"] in ("stored", "rejected"):
                with self._receipts.open("a") as receipts:
                    print(reply["id"], file=receipts)
                sent.discard(reply["id"])
                self._pending.pop(reply["id"], None)

    def _send(self, channel: Channel, episode_id: str) -> bool:
        role, journal = self._pending[episode_id]
        try:
            stored = journal.read(episode_id).to_bytes()
        except InputError as error:
            log.warning("%s It is not sent.", error)
            del self._pending[episode_id]
            return False
        for start in range(0, len(stored), PART_BYTES):
            part, last = stored[start : start + PART_BYTES], start + PART_BYTES >= len(stored)
            frame = message("episode", id=episode_id, role=role, part=part, last=last)
            channel.send(frame, timeout=_SEND_SECONDS)
        return True


class Outbox:
    """Writes episodes from a thread of its own, to one journal in `folder` for each role."""

    def __init__(self, folder: Path, spec: RobotSpec, name: str, courier: Courier | None) -> None:
        self._folder, self.spec, self._courier = folder, spec, courier
        self._ids = (f"{name}-{number:06}" for number in itertools.count())
        self._takes: queue.SimpleQueue[tuple[Take, bool] | None] = queue.SimpleQueue()
        self._trouble: Exception | None = None
        self._closing = threading.Event()
        self.finished: list[tuple[Role, str, Outcome]] = []  # those that were not interrupted
        self._thread = threading.Thread(target=self._run, name="outbox", daemon=True)
        self._thread.start()

    def journal(self, role: Role) -> EpisodeJournal:
        return EpisodeJournal(self._folder / role, self.spec)

    def keep(self, take: Take, interrupted: bool) -> None:
        self._takes.put((take, interrupted))
        if self._trouble and not interrupted:
            raise Fault(f"episodes cannot be saved in {self._folder}: {self._trouble}")

    def close(self) -> None:
        """Wait until every episode is on the disk."""
        self._closing.set()
        self._takes.put(None)
        self._thread.join()

    def _run(self) -> None:
        while (item := self._takes.get()) is not None:
            take, interrupted = item
            episode_id = next(self._ids)
            while not self._saved(take, episode_id, interrupted):  # the disk may yet be cleared
                if self._closing.wait(1):
                    log.warning("Episode %s is lost: %s", episode_id, self._trouble)
                    break

    def _saved(self, take: Take, episode_id: str, interrupted: bool) -> bool:
        role = take.orders.role
        try:
            episode, journal = take.episode(episode_id, interrupted), self.journal(role)
            journal.add(episode)
        except (OSError, ValueError) as error:
            self._trouble = error
            return False
        self._trouble = None
        if not interrupted:
            self.finished.append((role, episode_id, outcome_of(episode)))
        if self._courier:
            self._courier.add(episode_id, role, journal)
        log.info("Episode %s (%s): %s", episode_id.rpartition("-")[2], role, _in_words(episode))
        return True


def _in_words(episode: Episode) -> str:
    assert episode.rewards is not None
    ending = {True: ", success", False: ", failure", None: ""}[episode.success]
    ending += ", interrupted" * episode.interrupted
    return f"{len(episode)} steps, return {episode.rewards.sum():.3g}{ending}"
