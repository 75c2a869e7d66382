"""Soft servos under the guard, through LeRobot's driver, at 5, 7.4 and 12 V."""

import signal

import numpy as np
import pytest

import tests.hardware.plugins  # noqa: F401
from actors.robot.source import LinkLost
from benchmarks.brisk_operator import brisk_goals
from robots.hardware.so101 import REST, hull_points
from robots.so101.kinematics import HOME, gravity_torques, solve_arm, tool_point
from robots.so101.servo import STIFFNESS_BY_VOLTS, Servo
from tests.hardware.arms import COUNT, RELEASED_CONFIG
from tests.hardware.rig import Rig

STRETCHED = np.array([0, 72, -80, 0, 0, 30.0])
ENDLESS = "robot.time_limit=null"
SETTLED = 8  # periods after which a frozen arm has stopped


def drive(rig, goals):
    for goal in goals:
        rig.source.policy = lambda state, goal=goal: [goal]
        yield


def stretch_out(rig):
    rig.source.policy = lambda state: [HOME]
    yield from rig.under_way(1)
    yield from drive(rig, [*np.linspace(HOME, STRETCHED, 50), *[STRETCHED] * 15])


def drop(positions):
    """Metres by which the jaws ever sink."""
    heights = tool_point(positions)[:, 2]
    return (np.maximum.accumulate(heights) - heights).max()


def cause(kind, rig, arm):
    if kind == "stop key":
        rig.press(" ")
    elif kind == "heat":
        arm.cause("heat elbow_flex 75")
    elif kind == "lost link":
        rig.source.trouble = LinkLost("the link is lost")
    elif kind == "stale camera":
        rig.camera("top").age_ms = 300
    elif kind == "exception":
        rig.loop.judge.judge = lambda observation: 1 / 0


@pytest.mark.parametrize(
    ("kind", "degrees_a_period"),
    [
        ("stop key", (0, 0, 0, 0, 0, 0)),
        ("stop key", (3, -5, 2, 4, 0, 0)),
        ("heat", (0, 0.4, 0, 0, 0, 0)),
        ("lost link", (-5, -1, 0, 0, 5, 3)),
        ("stale camera", (0, -1, -1, -2, 0, 0)),
        ("exception", (0, -3, 4, 0, 0, 0)),
    ],
)
def test_a_freeze_at_full_stretch_stops_the_arm_and_it_stays_up(kind, degrees_a_period, any_arm):
    rig = Rig(
        *any_arm.overrides, ENDLESS, "robot.cameras.top={type:counting,width:8,height:6,fps:30}"
    )

    def script():
        yield from stretch_out(rig)
        goals = iter(STRETCHED + np.outer(range(20), degrees_a_period))
        yield from drive(rig, (next(goals) for _ in range(8)))
        cause(kind, rig, any_arm)
        yield from drive(rig, (goal for goal in goals if not rig.tally.frozen))
        frozen_at = len(any_arm.positions()) - 1
        yield from rig.periods(300)
        positions = any_arm.positions()
        speed = np.abs(positions[frozen_at] - positions[frozen_at - 1]).max()
        stopping, stopped = np.split(positions[frozen_at:], [SETTLED])
        assert np.abs(stopping - stopping[0]).max() <= 3 * speed + 2 * COUNT
        assert drop(stopped) < 0.005 and np.ptp(stopped, axis=0).max() < 0.5
        rig.operator.signals.append(signal.SIGHUP)

    assert rig.run(script()) and rig.tally.freezes == 1


@pytest.mark.parametrize("volts", STIFFNESS_BY_VOLTS)
@pytest.mark.parametrize("direction", [-1, 1], ids=["lifting", "lowering"])
def test_a_stall_freezes_within_a_second_and_the_joint_then_bears_only_gravity(
    volts, direction, make_arm, said
):
    arm = make_arm(volts=volts)
    rig = Rig(*arm.overrides, ENDLESS)

    def script():
        yield from stretch_out(rig)
        arm.cause("stall elbow_flex")
        pulls = STRETCHED + np.outer(range(30), (0, 0, 1.5 * direction, 0, 0, 0))
        yield from drive(rig, (goal for goal in pulls if not rig.tally.frozen))
        assert rig.tally.frozen
        yield from rig.periods(30)
        reading = arm.events("read")[-1]
        servo = Servo(STIFFNESS_BY_VOLTS[volts])
        torque = reading["load"][2] / 1000 * servo.full_torque
        gravity = gravity_torques(np.array(reading["position"]))[2]
        # What is left lies within the gears' friction, as for any joint that stands free.
        friction = servo.model_fields()["dof_frictionloss"][2] + servo.load_friction * abs(gravity)
        assert torque == pytest.approx(gravity, abs=friction)
        mark = arm.cause("clear")
        yield from rig.periods(90)
        assert drop(arm.positions(mark)) < 0.005
        rig.press("p")

    assert rig.run(script()) is None
    assert "elbow_flex is stalled" in said.text


def test_a_stall_shows_though_the_workspace_shortens_the_lead(any_arm, said):
    rig = Rig(*any_arm.overrides, ENDLESS)

    def script():
        yield from stretch_out(rig)
        any_arm.cause("stall shoulder_lift")
        rig.source.policy = lambda state: [STRETCHED + 28 * np.eye(6)[1]]
        yield from rig.frozen(within=30)
        rig.operator.signals.append(signal.SIGHUP)

    assert rig.run(script()) and "shoulder_lift is stalled" in said.text


def test_the_stop_key_ends_a_press_that_is_no_stall_yet(arm):
    rig = Rig(*arm.overrides, ENDLESS)

    def script():
        yield from stretch_out(rig)
        arm.cause("stall shoulder_pan")
        yield from drive(rig, [STRETCHED + 6 * np.eye(6)[0]] * 40)
        assert arm.events("read")[-1]["load"][0] > 200 and not rig.tally.frozen
        rig.press(" ")
        yield from rig.periods(5)
        assert abs(arm.events("read")[-1]["load"][0]) < 30
        rig.operator.signals.append(signal.SIGHUP)

    assert rig.run(script())


def test_a_frozen_arm_keeps_up_what_it_carries(any_arm):
    rig = Rig(*any_arm.overrides, ENDLESS)

    def script():
        yield from stretch_out(rig)
        any_arm.cause("carry 100")
        yield from rig.periods(30)
        mark = any_arm.mark()
        rig.press(" ")
        yield from rig.periods(300)
        assert drop(any_arm.positions(mark)) < 0.005
        rig.operator.signals.append(signal.SIGHUP)

    assert rig.run(script()) and rig.tally.freezes == 1


def test_a_released_config_with_its_small_steps_does_not_let_a_frozen_arm_sink(any_arm):
    arm = any_arm
    rig = Rig(f"robot={RELEASED_CONFIG}", *arm.overrides[1:], "robot.time_limit=900")

    def script():
        rig.source.policy = lambda state: [[0, 20, -20, 0, 0, 30]]
        # At 5 V its steps are too weak to lift the forearm, so it freezes on the way home.
        yield from rig.until(lambda: rig.tally.frozen or rig.tally.steps > 90)
        rig.press(" ")
        yield from rig.periods(SETTLED)
        mark = arm.mark()
        yield from rig.periods(300)
        assert drop(arm.positions(mark)) < 0.005
        rig.press("p")

    assert rig.run(script()) is None and rig.tally.freezes == 1


def test_an_arm_left_holding_is_not_let_down_by_the_next_attach(any_arm):
    first = Rig(*any_arm.overrides, ENDLESS)

    def leave():
        yield from stretch_out(first)
        first.operator.signals.append(signal.SIGHUP)

    assert "the terminal has closed" in str(first.run(leave()))
    mark, second = any_arm.mark(), Rig(*any_arm.overrides)
    second.press(" ")

    def stay():
        yield from second.periods(60)
        assert drop(any_arm.positions(mark)) < 0.002
        second.press("p")

    assert second.run(stay()) is None
    assert any_arm.events("torque", mark)[0]["position"] == pytest.approx(REST, abs=2)


def test_at_rest_the_jaws_stay_where_they_are_when_torque_goes_off(any_arm):
    rig = Rig(*any_arm.overrides, "episodes=1", "robot.time_limit=5")
    assert rig.run() is None
    released = any_arm.events("torque")[-6]["position"]
    bus = rig.device.robot.bus
    bus.connect()
    mark = any_arm.mark()
    for _ in range(300):
        bus.sync_read("Present_Position")
    bus.disconnect()
    assert any_arm.torque() == [0] * 6
    assert drop(np.vstack([released, any_arm.positions(mark)])) < 0.002


def test_torque_stays_on_at_a_rest_pose_that_does_not_rest(arm):
    aloft = ("robot.motors.elbow_flex.rest=0", "robot.motors.wrist_flex.rest=0")
    rig = Rig(*arm.overrides, *aloft, "episodes=0")
    rig.operator.keyboard.attended = False
    assert "the rest pose does not rest" in str(rig.run())
    assert arm.torque() == [1] * 6


def test_brisk_teleoperation_causes_no_freeze_and_never_meets_the_table(any_arm):
    rig = Rig(*any_arm.overrides, ENDLESS)
    goals, marks = brisk_goals(30, seed=0), []

    def script():
        rig.source.policy = lambda state: [HOME]
        yield from rig.under_way(1)
        marks.append(any_arm.mark())
        yield from drive(rig, [*np.linspace(HOME, REST, 40), *goals])
        marks.append(any_arm.positions(marks[0]))
        rig.press("p")

    assert rig.run(script()) is None and rig.tally.freezes == 0
    assert hull_points(goals)[..., 2].min() < -0.02
    assert 0 < hull_points(marks[1])[..., 2].min() < 0.006
    assert np.abs(np.diff(marks[1], axis=0)).max() * 30 > 150
    assert 0 < rig.tally.changed_goals < rig.tally.steps


def test_a_hand_that_swoops_in_from_full_stretch_stays_off_the_table(any_arm):
    rig, goals, seen = Rig(*any_arm.overrides, ENDLESS), brisk_goals(72, seed=0)[-70:], []

    def script():
        rig.source.policy = lambda state: [HOME]
        yield from rig.under_way(1)
        start = any_arm.mark()
        yield from drive(rig, [*np.linspace(HOME, goals[0], 40), *goals])
        seen.extend(any_arm.positions(start))
        rig.press("p")

    assert rig.run(script()) is None and rig.tally.freezes == 0
    assert 0.002 < hull_points(np.array(seen))[..., 2].min() < 0.012


@pytest.mark.parametrize("reach", [0.16, 0.27])
def test_the_jaws_get_low_enough_for_an_object_of_two_centimetres(reach, any_arm):
    rig = Rig(*any_arm.overrides, "episodes=1")
    on_the_table = [*solve_arm(np.array([reach, 0, 0]), np.array(90.0))[0], 0, 20]
    rig.source.policy = lambda state: [on_the_table]
    assert rig.run() is None
    reached = rig.episodes[0].final_observation["observation.state"]
    assert 0.003 < hull_points(reached[None])[..., 2].min() < 0.007  # the fingertips
    assert tool_point(reached)[2] < 0.02  # the middle of the grip is under its top


def test_a_grasp_is_firm_but_no_fault_and_outlasts_a_freeze(any_arm):
    rig = Rig(*any_arm.overrides, ENDLESS)

    def script():
        yield from stretch_out(rig)
        any_arm.cause("stall gripper")
        yield from drive(rig, [STRETCHED * (1, 1, 1, 1, 1, 0)] * 60)
        assert -400 < any_arm.events("read")[-1]["load"][5] < -250 and not rig.tally.frozen
        rig.press(" ")
        yield from rig.periods(45)
        assert -400 < any_arm.events("read")[-1]["load"][5] < -250
        rig.press("p")

    assert rig.run(script()) is None and rig.tally.freezes == 1


def test_a_thing_that_slowly_gives_way_in_the_jaws_is_squeezed_gently_too(arm):
    rig = Rig(*arm.overrides, ENDLESS)

    def script():
        yield from rig.under_way(1)
        rig.source.policy = lambda state: [[*HOME[:5], 0]]
        for opening in np.linspace(30, 27, 16):  # too fast to be still, and slow enough to stall
            arm.cause(f"move gripper {opening}")
            yield from rig.periods(3)
        assert not rig.tally.frozen and -400 < arm.events("read")[-1]["load"][5] < -250
        for opening in np.linspace(27, 26, 4):
            arm.cause(f"move gripper {opening}")
            yield
        rig.press(" ")
        arm.cause("move gripper 25.7")
        yield from rig.periods(20)
        assert -400 < arm.events("read")[-1]["load"][5] < -200  # a freeze does not let it go
        arm.cause("clear")
        rig.press("p")

    assert rig.run(script()) is None and rig.tally.freezes == 1


@pytest.mark.parametrize(
    ("goal", "words"), [(100, ()), (0, ("robot.safety.max_squeeze=15",))], ids=["jam", "crush"]
)
def test_the_grippers_load_is_judged_against_its_own_halved_limit(goal, words, arm, said):
    rig = Rig(*arm.overrides, ENDLESS, *words)

    def script():
        yield from rig.under_way(1)
        arm.cause("stall gripper")
        rig.source.policy = lambda state: [[*HOME[:5], goal]]
        yield from rig.frozen(within=30)
        yield from rig.periods(10)
        assert abs(arm.events("read")[-1]["load"][5]) < 400
        arm.cause("clear")
        rig.press("p")

    assert rig.run(script()) is None
    assert "too much load: gripper" in said.text
