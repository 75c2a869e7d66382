"""What the guard does to an arm in real time, at 5, 7.4 and 12 V.

usage: python -m benchmarks.arm_safety [TELEOPERATION_SECONDS [SEED]]

`attach role=record` drives a virtual arm from a virtual leader, both through LeRobot's drivers, and
every figure is read from the arm's bus log. The three voltages run side by side, for 10 minutes.

Each freeze comes at full stretch. Travel is the furthest that any joint gets from the first reading
after the cause, in periods at the fastest joint's speed. Drop is how far the jaws sink in the 10 s
after the arm has stopped.
"""

import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.brisk_operator import brisk_goals
from benchmarks.virtual_arms import running_arm
from robots.hardware.so101 import hull_points
from robots.so101.kinematics import FPS, HOME, gravity_torques, tool_point
from robots.so101.servo import STIFFNESS_BY_VOLTS, Servo

STRETCHED = np.array([0, 72, -80, 0, 0, 30.0])
SWING = np.array([3, -1, 0, 0, 0, 0])  # degrees a period
STOPPED_SECONDS, WATCHED_SECONDS = 0.3, 10
MARK = "carry 0"  # changes nothing, and logs the moment and the pose


class Bench:
    def __init__(self, folder: Path, volts: float, stack: ExitStack) -> None:
        self.folder, self.servo, self._stack = folder, Servo(STIFFNESS_BY_VOLTS[volts]), stack
        stiffness = f"servo_stiffness={self.servo.stiffness}"
        self.arm = stack.enter_context(running_arm(folder / "arm", stiffness))
        self.leader = stack.enter_context(running_arm(folder / "leader"))
        self.goal = HOME

    def attach(self, *words: str) -> None:
        command = [sys.executable, "-m", "launch", "attach", "robot=so101", "role=record"]
        command += [*self.arm.words("robot"), "teleop=so101_leader", *self.leader.words("teleop")]
        command += ["task=Move about", "robot.reset_seconds=0", *words]
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                command, bufsize=0, stdin=subprocess.PIPE, stdout=log, stderr=log, cwd=self.folder
            )
        self._stack.callback(self.process.kill)

    def said(self) -> str:
        return (self.folder / "log").read_text()

    def press(self, key: str) -> None:
        self.process.stdin.write(key.encode())

    def await_episode(self) -> None:
        deadline = time.monotonic() + 60
        while "driving: episode" not in self.said().rpartition("Frozen")[2]:
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(self.said())
            time.sleep(0.02)

    def drive(self, goals: Iterable[np.ndarray]) -> None:
        began = time.monotonic()
        for period, self.goal in enumerate(goals, 1):
            self.leader.pose(self.goal)
            time.sleep(max(0, began + period / FPS - time.monotonic()))

    def go(self, pose: np.ndarray) -> None:
        self.drive([*np.linspace(self.goal, pose, 2 * FPS), *repeat(pose, FPS)])

    def go_on(self) -> None:
        self.arm.cause("clear")
        self.leader.cause("clear")
        self.go(STRETCHED)  # meanwhile the guard opens a lost port again
        self.press("\n")
        self.await_episode()

    def mark(self) -> int:
        """The place in the log that is now."""
        before = len(self.arm.events())
        self.arm.cause(MARK)
        while not (found := [n for n, e in enumerate(self.arm.events()[before:]) if is_mark(e)]):
            time.sleep(0.01)
        return before + found[0]

    def since_last_mark(self) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
        """The events before it, and those from it on, which end with the pose of now."""
        now = self.mark()
        events = self.arm.events()[: now + 1]
        at = max(n for n, event in enumerate(events[:-1]) if is_mark(event))
        return events[:at], events[at:]


def is_mark(event: dict[str, Any]) -> bool:
    return event.get("request") == MARK


def readings(events: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [event for event in events if event["event"] == "read"]


def poses(events: list[dict[str, Any]]) -> np.ndarray:
    return np.array([event["position"] for event in events if "position" in event])


def drop(events: list[dict[str, Any]]) -> str:
    heights = tool_point(poses(events))[:, 2]
    return f"drop {1000 * (np.maximum.accumulate(heights) - heights).max():.1f} mm"


def teleoperation(bench: Bench, seconds: float, seed: int) -> str:
    goals = brisk_goals(seconds, seed)
    bench.go(goals[0])
    bench.arm.cause(MARK)
    bench.drive(goals)
    seen = poses(readings(bench.since_last_mark()[1]))
    speed = np.quantile(np.abs(np.diff(seen, axis=0)).max(axis=1), 0.99) * FPS
    lowest = 1000 * hull_points(seen)[..., 2].min()
    return (
        f"{bench.said().count('Frozen')} freezes; 1% of the time over {speed:.0f} degrees a "
        f"second; at least {lowest:.1f} mm above the table"
    )


def freeze(bench: Bench, cause: Callable[[], Any], noticed_at: int | None, moving: bool) -> str:
    """`noticed_at` counts the readings that the guard needs. None: it can send no more goals."""
    way = STRETCHED + np.outer(range(-15, 15), SWING * moving).clip(max=(90, 0, 0, 0, 0, 0))
    bench.go(way[0])
    bench.drive(way[:20])
    bench.arm.cause(MARK)
    cause()
    bench.drive(way[20:])
    bench.arm.cause("carry 0.0")  # logs where it has stopped, should nobody be reading
    time.sleep(WATCHED_SECONDS)
    before, after = bench.since_last_mark()
    start = after[0] if noticed_at is None else readings(after)[noticed_at]
    first, last = readings(before)[-4], readings(before)[-1]
    speed = np.ptp(poses([first, last]), axis=0).max() / (last["time"] - first["time"]) / FPS
    travel = np.abs(poses(after[after.index(start) :]) - start["position"]).max()
    pace = f", {travel / speed:.1f} periods at {speed * FPS:.0f} a second" if moving else ""
    stopped = [event for event in after if event["time"] > start["time"] + STOPPED_SECONDS]
    return f"travel {travel:.1f} degrees{pace}; {drop(stopped)}"


def stall(bench: Bench, degrees_a_period: float) -> str:
    bench.go(pose := STRETCHED + np.array([0, -12, 20, 0, 0, 0]))
    before = bench.said().count("Frozen")
    bench.arm.cause(MARK, "stall elbow_flex")
    began = time.monotonic()
    pulls = pose + np.outer(np.arange(2 * FPS).clip(max=20), (0, 0, degrees_a_period, 0, 0, 0))
    bench.drive(goal for goal in pulls if bench.said().count("Frozen") == before)
    seconds = time.monotonic() - began
    time.sleep(WATCHED_SECONDS)
    after = bench.since_last_mark()[1]
    torques = np.array([e["load"][2] for e in readings(after)]) / 1000 * bench.servo.full_torque
    frozen = [event for event in after if event["time"] > after[0]["time"] + seconds]
    gravity = gravity_torques(poses(after)[-1])[2]
    return (
        f"froze after {seconds:.2f} s; load {np.abs(torques).max():.2f} N m, then "
        f"{abs(torques[-1]):.2f} where gravity's is {abs(gravity):.2f}; {drop(frozen)}"
    )


def rest(bench: Bench) -> str:
    bench.attach("episodes=0")
    if bench.process.wait():
        raise RuntimeError(bench.said())
    time.sleep(WATCHED_SECONDS)
    bench.mark()
    events = bench.arm.events()
    last_held = max(n for n, event in enumerate(events) if event.get("torque") == [1] * 6)
    return drop(events[last_held:])


def measure(volts: float, seconds: float, seed: int) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        bench, found = Bench(Path(scratch), volts, stack), {}
        bench.leader.pose(HOME)
        bench.attach()
        bench.await_episode()
        found[f"{seconds:g} s of teleoperation"] = teleoperation(bench, seconds, seed)
        for name, *how in (
            ("the stop key, standing", lambda: bench.press(" "), 0, False),
            ("the stop key", lambda: bench.press(" "), 0, True),
            ("heat", lambda: bench.arm.cause("heat elbow_flex 75"), 2, True),
            ("a lost leader", lambda: bench.leader.cause("unplug"), None, True),
            ("a pulled cable", lambda: bench.arm.cause("unplug"), None, True),
            ("a silent bus", lambda: bench.arm.cause("silence"), None, True),
        ):
            found[name] = freeze(bench, *how)
            bench.go_on()
        for name, pull in (("a stall, lifting", -1.5), ("a stall, lowering", 1.5)):
            found[name] = stall(bench, pull)
            bench.go_on()
        found["a closed terminal"] = freeze(
            bench, lambda: bench.process.send_signal(signal.SIGHUP), 0, True
        )
        bench.attach()
        bench.await_episode()
        found["SIGKILL"] = freeze(bench, bench.process.kill, None, True)
        found["torque off at rest"] = rest(bench)
        return found


def main(seconds: int = 300, seed: int = 0) -> None:
    with ProcessPoolExecutor(len(STIFFNESS_BY_VOLTS)) as pool:
        results = [*pool.map(measure, STIFFNESS_BY_VOLTS, repeat(seconds), repeat(seed))]
    for name in results[0]:
        print(name)
        for volts, found in zip(STIFFNESS_BY_VOLTS, results, strict=True):
            print(f"  {volts:>4g} V: {found[name]}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
