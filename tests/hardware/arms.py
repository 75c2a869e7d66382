"""A virtual arm as a test sees it: faults go in, and the bus log comes out."""

import time
from pathlib import Path

import numpy as np

from robots.hardware.so101 import REST, hull_points
from robots.so101.kinematics import HIGH, LOW, MAX_STEP
from robots.virtual_arm.bus_log import read_bus_log
from robots.virtual_arm.port_files import BUS_LOG_FILE, robot_overrides

COUNT = 0.1  # a little over one count of a servo, in degrees
RELEASED_CONFIG = next(Path(__file__).parents[1].glob("release/stored/**/my_arm.yaml"))
FLOOR, SLOW_STEP = 0.005, 1.5


def wait_until(condition, seconds=240, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(pause)
    return result


class Arm:
    def __init__(self, folder, faults):
        self.folder, self._faults = folder, faults
        self.overrides = robot_overrides(folder)

    def events(self, kind=None, since=0):
        events = read_bus_log(self.folder / BUS_LOG_FILE)[since:]
        return [event for event in events if kind in (None, event["event"])]

    def mark(self):
        """A place in the log, for `since`."""
        return len(self.events())

    def cause(self, *faults):
        mark = self.mark()
        for fault in faults:
            print(fault, file=self._faults, flush=True)
        wait_until(lambda: len(self.events("fault", mark)) == len(faults), pause=0.002)
        return mark

    def goals(self, since=0):
        """`[N, 6]` one for each control period under torque."""
        sent = [e for e in self.events("goal", since) if len(e["servos"]) == 6]
        return np.array([event["goal"] for event in sent])

    def positions(self, since=0):
        return np.array([event["position"] for event in self.events("read", since)])

    def torque(self):
        return [e["torque"] for e in self.events() if "torque" in e][-1]

    def assert_goals_were_safe(self, fell=False):
        """Within the ranges and one step of the last reading, and the arm never under the table."""
        checked, before = 0, None
        for event in self.events():
            if event["event"] == "read":
                reading = np.array(event["position"])
            elif event["event"] == "goal" and len(event["servos"]) == 6:
                goal = np.array(event["goal"])
                # A held goal stays put while a joint swings on, or a weak arm would drag it down.
                held, before = event["goal"] == before, event["goal"]
                assert held or (np.abs(goal - reading) <= MAX_STEP + 2 * COUNT).all(), event
                assert (goal >= LOW - 2 * COUNT).all() and (goal <= HIGH + 2 * COUNT).all(), event
                checked += 1
        assert checked
        # It lies on the table at rest, and is clear of it from leaving rest until it is back.
        positions = self.positions()
        away = np.abs(positions - REST)[:, 1:4].max(axis=1) > 10
        assert fell or (hull_points(positions[away])[..., 2] > 0).all()

    def assert_holds(self, since, within=6, degrees=3 * COUNT):
        """From `within` periods after `since` it is sent goals, and stands with torque on."""
        positions = self.positions(since)[within:]
        assert len(self.goals(since)[within:]) >= 4
        assert np.ptp(positions, axis=0).max() <= degrees, np.ptp(positions, axis=0)
        assert self.torque() == [1] * 6
