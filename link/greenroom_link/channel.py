"""One WebSocket, driven by its caller's thread, with a deadline on every wait.

It is built on the protocol objects of the `websockets` library, whose ready-made connections would
hand each message from one thread or task to another.
"""

import logging
import select
import socket
import ssl
import threading
from collections import deque
from contextlib import suppress
from time import monotonic

from websockets.frames import Frame, Opcode
from websockets.http11 import Request, Response
from websockets.protocol import Protocol, Side, State

from greenroom_link.errors import Disconnected, ProtocolError
from greenroom_link.framing import Inbox, framed

# At debug level the library logs the handshake, key and all. This logger has no parent from
# which it could inherit that level.
SILENT = logging.Logger("greenroom_link.websockets", logging.CRITICAL)

_NOT_READY = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_MAX_UNSENT_BYTES = 2**26


class Channel:
    """Binary messages in both directions. One thread may send while another receives.

    `send`, `receive` and `close` wait; `post` and `poll` never do. Once the connection
    has ended they raise Disconnected, after any messages that came before the end.
    """

    def __init__(
        self, sock: socket.socket, protocol: Protocol, peer: str, max_frame_bytes: int
    ) -> None:
        sock.setblocking(False)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        self.peer = peer
        self.last_heard = monotonic()
        self._socket = sock
        self._protocol = protocol
        self._lock = threading.RLock()
        self._is_client = protocol.side is Side.CLIENT
        self._inbox = Inbox(not self._is_client, max_frame_bytes)
        self._unsent = bytearray()
        self._is_opening = True
        self._opening: Request | Response | None = None
        self._parts: bytearray | None = None  # of a message that comes in fragments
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
            self._write(framed(messages, self._is_client))

    def send(self, *messages: bytes, timeout: float) -> None:
        """Write messages. After a TimeoutError the rest of them stays queued."""
        deadline = monotonic() + timeout
        self.post(*messages)
        while self._unsent:
            self._wait(deadline)
            self._read()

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
            self._read()
        return message

    def ping(self) -> None:
        """Ask for a sign of life, which will move `last_heard`."""
        with self._lock:
            self._raise_if_ended()
            self._protocol.send_ping(b"")
            self.flush()

    def receive_opening(self, deadline: float) -> Request | Response:
        """The peer's half of the opening handshake."""
        self.flush()
        while self._opening is None:
            if self._protocol.handshake_exc or self._broken:
                raise Disconnected(None, "the peer did not complete a WebSocket handshake")
            self._wait(deadline)
            self._read()
        opening, self._opening = self._opening, None
        return opening

    def flush(self) -> None:
        """Write what the protocol object has queued, and anything left over from before."""
        with self._lock:
            self._write(b"".join(self._protocol.data_to_send()))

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
                self._read()
                self._messages.clear()
        with self._lock:
            self._break("the connection was closed here")
            self._socket.close()

    def _wait(self, deadline: float) -> None:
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

    def _write(self, data: bytes) -> None:
        if len(self._unsent) > _MAX_UNSENT_BYTES:
            self._break("the peer does not read what it is sent")
            return
        if self._unsent:
            self._unsent += data
        waiting = self._unsent or data
        try:
            sent = self._socket.send(waiting) if waiting else 0
        except _NOT_READY:
            sent = 0
        except OSError:
            sent = len(waiting)  # reading will tell why, and may yet find a close frame
        if self._unsent:
            del self._unsent[:sent]
        elif sent < len(data):
            self._unsent += memoryview(data)[sent:]

    def _read(self) -> None:
        with self._lock:
            if self._broken:
                return
            try:
                if self._inbox.read_from(self._socket):
                    self.last_heard = monotonic()
                    self._sort_inbox()
                else:
                    self._break("the connection ended with no goodbye")
            except _NOT_READY:
                pass
            except OSError as error:
                self._break(f"the connection broke: {error}")
            if self._unsent:
                self.flush()

    def _sort_inbox(self) -> None:
        if self._protocol.eof_sent:  # refused or failed: nothing more is kept
            self._inbox.clear()
        while self._is_opening and (line := self._inbox.next_line()):
            self._hand_to_library(line)
        while found := self._inbox.next_frame(in_fragments=self._parts is not None):
            is_message, data = found
            if is_message and self._protocol.state is State.OPEN:
                self._messages.append(data)
            elif not is_message:
                self._hand_to_library(data)

    def _hand_to_library(self, data: bytes) -> None:
        self._protocol.receive_data(data)
        for event in self._protocol.events_received():
            if not isinstance(event, Frame):
                self._opening, self._is_opening = event, False
            elif event.opcode is Opcode.TEXT:
                self._messages.append(None)
            elif event.opcode in (Opcode.BINARY, Opcode.CONT):
                self._parts = self._parts or bytearray()
                self._parts += event.data
                if event.fin:
                    self._messages.append(bytes(self._parts))
                    self._parts = None
        self.flush()

    def _break(self, reason: str) -> None:
        self._broken = self._broken or reason
        self._unsent.clear()

    def _raise_if_ended(self) -> None:
        if close := self._protocol.close_rcvd or self._protocol.close_sent:
            raise Disconnected(int(close.code), close.reason)
        if self._broken:
            raise Disconnected(None, self._broken)
