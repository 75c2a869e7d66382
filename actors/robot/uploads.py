"""The episodes that robots upload to a run: received, checked, stored and fed exactly once."""

import threading
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np

from actors.robot.protocol import EXTRA_PREFIX, ROLES, UPLOAD_WINDOW, Role, message
from greenroom_link.channel import Channel
from greenroom_link.codec import unpack
from greenroom_link.errors import Disconnected, ProtocolError
from replay.durable import sync, write_durably
from replay.episode import STEP_FIELDS, Episode, require_known_format
from replay.journal import JOURNAL_FILE, EpisodeJournal
from robots.errors import InputError
from robots.spec import RobotSpec

_MAX_EPISODE_BYTES = 2**31
_MOST_VIDEOS = 64
_SILENT_SECONDS = 30.0
FORMAT_VERSION = 1
EPISODES_FOLDER = "robot_episodes"  # in a run's folder
_FED_FILE = "fed.txt"
_TRAINING_ROLES: tuple[Role, ...] = ("collect", "record")


@dataclass(frozen=True)
class Upload:
    role: Role
    episode: Episode


class UploadReceiver:
    """Nothing is acknowledged on arrival: this process may die with the episode in its memory."""

    def __init__(self, spec: RobotSpec) -> None:
        self._spec = spec
        self._waiting: dict[str, tuple[Upload, Channel]] = {}
        self._relabelled: set[str] = set()  # since `waiting` was last called
        self._lock = threading.Lock()

    def waiting(self) -> list[Upload]:
        with self._lock:
            self._relabelled.clear()
            return [upload for upload, _ in self._waiting.values()]

    def acknowledge(self, episode_ids: Iterable[str]) -> None:
        with self._lock:
            for episode_id in (self._waiting.keys() - self._relabelled) & set(episode_ids):
                _, channel = self._waiting.pop(episode_id)
                with suppress(Disconnected):  # then it is sent again, and known by its id
                    channel.post(message("stored", id=episode_id))

    def serve(self, channel: Channel) -> None:
        parts: defaultdict[int | None, bytearray] = defaultdict(bytearray)  # by video
        while monotonic() - channel.last_heard < _SILENT_SECONDS:
            try:
                fields = unpack(channel.receive(1.0))
            except TimeoutError:
                channel.ping()
                continue
            if type(fields.get("part")) is not bytes or fields.get("role") not in ROLES:
                raise ProtocolError("an episode's part needs its bytes and its role")
            if (video := fields.get("video")) not in (None, *range(_MOST_VIDEOS)):
                raise ProtocolError(f"a video's number must be below {_MOST_VIDEOS}")
            parts[video] += fields["part"]
            if sum(map(len, parts.values())) > _MAX_EPISODE_BYTES:
                raise ProtocolError(f"an episode is over {_MAX_EPISODE_BYTES} bytes long")
            if fields.get("last") is True:
                stored = bytes(parts.pop(None, b""))
                self._admit(channel, fields, stored, [bytes(video) for video in parts.values()])
                parts.clear()

    def _admit(
        self, channel: Channel, fields: dict[str, Any], stored: bytes, videos: list[bytes]
    ) -> None:
        try:
            episode = Episode.from_bytes(stored, videos)
            _check(episode, self._spec, training=fields["role"] != "evaluate")
        except InputError as error:
            channel.post(message("rejected", id=fields.get("id"), reason=str(error)))
            return
        with self._lock:
            if sum(sender is channel for _, sender in self._waiting.values()) > UPLOAD_WINDOW:
                raise ProtocolError(f"over {UPLOAD_WINDOW} episodes await acknowledgement")
            earlier = self._waiting.get(episode.id)
            if earlier and earlier[0].episode.success != episode.success:
                self._relabelled.add(episode.id)
            self._waiting[episode.id] = Upload(fields["role"], episode), channel


def _check(episode: Episode, spec: RobotSpec, training: bool) -> None:
    steps, final = episode.step_arrays(), episode.final_observation or {}
    if not (type(episode.id) is str and episode.id.replace("-", "").isalnum()):
        raise InputError("its id must be made of letters, digits and hyphens")
    if len(episode.id.encode()) > 64:
        raise InputError("its id is over 64 bytes long")
    for name in STEP_FIELDS:
        shape = spec.action.shape if name.endswith("actions") else ()
        optional = name == "skipped_periods"  # version 1 had none
        if steps[name].shape[1:] != shape if name in steps else not optional:
            raise InputError(f"its {name} are missing or not of shape {list(shape)}")
    if training:
        episode.check_against(spec)
        _check_videos(episode, spec)
    for key, values in episode.observations.items():
        if not key.startswith(EXTRA_PREFIX) and np.shape(final.get(key, ())) != values.shape[1:]:
            raise InputError(f"its final observation lacks {key}")
    for name, values in [*steps.items(), *episode.observations.items(), *final.items()]:
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            raise InputError(f"its {name} are not all finite")


def _check_videos(episode: Episode, spec: RobotSpec) -> None:
    """Decoded here too, so that a bad one costs its episode and not the run."""
    for key, video in episode.videos.items():
        from replay.video import read_frames  # PyAV is slow to import

        (shape,) = {frame.shape for frame in read_frames(video, len(episode) + 1)}
        if key in spec.observations and shape != (wanted := spec.observations[key].shape):
            raise InputError(f"its {key} is of shape {list(shape)}, not {list(wanted)}")


class EpisodeStore:
    """Robots' episodes on the run's own disk, with the step at which each was fed.

    A run that goes back to a checkpoint has forgotten what came after it, so `rewind` makes those
    episodes wait again. A robot cannot repeat them, as a simulator would.
    """

    def __init__(self, folder: Path, spec: RobotSpec) -> None:
        self._folder, self._spec = folder, spec
        self._path = folder / _FED_FILE
        self.waiting: list[Upload] = []

    def add(self, upload: Upload) -> bool:
        """Put it safely on the disk. False if it was there already, when only its label counts."""
        spec = self._spec
        if upload.role == "evaluate":  # a robot that only scores may lack what critics read
            spec = RobotSpec(spec.name, {}, spec.action, spec.fps)
        journal, episode = EpisodeJournal(self._folder / upload.role, spec), upload.episode
        if journal.add(episode):
            if upload.role in _TRAINING_ROLES:
                self.waiting.append(upload)
            return True
        if episode.success not in (None, journal.read(episode.id, decode=False).success):
            journal.relabel(episode.id, bool(episode.success))
            self.waiting = [upload if u.episode.id == episode.id else u for u in self.waiting]
        return False

    def take(self, step: int) -> list[Upload]:
        """What is waiting, for the round that begins at `step`."""
        taken, self.waiting = self.waiting, []
        if taken:
            if not self._path.exists():
                self._write({})
            with self._path.open("a") as fed:
                fed.writelines(f"{step} {upload.episode.id}\n" for upload in taken)
            sync(self._path)
        return taken

    def rewind(self, step: int) -> None:
        fed = {name: at for name, at in self._read().items() if at < step}
        if self._path.exists():
            self._write(fed)
        self.waiting = []
        for role in _TRAINING_ROLES:
            if (self._folder / role / JOURNAL_FILE).exists():
                journal = EpisodeJournal.open(self._folder / role)
                unfed = [name for name in journal.ids() if name not in fed and name in journal]
                self.waiting += [Upload(role, journal.read(name, decode=False)) for name in unfed]

    def _read(self) -> dict[str, int]:
        if not self._path.exists():
            return {}
        header, *lines = self._path.read_text().split("\n")[:-1]  # a crash may tear the last
        require_known_format(self._path, int(header.split()[-1]), FORMAT_VERSION)
        return {name: int(step) for step, name in map(str.split, lines)}

    def _write(self, fed: dict[str, int]) -> None:
        lines = [f"format_version {FORMAT_VERSION}", *(f"{at} {name}" for name, at in fed.items())]
        write_durably(self._path, "".join(f"{line}\n" for line in lines).encode())
