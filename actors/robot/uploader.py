"""Takes episodes from the robot's disk to the run."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from actors.robot.link_source import REDIAL_SECONDS, LinkAddress
from actors.robot.protocol import PART_BYTES, ROLES, UPLOAD_WINDOW, Role, message
from greenroom_link.channel import Channel
from greenroom_link.codec import unpack
from greenroom_link.errors import LinkError
from replay.episode import Episode
from replay.journal import JOURNAL_FILE, EpisodeJournal
from robots.errors import InputError

log = logging.getLogger(__name__)

_ACKNOWLEDGED = "acknowledged.txt"
_SEND_SECONDS = 30.0


def acknowledged(journal: EpisodeJournal) -> set[str]:
    """Its episodes that the run has answered for, each with the label that it has now."""
    path = journal.folder.parent / _ACKNOWLEDGED
    receipts = set(path.read_text().split()) if path.exists() else set()
    return {name for name in journal.ids() if _receipt(journal, name) in receipts}


def _receipt(journal: EpisodeJournal, episode_id: str) -> str | None:
    with suppress(InputError):  # a damaged label is reported when its episode is read
        revision = journal.revision(episode_id)
        return f"{episode_id}:{revision}" if revision else episode_id
    return None


class EpisodeUploader:
    """Sends each episode in `folder` until the run says that it has stored it.

    Sending one twice does no harm, since the run knows episodes by their ids. So the list of
    acknowledged ones need not survive a crash, and one that is relabelled is just sent again.
    """

    def __init__(
        self,
        folder: Path,
        link: LinkAddress,
        run_id: str,
        in_run_units: Callable[[Episode], Episode] = lambda episode: episode,
    ) -> None:
        self._link, self._run_id, self._in_run_units = link, run_id, in_run_units
        self._receipts = folder / _ACKNOWLEDGED
        self._pending: dict[str, tuple[Role, EpisodeJournal]] = {}
        self._lock, self._closed = threading.Lock(), threading.Event()
        for role in ROLES:
            if (folder / role / JOURNAL_FILE).exists():
                journal = EpisodeJournal.open(folder / role)
                done = acknowledged(journal)
                self._pending |= {
                    name: (role, journal) for name in journal.ids() if name not in done
                }
        threading.Thread(target=self._run, name="uploader", daemon=True).start()

    def add(self, episode_id: str, role: Role, journal: EpisodeJournal) -> None:
        with self._lock:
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
        sent: dict[str, str | None] = {}  # the receipt that each will earn
        while not self._closed.is_set():
            for episode_id in sorted(self._pending.copy().keys() - sent.keys())[
                : UPLOAD_WINDOW - len(sent)
            ]:
                receipt = _receipt(self._pending[episode_id][1], episode_id)
                if self._send(channel, episode_id):
                    sent[episode_id] = receipt
            try:
                reply = unpack(channel.receive(0.05))
            except TimeoutError:
                if time.monotonic() - channel.last_heard > 2 * self._link.timeout:
                    raise
                continue
            if reply["message_type"] == "rejected":
                log.warning("The run rejects episode %s: %s", reply["id"], reply["reason"])
            if reply["message_type"] in ("stored", "rejected") and reply["id"] in sent:
                self._settle(reply["id"], sent.pop(reply["id"]))

    def _settle(self, episode_id: str, receipt: str | None) -> None:
        with self._receipts.open("a") as receipts:
            print(receipt, file=receipts)
        with self._lock:
            if receipt == _receipt(self._pending[episode_id][1], episode_id):  # else relabelled
                del self._pending[episode_id]

    def _send(self, channel: Channel, episode_id: str) -> bool:
        role, journal = self._pending[episode_id]
        try:
            episode = self._in_run_units(journal.read(episode_id, decode=False))
        except InputError as error:
            log.warning("%s It is not sent.", error)
            del self._pending[episode_id]
            return False
        for number, video in enumerate(episode.videos.values()):
            assert isinstance(video, Path)
            with video.open("rb") as file:
                while part := file.read(PART_BYTES):
                    frame = message("episode", id=episode_id, role=role, part=part, video=number)
                    channel.send(frame, timeout=_SEND_SECONDS)
        stored = episode.to_bytes()
        for start in range(0, len(stored), PART_BYTES):
            part, last = stored[start : start + PART_BYTES], start + PART_BYTES >= len(stored)
            frame = message("episode", id=episode_id, role=role, part=part, last=last)
            channel.send(frame, timeout=_SEND_SECONDS)
        return True
