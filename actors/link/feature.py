"""Further protocols on a link server's port, beside PlugRL's infer, action and feedback.

A `ProtocolFeature` is listed in `metadata.features`. A client asks for it with its first message,
`{"message_type": "use-feature", "feature": NAME, ...}`. By then it has passed TLS, the key and the
limit on connections, and its frames stay limited in size. The connection is then the feature's
alone: no turn-taking, feedback timeout or pacing applies to it. On the client's side:

    channel, metadata = greenroom_link.dial.connect(address)
    channel.send(pack({"message_type": USE_FEATURE, "feature": NAME}), timeout=5)
"""

from dataclasses import dataclass
from typing import Any, Protocol

from greenroom_link.channel import Channel
from policies.snapshot import Snapshot


@dataclass
class Snapshots:
    """Kept up to date by the server. Any thread may read it."""

    latest: Snapshot
    best: Snapshot | None = None  # None until one has been evaluated


class ProtocolFeature(Protocol):
    name: str

    def serve(self, channel: Channel, opening: dict[str, Any], snapshots: Snapshots) -> None:
        """Talk to one client, in a thread of that connection's own, with `opening` as its request.

        Returning closes the connection. So does raising: a ProtocolError as a resync, Refused
        with its text as the reason, anything else as the server's fault. When the server closes,
        so does the channel, and its calls raise Disconnected.
        """
