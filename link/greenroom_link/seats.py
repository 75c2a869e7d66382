"""A fixed number of rows, filled by the environments of whichever clients are connected."""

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
from greenroom_link.session import Feedback, Infer, Session, metadata
from greenroom_link.switchboard import Peer, Switchboard

log = logging.getLogger(__name__)


@dataclass(eq=False)
class Guest:
    peer: Peer
    slots: np.ndarray  # [n] as its first infer listed them
    rows: np.ndarray | slice | None = None  # None while it waits for room
    infer: Infer | None = None  # not yet answered
    feedback: Feedback | None = None  # on the last answer
    is_gone: bool = False


class Seats:
    """Works in its caller's thread, which saves a hand-over on every step.

    While the caller is away learning, a second thread greets clients and answers their pings.
    Hold `lock` around every call but `close`.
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
        self.seated: list[Guest] = []
        self._size, self._fields, self._patience = size, fields, patience
        self._free = list(range(size))
        self._guests: dict[Peer, Guest] = {}  # those connected, in order of arrival
        greeting = metadata(fields, 1, action_dim)
        self._board = Switchboard(
            settings, key, lambda: (Session(fields, settings.max_envs), greeting)
        )
        self.address = self._board.listener.address
        self.lock = threading.Lock()
        self._closed = threading.Event()
        threading.Thread(target=self._keep_alive, name="link-keep-alive", daemon=True).start()

    def play(self, guests: list[Guest], actions: np.ndarray) -> None:
        """Send these guests their rows of `[size, ...]`."""
        for guest in guests:
            guest.infer = guest.feedback = None
            self._board.answer(guest.peer, actions[None, guest.rows])

    def await_turn(self) -> None:
        """Wait until everyone seated has asked again or gone. The port's deadlines bound this."""
        while not all(guest.infer or guest.is_gone for guest in self.seated):
            self._listen(0.25)

    def fill(self) -> None:
        """Give the rows of those who have gone to others, waiting for as many as are needed.

        One who goes during the wait keeps its rows, so that the next step ends its episodes.
        """
        for guest in [guest for guest in self.seated if guest.is_gone]:
            self.seated.remove(guest)
            self._free = sorted([*self._free, *np.arange(self._size)[guest.rows].tolist()])
        start = reminded = monotonic()
        while self._free and not self._seat():
            lacking = f"{len(self._free)} of {self._size} environments"
            if monotonic() - start > self._patience:
                raise LinkError(f"{lacking} have no client after {self._patience:g} s.")
            if monotonic() - reminded > 10:
                log.warning("Waiting on %s for clients to bring %s.", self.address, lacking)
                reminded = monotonic()
            self._listen(0.25)

    def dismiss(self, guest: Guest) -> None:
        """Make a client begin its episodes again, which it does by reconnecting."""
        self._board.dismiss(guest.peer, *wire.RESYNC)
        guest.is_gone = True

    def observation(self) -> Arrays:
        """`[size, ...]`, what everyone seated has asked about. Not to be written to."""
        infers = [(guest.rows, guest.infer) for guest in self.seated if guest.infer]
        if len(self.seated) == 1:
            return infers[0][1].observation
        whole = {key: np.empty((self._size, *f.shape), f.dtype) for key, f in self._fields.items()}
        for rows, infer in infers:
            for key, value in infer.observation.items():
                whole[key][rows] = value
        return whole

    def row_of(self, guest: Guest, slot: int) -> int:
        return int(np.arange(self._size)[guest.rows][slot])

    def close(self, finished: bool) -> None:
        if not self._closed.is_set():
            self._closed.set()
            with self.lock:
                self._board.close(*(wire.STOP if finished else wire.RESYNC))

    def _seat(self) -> bool:
        for guest in self._guests.values():
            count = len(guest.slots)
            if guest.rows is None and not guest.is_gone and count <= len(self._free):
                rows, self._free = self._free[:count], self._free[count:]
                is_run = rows[-1] - rows[0] == count - 1  # a slice is the faster index
                guest.rows = slice(rows[0], rows[-1] + 1) if is_run else np.array(rows)
                self.seated.append(guest)
        return not self._free

    def _listen(self, timeout: float) -> None:
        if self._closed.is_set():
            raise LinkError("This environment has been closed.")
        for peer, event in self._board.poll(timeout):
            if event is None:
                if peer in self._guests:
                    self._guests.pop(peer).is_gone = True
                continue
            guest = self._guests.get(peer) or self._guests.setdefault(
                peer, Guest(peer, event.slots)
            )
            is_same = event.slots is guest.slots or np.array_equal(event.slots, guest.slots)
            if not (is_same and len(event.slots)):
                refusal = "this trainer needs all of a client's environments in every message"
                self._board.reject(peer, Refused(refusal))
                guest.is_gone = True
            elif isinstance(event, Infer):
                guest.infer = event
            else:
                guest.feedback = event

    def _keep_alive(self) -> None:
        while not self._closed.wait(0.1):
            if self.lock.acquire(blocking=False):
                try:
                    with suppress(LinkError):  # closed meanwhile
                        self._listen(0)
                finally:
                    self.lock.release()
