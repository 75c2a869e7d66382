"""A WebSocket connection that its caller's thread drives, with a deadline on every wait.

The `websockets` library does the handshake and the framing, through its sans-I/O protocol objects,
and this module moves their bytes. The library's threaded connection will not do, since its `send`
blocks with no deadline, which a robot's control loop must never do. Its asyncio one would cost two
hand-overs between threads for each step.
"""

import logging
import select
import socket
import ssl
import threading
from collections import deque
from contextlib import suppress
from time import monotonic

from websockets.frames import DATA_OPCODES, Frame, Opcode
from websockets.http11 import Request, Response
from websockets.protocol import Protocol, State

from greenroom_link.errors import Disconnected, ProtocolError

# At debug level the library logs the handshake, key and all. This logger has no parent from
# which it could inherit that level.
SILENT = logging.Logger("greenroom_link.websockets", logging.CRITICAL)

_NOT_READY = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_MAX_UNSENT_BYTES = 2**26
_READ_BYTES = 2**18  # above a TLS record's size, so that no part of one is left unseen by `poll`


class Channel:
    """Binary messages in both directions. One thread may send while another receives.

    `send`, `receive` and `close` wait; `post` and `poll` never do. Once the connection
    has ended they raise Disconnected, after any messages that came before the end.
    """

    def __init__(self, sock: socket.socket, protocol: Protocol, peer: str) -> None:
        sock.setblocking(False)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        self.peer = peer
        self.last_heard = monotonic()
        self._socket = sock
        self._protocol = protocol
        self._lock = threading.RLock()
        self._read_buffer = memoryview(bytearray(_READ_BYTES))
        self._unsent = bytearray()
        self._handshake: Request | Response | None = None
        self._fragments = bytearray()
        self._messages: deque[bytes | None] = deque()  # None stands for a text frame
        self._broken: str | None = None

    def fileno(self) -> int:
        """The socket's descriptor, or -1 once it has been released."""
        return self._socket.fileno()

    @property
    def has_unsent(self) -> bool:
        return bool(self._unsent)

    def post(self, *messages: bytes) -> None:
        """Queue messages, and write in one go as much as the socket takes."""
        with self._lock:
            self._raise_if_ended()
            for message in messages:
                self._protocol.send_binary(message)
            self.flush()

    def send(self, *messages: bytes, timeout: float) -> None:
        """Write messages. After a TimeoutError the rest of them stays queued."""
        deadline = monotonic() + timeout
        self.post(*messages)
        while self._unsent:
            self._wait(deadline)

    def poll(self, read: bool = True) -> bytes | None:
        """The next message if it is here, looking at the socket too when `read` is set."""
        with self._lock:
            if read and not self._messages:
                self._read()
            if not self._messages:
                self._raise_if_ended()
                return None
            message = self._messages.popleft()
        if message is None:
            raise ProtocolError("a text frame came where only binary ones are allowed")
        return message

    def receive(self, timeout: float) -> bytes:
        """The next message. A TimeoutError leaves the connection usable."""
        deadline = monotonic() + timeout
        while (message := self.poll(read=False)) is None:
            self._wait(deadline)
        return message

    def ping(self) -> None:
        """Ask for a sign of life, which will move `last_heard`."""
        with self._lock:
            self._raise_if_ended()
            self._protocol.send_ping(b"")
            self.flush()

    def receive_handshake(self, deadline: float) -> Request | Response:
        """The peer's half of the opening handshake."""
        self.flush()
        while self._handshake is None:
            if self._protocol.handshake_exc or self._broken:
                raise Disconnected(None, "the peer did not complete a WebSocket handshake")
            self._wait(deadline)
        handshake, self._handshake = self._handshake, None  # it holds the key
        return handshake

    def flush(self) -> None:
        """Write as much as the socket takes of what the protocol object has produced."""
        with self._lock:
            produced = self._protocol.data_to_send()
            if produced and len(self._unsent) > _MAX_UNSENT_BYTES:
                self._break("the peer does not read what it is sent")
            if self._broken:
                return
            for data in produced:
                self._unsent += data
            try:
                if self._unsent:
                    del self._unsent[: self._socket.send(self._unsent)]
            except _NOT_READY:
                pass
            except OSError:  # reading will tell why, and may yet find a close frame
                self._unsent.clear()

    def close(self, code: int = 1000, reason: str = "", timeout: float = 2.0) -> None:
        """Say why, give the peer `timeout` to hear it, and release the socket. Never raises."""
        deadline = monotonic() + timeout
        with self._lock:
            if self._protocol.state is State.OPEN:
                self._protocol.send_close(code, reason.encode()[:120].decode(errors="ignore"))
            self.flush()
        # Closing with bytes unread resets the connection, which can overtake the close frame.
        with suppress(TimeoutError):
            while not self._broken and (self._unsent or self._protocol.close_rcvd is None):
                if self._protocol.eof_sent and not self._unsent:
                    with suppress(OSError):
                        socket.socket.shutdown(self._socket, socket.SHUT_WR)
                self._wait(deadline)
                self._messages.clear()
        with self._lock:
            self._break("the connection was closed here")
            self._socket.close()

    def _wait(self, deadline: float) -> None:
        """Wait up to a second for the socket, then read and write what it allows."""
        left = deadline - monotonic()
        if left <= 0:
            raise TimeoutError(f"{self.peer} did not answer in time")
        with suppress(ValueError, OSError):  # closed by another thread; reading will say so
            if hasattr(select, "poll"):
                poller = select.poll()
                poller.register(self._socket, select.POLLIN | (select.POLLOUT * self.has_unsent))
                poller.poll(min(left, 1.0) * 1000)
            else:
                select.select([self._socket], [self._socket] * self.has_unsent, [], min(left, 1.0))
        self._read()

    def _read(self) -> None:
        with self._lock:
            if self._broken:
                return
            try:
                if size := self._socket.recv_into(self._read_buffer):
                    self.last_heard = monotonic()
                    self._protocol.receive_data(self._read_buffer[:size])  # type: ignore[arg-type]
                else:
                    self._break("the connection ended with no goodbye")
            except _NOT_READY:
                pass
            except OSError as error:
                self._break(f"the connection broke: {error}")
            for event in self._protocol.events_received():
                if not isinstance(event, Frame):
                    self._handshake = event
                elif event.opcode in DATA_OPCODES:
                    self._assemble(event)
            self.flush()

    def _assemble(self, frame: Frame) -> None:
        if frame.opcode is Opcode.TEXT:
            self._messages.append(None)
        elif not frame.fin:
            self._fragments += frame.data
        else:
            whole = self._fragments + frame.data if self._fragments else frame.data
            self._messages.append(bytes(whole))
            self._fragments.clear()

    def _break(self, reason: str) -> None:
        self._broken = self._broken or reason
        self._unsent.clear()

    def _raise_if_ended(self) -> None:
        if close := self._protocol.close_rcvd or self._protocol.close_sent:
            raise Disconnected(int(close.code), close.reason)
        if self._broken:
            raise Disconnected(None, self._broken)
