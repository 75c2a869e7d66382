"""A server's listening socket, with its checks: TLS, the key and the limit on connections."""

import hmac
import logging
import selectors
import socket
import threading
from collections.abc import Callable
from hashlib import sha256
from http import HTTPStatus
from time import monotonic

from websockets.http11 import Request, Response
from websockets.server import ServerProtocol

from greenroom_link.address import Address, authorization
from greenroom_link.backoff import Backoff
from greenroom_link.channel import SILENT, Channel
from greenroom_link.errors import Disconnected, LinkError
from greenroom_link.port import PortSettings

log = logging.getLogger(__name__)

_HANDSHAKE_SECONDS = 5.0
_MAX_HANDSHAKES = 128


class Listener:
    """Hands each connection that passes to `admit`, which then owns it.

    Every handshake has a thread of its own, so a silent caller delays nobody.
    """

    def __init__(
        self, settings: PortSettings, key: str | None, admit: Callable[[Channel], None]
    ) -> None:
        settings.check(key)
        self._settings = settings
        self._admit = admit
        self._tls = settings.tls_context()
        header = authorization(key)
        self._digest = sha256(header.encode()).digest() if header else None
        where = Address(settings.host, settings.port or 0)
        family = socket.AF_INET6 if ":" in where.host else socket.AF_INET
        try:
            self._socket = socket.create_server((where.host, where.port), family=family)
        except OSError as error:
            raise LinkError(
                f"Cannot listen on {where}: {error.strerror}. Change link.host or link.port."
            ) from error
        self._socket.setblocking(False)
        host, port = self._socket.getsockname()[:2]
        self.address = Address(host, port, tls=self._tls is not None)
        self.refused = 0
        self.backoff = Backoff()
        self._admitted: list[Channel] = []
        self._lock = threading.Lock()
        self._handshakes = threading.BoundedSemaphore(_MAX_HANDSHAKES)
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._accept, name="link-listener", daemon=True)
        self._thread.start()

    def channels(self) -> list[Channel]:
        """Those admitted and not yet closed."""
        return [channel for channel in self._admitted if channel.fileno() >= 0]

    def close(self, code: int, reason: str) -> None:
        """Stop listening, and close every connection with this code and reason."""
        self._closed.set()
        with self._lock:
            closers = [close_soon(channel, code, reason) for channel in self.channels()]
        for thread in (self._thread, *closers):
            thread.join(_HANDSHAKE_SECONDS)

    def _accept(self) -> None:
        with self._socket, selectors.DefaultSelector() as selector:
            selector.register(self._socket, selectors.EVENT_READ)
            while not self._closed.is_set():
                if not selector.select(0.1):
                    continue
                try:
                    sock, peer = self._socket.accept()
                except OSError:  # the caller has gone, or descriptors have run out
                    self._closed.wait(0.1)
                    continue
                if self._handshakes.acquire(blocking=False):
                    arguments = (sock, str(Address(*peer[:2])))
                    threading.Thread(target=self._handshake, args=arguments, daemon=True).start()
                else:
                    self.refused += 1
                    sock.close()

    def _handshake(self, sock: socket.socket, peer: str) -> None:
        deadline = monotonic() + _HANDSHAKE_SECONDS
        try:
            if self._tls:
                sock.settimeout(_HANDSHAKE_SECONDS)
                sock = self._tls.wrap_socket(sock, server_side=True)
            protocol = ServerProtocol(max_size=self._settings.max_frame_bytes, logger=SILENT)
            channel = Channel(sock, protocol, peer)
            request = channel.receive_handshake(deadline)
            assert isinstance(request, Request)
            if protocol.eof_sent:  # the library has given up, and can send no response
                raise Disconnected(None, "a bad frame came before the handshake had ended")
            with self._lock:
                response = self._respond(protocol, request)
                protocol.send_response(response)
                if response.status_code == HTTPStatus.SWITCHING_PROTOCOLS:
                    channel.flush()
                    self._admitted = [*self.channels(), channel]
                    self._admit(channel)
                    return
            self._note_refusal(peer, response.reason_phrase)
            self._closed.wait(self.backoff.pause_for(peer))
            channel.flush()
            channel.close()
        except OSError as error:
            self._note_refusal(peer, str(error))
            sock.close()
        finally:
            self._handshakes.release()

    def _respond(self, protocol: ServerProtocol, request: Request) -> Response:
        offered = "".join(request.headers.get_all("Authorization")).encode(errors="replace")
        # Digests have one length, so the comparison gives away not even that of the key.
        if self._digest and not hmac.compare_digest(sha256(offered).digest(), self._digest):
            return protocol.reject(HTTPStatus.UNAUTHORIZED, "The key is wrong or missing.\n")
        if self._closed.is_set():
            return protocol.reject(HTTPStatus.SERVICE_UNAVAILABLE, "The server is closing.\n")
        if len(self.channels()) >= (limit := self._settings.max_connections):
            full = f"All {limit} places are taken (link.max_connections).\n"
            return protocol.reject(HTTPStatus.SERVICE_UNAVAILABLE, full)
        return protocol.accept(request)

    def _note_refusal(self, peer: str, cause: str) -> None:
        self.refused += 1
        if self.refused <= 20 or self.refused % 1000 == 0:  # a stranger must not fill the log
            log.warning("Refused %s (refusal %d): %s", peer, self.refused, cause)


def close_soon(channel: Channel, code: int, reason: str, pause: float = 0.0) -> threading.Thread:
    """Close a channel after `pause` seconds, without waiting for that or for its peer."""
    thread = threading.Timer(pause, channel.close, (code, reason))
    thread.daemon = True
    thread.start()
    return thread
