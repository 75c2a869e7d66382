"""Where a link is, and the key that opens it."""

import os
from dataclasses import dataclass
from urllib.parse import urlsplit

from greenroom_link.errors import LinkError

KEY_VARIABLE = "GREENROOM_LINK_KEY"


@dataclass(frozen=True)
class Address:
    host: str
    port: int
    tls: bool = False

    @classmethod
    def parse(cls, text: str) -> "Address":
        try:
            url = urlsplit(text if "://" in text else f"ws://{text}")
            if url.scheme in ("ws", "wss") and url.hostname and url.port:
                return cls(url.hostname, url.port, url.scheme == "wss")
        except ValueError:
            pass
        raise LinkError(f"The address is {text!r}; write HOST:PORT, or wss://HOST:PORT for TLS.")

    @property
    def host_and_port(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def __str__(self) -> str:
        return f"wss://{self.host_and_port}" if self.tls else self.host_and_port


def authorization(key: str | None) -> str | None:
    """The header's value for `key`, or else for the key in the environment, if there is one."""
    key = (key or os.environ.get(KEY_VARIABLE, "")).strip()
    if not (key.isascii() and key.isprintable()):
        raise LinkError(f"The key in {KEY_VARIABLE} must be made of printable ASCII characters.")
    return f"Api-Key {key}" if key else None
