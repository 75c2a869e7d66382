"""The rows of a fixed-size vector environment, filled by whichever clients are connected."""

import logging
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic

import numpy as np

from greenroom_link import messages as wire
from greenroom_link.errors import LinkError, Refused
from greenroom_link.messages import Arrays, Field
from greenroom_link.port import PortSettings
from greenroom_link.router import ConnectionRouter, Peer
from greenroom_link.server_session import Feedback, Infer, ServerSession, metadata

log = logging.getLogger(__name__)


@dataclass(eq=False)
class PoolClient:
    """A client, and the rows that its environments fill."""

    peer: Peer
    slots: np.ndarray  # [n] as its first infer listed them
    rows: np.ndarray | slice | None = None  # None while it waits for room
    infer: Infer | None = None  # not yet answered
    feedback: Feedback | None = None  # on the last answer
    is_gone: bool = False


class ClientPool:
    """Gives rows to clients as they arrive, and keeps the others waiting as spares.

    It works in its caller's thread, which saves a hand-over on every step. While the caller is
    away learning, a second thread greets clients and answers their pings. Hold `lock` around every
    call but `close`.
    """

    def __init__(
        self,
        size: int,
        fields: Mapping[str, Field],
        action_dim: int,
        settings: PortSettings,
        key: str | None,
        patience: float,
    ) -> None:
        self.active: list[PoolClient] = []  # those that have rows
        self._size, self._fields, self._patience = size, fields, patience
        self._free = list(range(size))
        self._clients: dict[Peer, PoolClient] = {}  # those connected, in order of arrival
        greeting = metadata(fields, 1, action_dim)
        self._router = ConnectionRouter(
            settings, key, lambda: (ServerSession(fields, settings.max_envs), greeting)
        )
        self.address = self._router.listener.address
        self.lock = threading.Lock()
        self._closed = threading.Event()
        threading.Thread(target=self._keep_alive, name="link-keep-alive", daemon=True).start()

    def play(self, clients: list[PoolClient], actions: np.ndarray) -> None:
        """Send these clients their rows of `[size, ...]`."""
        for client in clients:
            client.infer = client.feedback = None
            self._router.answer(client.peer, actions[None, client.rows])

    def await_requests(self) -> None:
        """Wait until every active client has asked again, gone or passed its deadline."""
        while not all(client.infer or client.is_gone for client in self.active):
            self._listen(0.25)

    def fill(self) -> None:
        """Give the rows of those who have gone to others, waiting for as many as are needed.

        One who goes during the wait keeps its rows, so that the next step ends its episodes.
        """
        for client in [client for client in self.active if client.is_gone]:
            self.active.remove(client)
            self._free = sorted([*self._free, *np.arange(self._size)[client.rows].tolist()])
        start = reminded = monotonic()
        while self._free and not self._assign_rows():
            lacking = f"{len(self._free)} of {self._size} environments"
            if monotonic() - start > self._patience:
                raise LinkError(f"{lacking} have no client after {self._patience:g} s.")
            if monotonic() - reminded > 10:
                log.warning("Waiting on %s for clients to bring %s.", self.address, lacking)
                reminded = monotonic()
            self._listen(0.25)

    def dismiss(self, client: PoolClient) -> None:
        """Make a client begin its episodes again, which it does by reconnecting."""
        self._router.dismiss(client.peer, *wire.RESYNC)
        client.is_gone = True

    def observation(self) -> Arrays:
        """`[size, ...]`, what the active clients have asked about. Not to be written to."""
        infers = [(client.rows, client.infer) for client in self.active if client.infer]
        if len(self.active) == 1:
            return infers[0][1].observation
        whole = {key: np.empty((self._size, *f.shape), f.dtype) for key, f in self._fields.items()}
        for rows, infer in infers:
            for key, value in infer.observation.items():
                whole[key][rows] = value
        return whole

    def row_of(self, client: PoolClient, slot: int) -> int:
        return int(np.arange(self._size)[client.rows][slot])

    def close(self, finished: bool) -> None:
        if not self._closed.is_set():
            self._closed.set()
            with self.lock:
                self._router.close(*(wire.STOP if finished else wire.RESYNC))

    def _assign_rows(self) -> bool:
        for client in self._clients.values():
            count = len(client.slots)
            if client.rows is None and not client.is_gone and count <= len(self._free):
                rows, self._free = self._free[:count], self._free[count:]
                is_run = rows[-1] - rows[0] == count - 1  # a slice is the faster index
                client.rows = slice(rows[0], rows[-1] + 1) if is_run else np.array(rows)
                self.active.append(client)
        return not self._free

    def _listen(self, timeout: float) -> None:
        if self._closed.is_set():
            raise LinkError("This environment has been closed.")
        for peer, event in self._router.poll(timeout):
            if event is None:
                if peer in self._clients:
                    self._clients.pop(peer).is_gone = True
                continue
            client = self._clients.get(peer) or self._clients.setdefault(
                peer, PoolClient(peer, event.slots)
            )
            is_same = event.slots is client.slots or np.array_equal(event.slots, client.slots)
            if not (is_same and len(event.slots)):
                refusal = "this trainer needs all of a client's environments in every message"
                self._router.reject(peer, Refused(refusal))
                client.is_gone = True
            elif isinstance(event, Infer):
                client.infer = event
            else:
                client.feedback = event

    def _keep_alive(self) -> None:
        while not self._closed.wait(0.1):
            if self.lock.acquire(blocking=False):
                try:
                    with suppress(LinkError):  # closed meanwhile
                        self._listen(0)
                finally:
                    self.lock.release()
