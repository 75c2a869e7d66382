"""Virtual arms whose time passes by one control period at each reading of their positions.

Run as a program, it forks one for each line of its input and prints that process's id.
"""

import json
import os
import signal
import sys
from pathlib import Path

from robots.so101.servo import Servo
from robots.virtual_arm.packets import SYNC_READ
from robots.virtual_arm.registers import POSITION
from robots.virtual_arm.terminal import VirtualArm


class SteppedArm(VirtualArm):
    readings = 0

    def seconds(self, packet):
        if packet and packet.instruction == SYNC_READ:
            self.readings += packet.parameters[0] == POSITION.address
        return self.readings / 30


if __name__ == "__main__":
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for line in sys.stdin:
        folder, start, stiffness = json.loads(line)
        if os.fork() == 0:
            arm = SteppedArm(Path(folder), start, Servo(stiffness))
            os.mkfifo(Path(folder, "faults"))
            faults = os.open(Path(folder, "faults"), os.O_RDWR)
            print(os.getpid(), flush=True)
            arm.serve(faults)
