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
from robots.virtual_arm.body import Body
from robots.virtual_arm.bus import ServoBus
from robots.virtual_arm.bus_log import BusLog
from robots.virtual_arm.packets import Packet, PacketReader
from robots.virtual_arm.port_files import ARM_ID, BUS_LOG_FILE, PORT_FILE
from robots.virtual_arm.registers import CALIBRATION

log = logging.getLogger(__name__)

_IDLE_SECONDS = 0.2


class VirtualArm:
    """Makes, in `folder`, a link to its port, its calibration file and its bus log.

    It needs a process of its own, since LeRobot's driver keeps the interpreter while it waits.
    """

    def __init__(self, folder: Path, start: Sequence[float]) -> None:
        self.port = folder / PORT_FILE
        folder.mkdir(parents=True, exist_ok=True)
        self._claim = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(self._claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"A virtual arm is running in {folder}. Set another folder.") from None
        (folder / f"{ARM_ID}.json").write_text(json.dumps(CALIBRATION, indent=4))
        self._log = BusLog(folder / BUS_LOG_FILE)
        self._bus = ServoBus(Body(np.array(start, float)), self._log)
        self._reader = PacketReader()
        self._typed = b""
        # The driver's end stays open here too, so that the port survives its coming and going.
        self._ours, self._theirs = os.openpty()
        tty.setraw(self._theirs)
        os.set_blocking(self._ours, False)
        self._began = time.monotonic()
        self.port.unlink(missing_ok=True)
        self.port.symlink_to(os.ttyname(self._theirs))

    def seconds(self, packets: Sequence[Packet]) -> float:
        """The arm's age when `packets` arrive. Physics runs only to catch up with it."""
        return time.monotonic() - self._began

    def serve(self, requests: int | None) -> None:
        """Answer packets, and take faults from the lines of `requests`, until interrupted."""
        sources = [self._ours] if requests is None else [self._ours, requests]
        while True:
            ready = select.select(sources, [], [], _IDLE_SECONDS)[0]
            packets = self._reader.feed(os.read(self._ours, 4096)) if self._ours in ready else []
            self._bus.advance_to(self.seconds(packets))
            if requests in ready and not self._take_requests(requests):
                sources.remove(requests)
            answers = [self._bus.handle(packet) for packet in packets]
            # If this process was held up, the driver has given up on all but its last question.
            if answers and answers[-1] and not select.select([self._ours], [], [], 0)[0]:
                with suppress(BlockingIOError):
                    os.write(self._ours, answers[-1])
            if not ready:
                self._reader.forget()
                fcntl.ioctl(self._theirs, termios.TIOCNXCL)  # a killed driver leaves it claimed

    def close(self) -> None:
        self.port.unlink(missing_ok=True)
        self._log.close()
        for descriptor in (self._ours, self._theirs, self._claim):
            os.close(descriptor)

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
