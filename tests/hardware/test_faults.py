"""Each fault, through LeRobot's own driver, judged by the virtual arm's bus log."""

import signal

import numpy as np
import pytest

import tests.hardware.plugins  # noqa: F401
from actors.robot.source import LinkLost
from robots.so101.kinematics import HOME
from tests.hardware.rig import Rig, sweep

CAMERA = "robot.cameras.top={type:counting,width:8,height:6,fps:30}"


def set_bus_timeout(rig, seconds):
    bus = rig.device.robot.bus
    bus.default_timeout = round(1000 * seconds)  # for when it is opened again
    if bus.is_connected:
        bus._bus.set_timeout(seconds)


def raise_an_error(*_):
    raise ZeroDivisionError("in the user's code")


def fault_and_cure(name, rig, arm):
    camera, judge = rig.camera("top"), rig.loop.judge

    def clear():
        arm.cause("clear")

    return {
        "the stop key": (lambda: rig.press(" "), lambda: None),
        "stale camera": (lambda: setattr(camera, "age_ms", 300), lambda: delattr(camera, "age_ms")),
        "too hot": (lambda: arm.cause("heat elbow_flex 75"), clear),
        "tracking error": (lambda: arm.cause("move wrist_roll 40"), clear),
        "an exception": (
            lambda: setattr(judge, "judge", raise_an_error),
            lambda: delattr(judge, "judge"),
        ),
        "bad action": (
            lambda: setattr(rig.source, "policy", lambda state: state[None] * np.nan),
            lambda: setattr(rig.source, "policy", sweep),
        ),
        "the link is lost": (
            lambda: setattr(rig.source, "trouble", LinkLost("the link is lost")),
            lambda: setattr(rig.source, "trouble", None),
        ),
    }[name]


@pytest.mark.parametrize(
    "name",
    [
        "the stop key",
        "stale camera",
        "too hot",
        "tracking error",
        "an exception",
        "bad action",
        "the link is lost",
    ],
)
def test_a_fault_freezes_the_arm_until_the_operator_says_go(name, arm, said):
    rig = Rig(*arm.overrides, CAMERA, "episodes=2", "robot.time_limit=20")
    cause, cure = fault_and_cure(name, rig, arm)

    def script():
        yield from rig.under_way(28)
        mark = arm.mark()
        cause()
        yield from rig.frozen(within=4)
        yield from rig.periods(5)
        cure()
        yield from rig.periods(15)
        arm.assert_holds(mark)
        rig.press("\n")

    assert rig.run(script()) is None
    assert f"Frozen: {name}" in said.text
    assert [episode.interrupted for episode in rig.episodes] == [False, True, False]
    assert [len(episode) for episode in rig.episodes[::2]] == [20, 20]
    assert not rig.episodes[1].terminated and rig.episodes[1].success is None
    arm.assert_goals_were_safe()


def test_a_stalled_servo_is_relieved(arm, said):
    rig = Rig(*arm.overrides, "episodes=1")

    def script():
        yield from rig.under_way()
        mark = arm.cause("stall shoulder_pan")
        rig.source.policy = lambda state: [[100, *HOME[1:]]]
        yield from rig.frozen(within=20)
        assert abs(arm.events("read", mark)[8]["load"][0]) > 850
        mark = arm.mark()
        yield from rig.periods(20)
        arm.assert_holds(mark, within=0)
        assert abs(arm.goals()[-1, 0] - arm.positions()[-1, 0]) < 0.01
        assert abs(arm.events("read")[-1]["load"][0]) < 30
        arm.cause("clear")
        rig.press("p")

    assert rig.run(script()) is None
    assert "too much load: shoulder_pan" in said.text
    arm.assert_goals_were_safe()


def test_a_servo_that_is_leant_on_while_frozen_is_relieved_too(arm):
    rig = Rig(*arm.overrides)

    def script():
        yield from rig.under_way()
        rig.press(" ")
        yield from rig.frozen()
        yield from rig.periods(10)
        standing = arm.events("read")[-1]["load"][2]
        arm.cause("move elbow_flex 58")
        yield from rig.periods(10)
        assert arm.events("read")[-1]["load"][2] < standing - 400
        yield from rig.periods(40)
        # Friction and play leave a standing joint's load open by 2 degrees' worth.
        assert arm.events("read")[-1]["load"][2] == pytest.approx(standing, abs=90)
        rig.operator.signals.append(signal.SIGTERM)

    assert rig.run(script())


def test_one_bad_packet_is_retried_whichever_it_is(arm):
    rig = Rig(*arm.overrides, "episodes=1", "robot.time_limit=30")
    arm.cause("corrupt")  # while connecting

    def script():
        for _ in range(3):
            yield from rig.under_way(5)
            arm.cause("corrupt")

    assert rig.run(script()) is None
    assert len(arm.events("corrupted")) == 4 and rig.tally.freezes == 0
    assert [len(episode) for episode in rig.episodes] == [30]


@pytest.mark.parametrize("fault", ["silence", "power-cut"])
def test_a_lasting_bus_fault_freezes_the_arm_and_its_end_moves_nothing(fault, arm, said):
    rig = Rig(*arm.overrides, "episodes=1", "robot.time_limit=20")

    def script():
        yield from rig.under_way()
        set_bus_timeout(rig, 0.005)
        arm.cause(fault)
        yield from rig.frozen(within=2)
        yield from rig.periods(3)
        set_bus_timeout(rig, 10)
        mark = arm.cause("clear")
        yield from rig.periods(50)  # the port is tried once a second
        if fault == "silence":
            arm.assert_holds(mark)
        else:
            assert not arm.events("goal", mark) and not arm.events("torque", mark)
            assert arm.events("read", mark)[-1]["load"] == [0] * 6
        rig.press("\n")

    assert rig.run(script()) is None
    assert "Frozen: bus fault" in said.text
    assert [episode.interrupted for episode in rig.episodes] == [True, False]
    arm.assert_goals_were_safe(fell=fault == "power-cut")


def test_a_late_action_holds_one_goal_and_then_is_played(arm):
    rig = Rig(*arm.overrides, "episodes=1", "robot.time_limit=20")

    def script():
        yield from rig.under_way()
        last, mark = arm.goals()[-1], arm.mark()
        rig.source.delay = 12
        yield from rig.periods(10)
        assert len(arm.goals(mark)) == 10 and (arm.goals(mark) == last).all()
        yield from rig.periods(2)
        rig.source.delay = 0

    assert rig.run(script()) is None
    assert (rig.tally.late, rig.tally.periods, rig.tally.freezes) == (12, 32, 0)
    assert [len(episode) for episode in rig.episodes] == [20]


def test_an_action_that_never_comes_freezes_the_arm(arm, said):
    rig = Rig(*arm.overrides, "robot.safety.action_timeout=0.5")

    def script():
        yield from rig.under_way()
        rig.source.delay, mark = 10**6, arm.mark()
        yield from rig.frozen(within=17)
        yield from rig.periods(10)
        arm.assert_holds(mark, within=8)
        rig.press("p")

    assert rig.run(script()) is None
    assert "no action has come" in said.text and rig.episodes[0].interrupted


@pytest.mark.parametrize("stop_key", [False, True])
def test_rejoining_follows_a_lost_link_unless_the_stop_key_was_pressed(stop_key, arm):
    rig = Rig(*arm.overrides, "rejoin=true")

    def script():
        yield from rig.under_way()
        rig.source.trouble = LinkLost("gone")
        yield from rig.frozen()
        rig.press(" " * stop_key)
        yield from rig.periods(5)
        rig.source.trouble = None
        yield from rig.periods(5)
        assert rig.tally.frozen == stop_key
        rig.press("p")

    assert rig.run(script()) is None


def test_enter_pressed_while_the_link_is_down_is_not_kept_for_later(arm):
    rig = Rig(*arm.overrides)

    def script():
        yield from rig.under_way()
        rig.source.trouble = LinkLost("gone")
        yield from rig.frozen()
        yield from rig.periods(3)
        rig.press("\n")
        yield from rig.periods(3)
        rig.source.trouble, mark = None, arm.mark()
        yield from rig.periods(10)
        arm.assert_holds(mark, within=0)
        rig.press("p")

    assert rig.run(script()) is None
