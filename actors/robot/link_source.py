"""The hardware process's end of the link: dialling a run, and the control connection."""

import logging
import threading
from contextlib import suppress
from dataclasses import asdict, dataclass
from time import monotonic
from typing import Any

from actors.robot.card import PolicyCard
from actors.robot.protocol import (
    FEATURE,
    HEARTBEAT_SECONDS,
    VERSION,
    Answer,
    Orders,
    Tally,
    message,
)
from actors.robot.source import LinkLost, RunOver
from greenroom_link import messages as wire
from greenroom_link.channel import Channel
from greenroom_link.codec import unpack
from greenroom_link.dial import connect
from greenroom_link.errors import Disconnected, LinkError
from robots.hardware.health import Fault
from robots.spec import Arrays

log = logging.getLogger(__name__)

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


class LinkSource:
    """The control loop drives the socket itself, without waiting. Only dialling has a thread."""

    def __init__(self, link: LinkAddress, run_id: str, introduction: dict[str, Any]) -> None:
        self._link, self._run_id, self._introduction = link, run_id, introduction
        self._channel: Channel | None = self._dial()
        self._dialled: Channel | None = None  # from the dialling thread
        self._ending: Exception = LinkLost("the link is lost")
        self._closed = threading.Event()
        self._next_heartbeat = 0.0
        self._awaits_orders = False
        self._orders: Orders | None = None
        self._answer: Answer | None = None

    @property
    def was_up(self) -> bool:
        """When it was last looked at."""
        return self._channel is not None

    def keep_up(self, tally: Tally) -> None:
        if self._dialled is not None:
            self._channel, self._dialled = self._dialled, None
            log.info("The link is back.")
        while self._receive(0):
            pass
        if monotonic() - self._open().last_heard > self._link.timeout:
            raise self._lose(f"nothing has been heard for {self._link.timeout:g} s")
        if tally.frozen:  # orders that were given before a freeze are out of date after it
            self._awaits_orders, self._orders = False, None
        if monotonic() >= self._next_heartbeat:
            self._next_heartbeat = monotonic() + HEARTBEAT_SECONDS
            self._post(message("heartbeat", tally=asdict(tally)))

    def orders(self, completed: int) -> Orders | None:
        if not self._awaits_orders:
            self._post(message("begin", completed=completed))
        orders, self._orders = self._orders, None
        self._awaits_orders = orders is None
        return orders

    def ask(self, request: int, observation: Arrays) -> None:
        self._answer = None
        self._post(message("infer", request=request, observation=observation))

    def answer(self, timeout: float) -> Answer | None:
        deadline = monotonic() + timeout
        while self._answer is None and self._receive(deadline - monotonic()):
            pass
        answer, self._answer = self._answer, None
        return answer

    def close(self, tally: Tally) -> None:
        self._closed.set()
        if self._channel is not None:
            with suppress(Disconnected):
                self._channel.post(message("heartbeat", tally=asdict(tally)))
            self._channel.close()

    def _receive(self, timeout: float) -> bool:
        channel = self._open()
        try:
            frame = channel.receive(timeout) if timeout > 0 else channel.poll()
            if frame is None:
                return False
            fields = unpack(frame)
        except TimeoutError:
            return False
        except (Disconnected, LinkError) as error:
            raise self._lose(error) from error
        kind = fields.pop("message_type")
        if kind == "action":
            self._answer = Answer(**fields)
        elif kind == "orders" and self._awaits_orders:
            self._orders = Orders(**fields)
        return True

    def _post(self, frame: bytes) -> None:
        try:
            self._open().post(frame)
        except Disconnected as error:
            raise self._lose(error) from error

    def _open(self) -> Channel:
        if self._channel is None:
            raise self._ending.with_traceback(None)
        return self._channel

    def _lose(self, cause: object) -> Exception:
        self._open().close(timeout=0)
        self._channel = None
        self._awaits_orders, self._orders = False, None
        if isinstance(cause, Disconnected) and (cause.code, cause.reason) == wire.STOP:
            self._ending = RunOver()
        else:
            # The policy has raised, which rejoining would only repeat.
            failed = isinstance(cause, Disconnected) and cause.code == wire.SERVER_FAULT[0]
            lost = LinkLost(f"the link is lost ({cause})")
            self._ending = Fault("an exception in the run: see its log") if failed else lost
            threading.Thread(target=self._redial, name="redial", daemon=True).start()
        return self._ending

    def _redial(self) -> None:
        told = None
        while not self._closed.wait(REDIAL_SECONDS):
            try:
                self._dialled = self._dial()
            except OSError:
                continue
            except LinkError as error:
                if str(error) != told:
                    log.warning("%s", told := str(error))
            else:
                return

    def _dial(self) -> Channel:
        return self._link.dial("control", self._run_id, **self._introduction)[0]
