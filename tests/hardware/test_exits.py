"""Which exits send the arm to rest, and which leave it holding."""

import gc
import signal

import numpy as np
import pytest

from actors.robot.source import RunOver
from robots.hardware.so101 import REST
from tests.hardware.arms import COUNT, SLOW_STEP
from tests.hardware.rig import Rig


@pytest.mark.parametrize("ending", ["run over", signal.SIGINT, signal.SIGTERM])
def test_an_orderly_exit_goes_slowly_to_rest_and_only_then_lets_go(ending, arm):
    rig = Rig(*arm.overrides)
    marks = []

    def script():
        yield from rig.under_way()
        marks.append(arm.mark())
        if ending == "run over":
            rig.source.trouble = RunOver()
        else:
            rig.operator.signals.append(ending)

    assert rig.run(script()) is None
    assert (np.abs(np.diff(arm.goals(marks[0]), axis=0)) <= SLOW_STEP + COUNT).all()
    first_release = arm.events("torque", marks[0])[0]
    assert first_release["position"] == pytest.approx(REST, abs=2)
    assert arm.torque() == [0] * 6 and rig.episodes[0].interrupted


@pytest.mark.parametrize("ending", ["run over", signal.SIGTERM])
def test_an_arm_that_was_stopped_is_not_moved_by_an_exit(ending, arm):
    rig = Rig(*arm.overrides)
    marks = []

    def script():
        yield from rig.under_way()
        marks.append(arm.mark())
        rig.press(" ")
        yield from rig.periods(12)
        if ending == "run over":
            rig.source.trouble, rig.operator.keyboard.attended = RunOver(), False
        else:
            rig.operator.signals.append(ending)

    assert "still holds its pose" in str(rig.run(script()))
    rig.device.robot.__del__()  # where LeRobot would switch torque off
    gc.collect()
    arm.assert_holds(marks[0])


def test_torque_stays_on_when_rest_cannot_be_reached(arm):
    rig = Rig(*arm.overrides)

    def script():
        yield from rig.under_way()
        arm.cause("stall shoulder_lift")
        rig.operator.signals.append(signal.SIGINT)

    assert "shoulder_lift is stalled" in str(rig.run(script()))
    assert arm.torque() == [1] * 6


def test_a_hot_arm_can_still_be_sent_to_rest(arm):
    rig = Rig(*arm.overrides)

    def script():
        yield from rig.under_way()
        arm.cause("heat shoulder_lift 70")
        yield from rig.frozen()
        yield from rig.periods(2)
        rig.press("p")

    assert rig.run(script()) is None
    assert arm.torque() == [0] * 6


def test_a_gripper_closed_on_something_is_no_stall_and_does_not_keep_the_arm_from_rest(arm):
    rig = Rig(*arm.overrides, "episodes=1")
    rig.source.policy = lambda state: [[*state[:5], 0]]

    def script():
        yield from rig.under_way(1)
        arm.cause("stall gripper")

    assert rig.run(script()) is None and rig.tally.freezes == 0
    assert arm.positions()[-1, 5] > 15 and arm.torque() == [0] * 6


def test_an_arm_that_is_stopped_on_its_way_to_rest_goes_on_to_rest(arm):
    rig = Rig(*arm.overrides)

    def script():
        yield from rig.under_way()
        rig.press("p")
        yield from rig.periods(5)
        rig.press(" ")
        yield from rig.frozen()
        yield from rig.periods(5)
        rig.press("\n")

    assert rig.run(script()) is None
    assert len(rig.episodes) == 1 and arm.torque() == [0] * 6
