"""Opening a connection to a server."""

import socket
import ssl
from http import HTTPStatus
from time import monotonic
from typing import Any

from websockets.client import ClientProtocol
from websockets.http11 import Response
from websockets.uri import WebSocketURI

from greenroom_link.address import KEY_VARIABLE, Address, authorization
from greenroom_link.channel import SILENT, Channel
from greenroom_link.codec import unpack
from greenroom_link.errors import Disconnected, LinkError, ProtocolError

_MAX_FRAME_BYTES = 2**28


def connect(
    address: str, *, key: str | None = None, ca_file: str | None = None, timeout: float = 10.0
) -> tuple[Channel, dict[str, Any]]:
    """A channel to `address`, and the `data` of the server's metadata.

    Raises OSError when it is worth trying again, and LinkError when it is not. The key defaults
    to GREENROOM_LINK_KEY. `ca_file` names the certificate to trust, and turns TLS on.
    """
    where = Address.parse(address)
    header = authorization(key)
    context = _trusting(ca_file) if where.tls or ca_file else None
    deadline = monotonic() + timeout
    sock = socket.create_connection((where.host, where.port), timeout)
    if context:
        try:
            sock = context.wrap_socket(sock, server_hostname=where.host)
        except ssl.SSLCertVerificationError as error:
            raise LinkError(
                f"The certificate of {where} is not trusted: {error.verify_message}. "
                "Give the file that vouches for it as --ca-file."
            ) from error

    uri = WebSocketURI(context is not None, where.host, where.port, "/", "")
    protocol = ClientProtocol(uri, max_size=_MAX_FRAME_BYTES, logger=SILENT)
    request = protocol.connect()
    if header:
        request.headers["Authorization"] = header
    protocol.send_request(request)
    channel = Channel(sock, protocol, str(where))
    try:
        response = channel.receive_handshake(deadline)
        if protocol.handshake_exc and isinstance(response, Response):
            raise _refusal(response, where)
        first = unpack(channel.receive(deadline - monotonic()))
        if first.get("message_type") != "metadata" or not isinstance(first.get("data"), dict):
            raise ProtocolError(f"{where} did not begin with its metadata")
    except BaseException:
        channel.close(timeout=0)
        raise
    return channel, first["data"]


def _trusting(ca_file: str | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise LinkError(f"The certificate file {ca_file} cannot be read: {error}") from error


def _refusal(response: Response, where: Address) -> Exception:
    if response.status_code == HTTPStatus.UNAUTHORIZED:
        return LinkError(f"{where} refused the key. Set {KEY_VARIABLE} to the run's key.")
    answer = f"{where} answered {response.status_code} {response.reason_phrase}"
    if response.status_code >= 500:
        return Disconnected(
            None, f"{answer}: {response.body[:200].decode(errors='replace').strip()}"
        )
    return LinkError(f"{answer}, so it is not a link's port.")
