"""The virtual arm's serial port."""

import fcntl
import json
import logging
import os
import select
import termios
import time
import tty
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from robots.errors import InputError
from robots.so101.servo import Servo
from robots.so101.single_arm import SingleArm
from robots.virtual_arm.bus import ServoBus
from robots.virtual_arm.bus_log import BusLog
from robots.virtual_arm.packets import Packet, PacketReader
from robots.virtual_arm.port_files import ARM_ID, BUS_LOG_FILE, PORT_FILE
from robots.virtual_arm.registers import CALIBRATION
from robots.virtual_arm.table import PERIOD, Table

log = logging.getLogger(__name__)

_IDLE_SECONDS = 0.2


class VirtualArm:
    """Makes, in `folder`, a link to its port, its calibration file and its bus log.

    It needs a process of its own, since LeRobot's driver keeps the interpreter while it waits.
    """

    def __init__(
        self, folder: Path, start: Sequence[float], servo: Servo, table: Table | None = None
    ) -> None:
        self.port = folder / PORT_FILE
        folder.mkdir(parents=True, exist_ok=True)
        self._claim = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(self._claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"A virtual arm is running in {folder}. Set another folder.") from None
        (folder / f"{ARM_ID}.json").write_text(json.dumps(CALIBRATION, indent=4))
        self._log = BusLog(folder / BUS_LOG_FILE)
        arm = SingleArm(np.array(start, float), servo, model=table and table.twin.scene().compile())
        self._bus, self._table = ServoBus(arm, self._log), table
        if table:
            table.open(folder, arm)
        self._reader = PacketReader()
        self._typed = b""
        self._began = time.monotonic()
        self._terminal: tuple[int, int] | None = None  # our end, and the driver's
        self._plug_in()

    def seconds(self, packet: Packet | None) -> float:
        """The arm's age when `packet` arrives. Physics runs only to catch up with it."""
        return time.monotonic() - self._began

    def serve(self, requests: int | None) -> None:
        """Answer packets, and take faults from the lines of `requests`, until interrupted."""
        heard = 0.0
        while True:
            ours = self._terminal and self._terminal[0]
            sources = [source for source in (ours, requests) if source is not None]
            # Contacts are slow to simulate, so with a table physics keeps up between packets.
            ready = select.select(sources, [], [], PERIOD if self._table else _IDLE_SECONDS)[0]
            if ready:
                heard = time.monotonic()
            packets = self._reader.feed(os.read(ours, 4096)) if ours and ours in ready else []
            self._bus.advance_to(self.seconds(None))
            if requests in ready and not self._take_requests(requests):
                requests = None
            self._answer(packets)
            if self._table and not ready:
                self._table.tend()
            if self._bus.plugged != bool(self._terminal):
                (self._plug_in if self._bus.plugged else self._unplug)()
            if self._terminal and time.monotonic() - heard >= _IDLE_SECONDS:
                self._reader.forget()
                # A killed driver leaves the port claimed.
                fcntl.ioctl(self._terminal[1], termios.TIOCNXCL)

    def close(self) -> None:
        self._unplug()
        if self._table:
            self._table.close()
        self._log.close()
        os.close(self._claim)

    def _answer(self, packets: Sequence[Packet]) -> None:
        answers = []
        for packet in packets:
            self._bus.advance_to(self.seconds(packet))
            answers.append(self._bus.handle(packet))
        if self._terminal and answers and answers[-1]:
            ours, _ = self._terminal
            # If this process was held up, the driver has given up on all but its last question.
            if not select.select([ours], [], [], 0)[0]:
                with suppress(BlockingIOError):
                    os.write(ours, answers[-1])

    def _plug_in(self) -> None:
        # The driver's end stays open here too, so that the port survives its coming and going.
        ours, theirs = self._terminal = os.openpty()
        tty.setraw(theirs)
        os.set_blocking(ours, False)
        self.port.unlink(missing_ok=True)
        self.port.symlink_to(os.ttyname(theirs))

    def _unplug(self) -> None:
        """As with USB, the driver's descriptor is then dead for good."""
        self.port.unlink(missing_ok=True)
        for end in self._terminal or ():
            os.close(end)
        self._terminal = None

    def _take_requests(self, requests: int) -> bool:
        """False once the input has ended."""
        try:
            typed = os.read(requests, 4096)
        except OSError:
            return False
        *lines, self._typed = (self._typed + typed).split(b"\n")
        for line in filter(bytes.strip, lines):
            try:
                self._bus.inject(line.decode(errors="replace").strip())
            except InputError as error:
                log.warning("%s", error)
        return bool(typed)
