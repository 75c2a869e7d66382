"""What can go wrong on a link."""


class LinkError(RuntimeError):
    """The link cannot be used, and trying again would not help."""


class ProtocolError(LinkError):
    """A message broke the wire format."""


class Refused(LinkError):
    """The client is well-formed, but asks for what this server will never give."""


class Disconnected(ConnectionError):
    """The connection has ended. `code` is None unless one side closed it on purpose."""

    def __init__(self, code: int | None, reason: str) -> None:
        super().__init__(code, reason)
        self.code = code
        self.reason = reason

    def __str__(self) -> str:
        return (
            self.reason if self.code is None else f"closed with {self.code} {self.reason}".strip()
        )
