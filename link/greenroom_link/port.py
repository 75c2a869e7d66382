"""The settings of a server's port, and the check that they are safe."""

import ipaddress
import ssl
from dataclasses import dataclass

from greenroom_link.address import KEY_VARIABLE, authorization
from greenroom_link.errors import LinkError


@dataclass(frozen=True)
class PortSettings:
    """Where a server listens, and how much it accepts."""

    host: str = "127.0.0.1"
    port: int | None = None  # 0 takes any free port
    cert_file: str | None = None  # a PEM certificate chain, which turns TLS on
    private_key_file: str | None = None  # its private key, unless cert_file holds that too
    max_connections: int = 64
    max_envs: int = 1024  # on one connection
    max_frame_bytes: int = 64 * 2**20
    feedback_timeout: float = 60.0  # seconds from an action to its feedback

    def check(self, key: str | None) -> None:
        """Raise LinkError unless it is possible and safe to listen like this."""
        if self.port is not None and not 0 <= self.port < 2**16:
            raise LinkError(f"link.port is {self.port}; it must be from 0 to 65535.")
        for name in ("max_connections", "max_envs", "max_frame_bytes", "feedback_timeout"):
            if not getattr(self, name) > 0:
                raise LinkError(f"link.{name} is {getattr(self, name)}; it must be above 0.")
        if authorization(key) is None and not _is_loopback(self.host):
            raise LinkError(
                f"link.host is {self.host!r}, which other machines can reach, and there is no key. "
                f"Set {KEY_VARIABLE} to a secret here and for each client, or use 127.0.0.1."
            )
        self.tls_context()

    def tls_context(self) -> ssl.SSLContext | None:
        if self.cert_file is None:
            if self.private_key_file is not None:
                raise LinkError("link.private_key_file is set, so link.cert_file is needed too.")
            return None
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            # With no password given, OpenSSL would wait for one at the terminal.
            context.load_cert_chain(self.cert_file, self.private_key_file, password="")
        except OSError as error:
            raise LinkError(
                f"link.cert_file ({self.cert_file}) and link.private_key_file "
                f"({self.private_key_file}) must be a PEM certificate and its key: {error}"
            ) from error
        return context


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
