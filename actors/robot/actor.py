"""The robot actor: the link's server, with the `greenroom-robot` feature."""

import logging
import shlex
import socket
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

from actors.link.feature import Delivery, Snapshots
from actors.link.server import LinkServer
from actors.robot.card import PolicyCard
from actors.robot.inbox import Arrival, Inbox
from actors.robot.protocol import (
    FEATURE,
    HEARTBEAT_SECONDS,
    ROLES,
    SERVED_VERSIONS,
    VERSION,
    Tally,
    message,
)
from actors.robot.seat import RobotPlan, Seat
from greenroom_link.address import KEY_VARIABLE
from greenroom_link.channel import Channel
from greenroom_link.codec import unpack
from greenroom_link.errors import Disconnected, ProtocolError, Refused
from policies.snapshot import Snapshot
from robots.spec import RobotSpec

log = logging.getLogger(__name__)

_SILENT_SECONDS = 10.0
# Those of version 2, and of version 1.
_TALLY_KEYS = (vars(Tally()).keys(), vars(Tally()).keys() - {"steps", "changed_goals"})


@dataclass(frozen=True)
class News:
    arrivals: list[Arrival]  # all that have not been acknowledged
    tallies: dict[str, Tally]  # of every robot that has attached
    attached: int
    scorers: int  # those attached, not frozen, and driven by the policy


class RobotActor(LinkServer):
    """Serves plain clients as its base does. Robots are never paced: they cannot wait."""

    def __init__(self, plan: RobotPlan, card: PolicyCard, *arguments: Any) -> None:
        """`arguments` are those of `LinkServer`, up to its device."""
        self._desk = RobotDesk(plan, card)
        self._takes_goals = card.spec.action.max_step is not None
        super().__init__(*arguments, device=plan.device, features=[self._desk])  # type: ignore[misc]

    def instructions(self) -> list[str]:
        """The command that attaches a robot, if the policy is for one that takes joint goals."""
        if not self._takes_goals:
            return super().instructions()
        address = self._router.listener.address
        host = socket.gethostname() if address.host in ("0.0.0.0", "::") else self._settings.host
        words = ["python", "-m", "launch", "attach", f"link.address={replace(address, host=host)}"]
        if self._settings.cert_file:
            words.append(f"link.ca_file={self._settings.cert_file}")
        words += ["robot=so101_real", "robot.port=/dev/ttyACM0", "robot.id=MY_ARM"]
        return [f"{KEY_VARIABLE}=... " * self._needs_key + shlex.join(words)]

    def news(self, stored: Iterable[str], final: Snapshot | None) -> News:
        """Acknowledge the `stored` episodes. Robots turn to scoring a `final` snapshot."""
        self._desk.final = final and final.with_frozen(self._snapshots.latest)
        self._desk.inbox.acknowledge(stored)
        seats = self._desk.seats.copy()
        attached = [seat for seat in seats.values() if seat.connections]
        return News(
            self._desk.inbox.waiting(),
            {name: seat.tally for name, seat in seats.items()},
            len(attached),
            sum(seat.role != "record" and not seat.tally.frozen for seat in attached),
        )


class RobotDesk:
    """The feature. Episodes leave through `RobotActor.news`, since a `Delivery` can be lost."""

    name = FEATURE

    def __init__(self, plan: RobotPlan, card: PolicyCard) -> None:
        self._plan, self._card = plan, card
        self.inbox = Inbox(card.spec)
        self.seats: dict[str, Seat] = {}
        self.final: Snapshot | None = None

    def waiting_steps(self) -> int:
        return 0

    def take(self, oldest_version: int | None) -> Delivery:
        return Delivery()

    def serve(self, channel: Channel, opening: dict[str, Any], snapshots: Snapshots) -> None:
        if opening.get("version") not in SERVED_VERSIONS:
            raise Refused(f"the run speaks version {VERSION} of {FEATURE}: install its Greenroom")
        purpose = opening.get("purpose")
        seat = self._seat_for(opening) if purpose == "control" else None
        missing = PolicyCard.of(snapshots.latest).missing_statistics
        card = replace(self._card, missing_statistics=missing).to_json()
        channel.post(message("welcome", run_id=self._plan.run_id, card=card))
        with _heartbeats(channel):
            if seat:
                self._drive(channel, seat, snapshots)
            elif purpose == "upload":
                self.inbox.serve(channel)

    def _seat_for(self, opening: dict[str, Any]) -> Seat:
        name, role = opening.get("name"), opening.get("role")
        if type(name) is not str or role not in ROLES:
            raise ProtocolError("a robot needs a name and a role")
        try:
            offered = RobotSpec.from_json(opening["spec"])
        except (KeyError, TypeError, AttributeError) as error:
            raise ProtocolError(f"the robot's spec cannot be read: {error!r:.100}") from error
        if problems := self._card.spec.mismatches(offered, self._card.needs(role)):
            raise Refused(problems[0])
        if name not in self.seats:
            self.seats[name] = Seat(name, role, opening.get("snapshot") == "best", self._plan)
        return self.seats[name]

    def _drive(self, channel: Channel, seat: Seat, snapshots: Snapshots) -> None:
        log.info("A robot at %s has attached to %s.", channel.peer, seat.role)
        seat.connections += 1
        try:
            while True:
                fields = unpack(channel.receive(_SILENT_SECONDS))
                match fields.get("message_type"), fields.get("completed"):
                    case "infer", _:
                        channel.post(message("action", **vars(seat.infer(fields))))
                        seat.refresh(snapshots.latest)
                    case "begin", int(completed):
                        orders = seat.begin(completed, snapshots, self.final)
                        channel.post(message("orders", **vars(orders)))
                    case "heartbeat", _:
                        seat.tally = _read_tally(fields)
                    case kind, _:
                        raise ProtocolError(f"a robot cannot send this {kind!r:.40}")
        except TimeoutError:
            log.warning("The robot at %s has fallen silent.", channel.peer)
        finally:
            seat.connections -= 1


def _read_tally(fields: dict[str, Any]) -> Tally:
    counts = fields.get("tally")
    if not isinstance(counts, dict) or counts.keys() not in _TALLY_KEYS:
        raise ProtocolError("a heartbeat needs its tally")
    if not all(isinstance(count, int) for count in counts.values()):
        raise ProtocolError("a tally holds whole numbers")
    return Tally(**counts)


@contextmanager
def _heartbeats(channel: Channel) -> Iterator[None]:
    """From their own thread, so that a slow policy is not taken for a dead link."""
    done = threading.Event()

    def beat() -> None:
        with suppress(Disconnected):
            while not done.wait(HEARTBEAT_SECONDS):
                channel.post(message("heartbeat"))

    threading.Thread(target=beat, name="robot-heartbeat", daemon=True).start()
    try:
        yield
    finally:
        done.set()
