"""Episodes that robots have uploaded, kept until the run has them on its own disk."""

import threading
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic
from typing import Any

import numpy as np

from actors.robot.protocol import EXTRA_PREFIX, ROLES, UPLOAD_WINDOW, Role, message
from greenroom_link.channel import Channel
from greenroom_link.codec import unpack
from greenroom_link.errors import Disconnected, ProtocolError
from replay.episode import STEP_FIELDS, Episode
from robots.errors import InputError
from robots.spec import RobotSpec

_MAX_EPISODE_BYTES = 2**31
_MOST_VIDEOS = 64
_SILENT_SECONDS = 30.0


@dataclass(frozen=True)
class Arrival:
    role: Role
    episode: Episode


class Inbox:
    """Nothing is acknowledged on arrival: this process may die with the episode in its memory."""

    def __init__(self, spec: RobotSpec) -> None:
        self._spec = spec
        self._waiting: dict[str, tuple[Arrival, Channel]] = {}
        self._lock = threading.Lock()

    def waiting(self) -> list[Arrival]:
        with self._lock:
            return [arrival for arrival, _ in self._waiting.values()]

    def acknowledge(self, episode_ids: Iterable[str]) -> None:
        with self._lock:
            for episode_id in self._waiting.keys() & set(episode_ids):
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
            self._waiting[episode.id] = Arrival(fields["role"], episode), channel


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
