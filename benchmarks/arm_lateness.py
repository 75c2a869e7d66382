"""How many of an attached arm's steps are late, with PPO training flat out on the same cores.

usage: python -m benchmarks.arm_lateness [SECONDS]

The virtual arm collects at 30 Hz for `+exp=so101_reach` on Ray, and gets new weights every round.
A step is late if its goal is sent over half a period after it was due. The hardware process counts
that. The bus log is a second witness, from the servos' side and with the way home included.
A bare 30 Hz loop runs beside it, from the same moment, and shows what the host alone makes late.
No process is given a higher priority.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.bare_loop import PERIOD, BareLoop
from benchmarks.launching import Launch
from robots.virtual_arm.bus_log import read_bus_log
from robots.virtual_arm.port_files import BUS_LOG_FILE

WORDS = [
    "+exp=so101_reach",
    "total_steps=1e9",
    "link.port=0",
    "virtual_arm=[role=collect]",
    "experience.path=null",
]


def main(seconds: float = 60) -> None:
    with tempfile.TemporaryDirectory() as scratch, Launch(Path(scratch, "run"), WORDS) as run:
        log = run.run_dir / "virtual_arm" / "attach.log"
        if run.until(lambda: log.exists() and "episode 1" in log.read_text()) is None:
            sys.exit(run.log.read_text())
        psutil.cpu_percent()
        with BareLoop() as bare:
            time.sleep(seconds)
        busy, rows = psutil.cpu_percent(), run.rows("robot/late_step_share")
        events = read_bus_log(run.run_dir / "virtual_arm" / BUS_LOG_FILE)
    sent = np.array([e["time"] for e in events if e["event"] == "goal" and len(e["servos"]) == 6])
    gaps, last = np.diff(sent) / PERIOD, rows[-1]
    print(f"{psutil.cpu_count()} cores, {busy:.0f}% busy; {len(rows)} updates", end=" ")
    print(f"at {last['speed/steps_per_second']:,.0f} simulated steps/s")
    print(f"late steps: {last['robot/late_step_share']:.2%}", end=" ")
    print(f"over {last['robot/episodes']:.0f} episodes, with {last['robot/freezes']:.0f} freezes")
    print(f"a bare loop beside it: {bare.late_share:.2%}")
    print(f"on the bus: {np.mean(gaps > 1.5):.2%} of {len(gaps)} goals came", end=" ")
    print(f"over 1.5 periods after the one before; the longest gap was {gaps.max():.2f} periods")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
