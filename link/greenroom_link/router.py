"""A server's event loop: one thread serves every connection, and none can hold up another."""

import logging
import selectors
import socket
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from time import monotonic
from typing import Any

import numpy as np

from greenroom_link import messages as wire
from greenroom_link.channel import Channel
from greenroom_link.codec import unpack
from greenroom_link.errors import Disconnected, ProtocolError, Refused
from greenroom_link.listener import Listener, close_soon
from greenroom_link.port import PortSettings
from greenroom_link.server_session import Feedback, Infer, ServerSession

log = logging.getLogger(__name__)

# A reset may take much longer than a step: the wait for an infer is this many feedback timeouts.
_IDLE_TIMEOUTS = 10


@dataclass(eq=False)
class Peer:
    """A connected client."""

    channel: Channel
    session: ServerSession
    deadline: float = inf  # for its next message
    is_writing: bool = False  # the selector also waits for room to write
    has_spoken: bool = False


Event = tuple[Peer, Infer | Feedback | None]  # None: that peer has gone


class ConnectionRouter:
    """Turns a port into a stream of checked messages. A faulty peer is closed, and only it.

    `greet` returns a new connection's session and its metadata message. A connection whose first
    message asks for one of `features` is handed to that callable, which must not block. Only
    `wake` and `listener` may be used by two threads at once.
    """

    def __init__(
        self,
        settings: PortSettings,
        key: str | None,
        greet: Callable[[], tuple[ServerSession, bytes]],
        features: Mapping[str, Callable[[Channel, dict[str, Any]], None]] | None = None,
    ) -> None:
        self.peers: set[Peer] = set()
        self.faults = 0
        self._timeout = settings.feedback_timeout
        self._greet = greet
        self._features = features or {}
        self._arrivals: deque[Channel] = deque()
        self._events: list[Event] = []
        self._next_sweep = 0.0
        self._selector = selectors.DefaultSelector()
        self._wake_reader, self._wake_writer = socket.socketpair()
        self._wake_writer.setblocking(False)
        self._selector.register(self._wake_reader, selectors.EVENT_READ)
        try:
            self.listener = Listener(settings, key, self._enqueue)
        except BaseException:
            self._release()
            raise

    def wake(self) -> None:
        """Make `poll` return."""
        with suppress(OSError):
            self._wake_writer.send(b"\0")

    def poll(self, timeout: float) -> list[Event]:
        """What has happened since the last call, waiting up to `timeout` for something."""
        for ready, _ in self._selector.select(0 if self._events else min(timeout, 0.25)):
            if ready.data is None:
                self._wake_reader.recv(4096)
                while self._arrivals:
                    self._register(self._arrivals.popleft())
            elif ready.data in self.peers:
                self._read(ready.data)
        if (now := monotonic()) > self._next_sweep:
            self._next_sweep = now + 0.1
            for peer in [peer for peer in self.peers if peer.deadline < now]:
                log.warning(
                    "Closing link client %s: its %s is overdue.",
                    peer.channel.peer,
                    peer.session.expects,
                )
                self.dismiss(peer, *wire.FEEDBACK_TIMEOUT)
        events, self._events = self._events, []
        return events

    def answer(self, peer: Peer, actions: np.ndarray) -> None:
        """Reply to a peer's infer with `[horizon, n, ...]`, unless it has gone since."""
        if peer in self.peers:
            peer.deadline = monotonic() + self._timeout
            self._post(peer, peer.session.answer(actions))

    def reject(self, peer: Peer, error: ProtocolError | Refused) -> None:
        """Close a peer for a fault of its own, and log the cause."""
        log.warning("Closing link client %s: %s.", peer.channel.peer, error)
        self.faults += 1
        pause = self.listener.backoff.pause_for(peer.channel.peer)
        self.dismiss(peer, *wire.ending_for(error), pause)

    def dismiss(self, peer: Peer, code: int, reason: str, pause: float = 0.0) -> None:
        if peer in self.peers:
            self._unregister(peer)
            close_soon(peer.channel, code, reason, pause)

    def close(self, code: int, reason: str) -> None:
        self.listener.close(code, reason)
        self._release()

    def _release(self) -> None:
        self._selector.close()
        self._wake_reader.close()
        self._wake_writer.close()

    def _enqueue(self, channel: Channel) -> None:
        self._arrivals.append(channel)
        self.wake()

    def _register(self, channel: Channel) -> None:
        session, metadata = self._greet()
        peer = Peer(channel, session, monotonic() + self._timeout * _IDLE_TIMEOUTS)
        self.peers.add(peer)
        self._selector.register(channel, selectors.EVENT_READ, peer)
        log.info("Link client %s has connected.", channel.peer)
        self._post(peer, metadata)

    def _unregister(self, peer: Peer) -> None:
        self.peers.remove(peer)
        self._selector.unregister(peer.channel)
        self._events.append((peer, None))

    def _post(self, peer: Peer, message: bytes) -> None:
        try:
            peer.channel.post(message)
        except Disconnected as ending:
            self._lose(peer, ending)
        else:
            self._watch(peer)

    def _watch(self, peer: Peer) -> None:
        if peer.channel.has_unsent != peer.is_writing:
            peer.is_writing = not peer.is_writing
            wanted = selectors.EVENT_READ | selectors.EVENT_WRITE * peer.is_writing
            self._selector.modify(peer.channel, wanted, peer)

    def _read(self, peer: Peer) -> None:
        try:
            frame = peer.channel.poll()
            while frame is not None:
                if not peer.has_spoken and self._hand_over(peer, unpack(frame)):
                    return
                peer.has_spoken = True
                event = peer.session.read(frame)
                self._events.append((peer, event))
                idle = self._timeout * _IDLE_TIMEOUTS
                peer.deadline = inf if type(event) is Infer else monotonic() + idle
                frame = peer.channel.poll(read=False)
            self._watch(peer)
        except Disconnected as ending:
            self._lose(peer, ending)
        except (ProtocolError, Refused) as error:
            self.reject(peer, error)
        except Exception:  # whatever one client's bytes have set off, the others go on
            log.exception(
                "Closing link client %s: the server failed on its message.", peer.channel.peer
            )
            self.dismiss(peer, *wire.SERVER_FAULT)

    def _hand_over(self, peer: Peer, message: dict[str, Any]) -> bool:
        kind, name = message.get("message_type"), message.get("feature")
        if not (type(kind) is str and kind == wire.USE_FEATURE):
            return False
        if not (type(name) is str and name in self._features):
            raise Refused(f"this server has no feature {name!r:.40}")
        self._unregister(peer)
        self._features[name](peer.channel, message)
        return True

    def _lose(self, peer: Peer, ending: Disconnected) -> None:
        if ending.code == 1000:
            log.info("Link client %s has left.", peer.channel.peer)
        elif ending.code == wire.TOO_BIG:
            self.faults += 1
            log.warning(
                "Closing link client %s: %s (link.max_frame_bytes).",
                peer.channel.peer,
                ending.reason,
            )
        else:
            log.warning("Lost link client %s: %s.", peer.channel.peer, ending)
        self.dismiss(peer, 1000, "")
