"""Opening a connection for the `greenroom-robot` feature."""

from dataclasses import dataclass
from typing import Any

from actors.robot.card import PolicyCard
from actors.robot.protocol import FEATURE, VERSION, message
from greenroom_link import messages as wire
from greenroom_link.channel import Channel
from greenroom_link.codec import unpack
from greenroom_link.dial import connect
from greenroom_link.errors import Disconnected, LinkError

_DIAL_SECONDS = 10.0
REDIAL_SECONDS = 0.5


@dataclass(frozen=True)
class Welcome:
    run_id: str
    card: PolicyCard


@dataclass(frozen=True)
class LinkAddress:
    """The `link` section of `attach`."""

    address: str | None = None
    ca_file: str | None = None  # the certificate to trust, which turns TLS on
    timeout: float = 2.0  # seconds of silence after which the link counts as lost

    def dial(self, purpose: str, run_id: str | None, **fields: Any) -> tuple[Channel, Welcome]:
        """Raises OSError when it is worth trying again, and LinkError when it is not."""
        assert self.address is not None
        channel, metadata = connect(self.address, ca_file=self.ca_file, timeout=_DIAL_SECONDS)
        try:
            if FEATURE not in metadata.get("features", ()):
                raise LinkError(f"The server at {self.address} does not take robots.")
            opening = {"feature": FEATURE, "version": VERSION, "purpose": purpose, **fields}
            channel.send(message(wire.USE_FEATURE, **opening), timeout=_DIAL_SECONDS)
            reply = unpack(channel.receive(_DIAL_SECONDS))
            # Neither its actions nor this robot's episodes belong to a run that was never checked.
            if run_id not in (None, reply["run_id"]):
                raise LinkError(f"Another run now listens at {self.address}. Attach to it afresh.")
            return channel, Welcome(reply["run_id"], PolicyCard.from_json(reply["card"]))
        except BaseException as error:
            channel.close(timeout=0)
            if isinstance(error, Disconnected) and error.code == wire.REFUSED:
                raise LinkError(f"{self.address} refuses this robot: {error.reason}") from error
            raise
