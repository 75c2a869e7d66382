"""Who may use the console: where it listens, its key, and the origins that it answers."""

import hmac
import ipaddress
import os
import re
import secrets
import socket
import ssl
from dataclasses import dataclass
from hashlib import sha256
from typing import Annotated

from annotated_types import Interval

from greenroom_link.errors import LinkError
from greenroom_link.port import PortSettings
from robots.errors import InputError

KEY_VARIABLE = "GREENROOM_CONSOLE_KEY"
_SHORTEST_KEY, _LONGEST_KEY = 12, 128
_EASY_TO_TYPE = "abcdefghjkmnpqrstuvwxyz23456789"
_HOST = re.compile(r"([\w.-]+|\[[0-9a-fA-F:.]+\])(?::\d+)?", re.ASCII)


@dataclass(frozen=True)
class ConsoleSettings:
    """The `console` section of `attach`."""

    port: Annotated[int, Interval(ge=0, lt=2**16)] | None = None
    host: str = "127.0.0.1"
    timeout: Annotated[float, Interval(ge=0.5, le=10)] = 2.0
    cert_file: str | None = None
    private_key_file: str | None = None

    @property
    def scheme(self) -> str:
        return "https" if self.cert_file else "http"

    def listen(self) -> socket.socket:
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            return socket.create_server((self.host, self.port or 0), family=family)
        except OSError as error:
            raise InputError(
                f"The console cannot listen on {self.host}, port {self.port}: {error.strerror}. "
                "Change console.host or console.port."
            ) from error

    def tls_context(self) -> ssl.SSLContext | None:
        files = PortSettings(cert_file=self.cert_file, private_key_file=self.private_key_file)
        try:
            return files.tls_context()
        except LinkError as error:
            raise InputError(
                f"console.cert_file={self.cert_file} and console.private_key_file must be a PEM "
                f"certificate and its key: {error.__cause__ or 'there is no certificate'}."
            ) from error

    def admits(self, hosts: list[str], origins: list[str]) -> bool:
        """Of a request's `Host` and `Origin` headers. Only browsers send the second."""
        if len(hosts) != 1 or not (host := _HOST.fullmatch(hosts[0])):
            return False
        # Another site can point a name of its own at this machine, and so pass for one origin.
        if _is_loopback(self.host) and not _is_loopback(host[1].strip("[]")):
            return False
        return origins in ([], [f"{self.scheme}://{host[0]}"])


def own_key() -> str | None:
    """The key that the user has set, if any."""
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if key and not (_SHORTEST_KEY <= len(key) <= _LONGEST_KEY and key.isprintable()):
        raise InputError(
            f"{KEY_VARIABLE} must have {_SHORTEST_KEY} to {_LONGEST_KEY} printable characters. "
            "Unset it to have a key made."
        )
    return key or None


def new_key() -> str:
    """79 bits."""
    groups = ("".join(secrets.choice(_EASY_TO_TYPE) for _ in range(4)) for _ in range(4))
    return "-".join(groups)


def is_the_key(offered: str, key: str) -> bool:
    digests = [sha256(text.encode(errors="replace")).digest() for text in (offered, key)]
    return hmac.compare_digest(*digests)


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
