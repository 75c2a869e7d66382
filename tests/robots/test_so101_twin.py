import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robots.errors import InputError
from robots.so101 import kinematics
from robots.so101.kinematics import HIGH, HOME, LOW, MAX_STEP
from robots.so101.model import build_model
from robots.so101.servo import STIFFNESS_BY_VOLTS, Servo
from robots.spec import ENVIRONMENT_STATE, STATE
from tests.robots.simulated import build, play, start

EXACT = dict.fromkeys(
    ("start_noise", "dynamics_spread", "sensor_noise", "action_delay", "gear_wear"), 0
) | {"servo_stiffness": 9.3}
poses = st.tuples(*map(st.floats, LOW, HIGH)).map(np.array)


def simulated_tool_point(readings):
    model = build_model()
    data = mujoco.MjData(model)
    data.qpos = kinematics.to_radians(readings)
    mujoco.mj_kinematics(model, data)
    return data.site("tool").xpos.copy()


@pytest.mark.parametrize("locate", [kinematics.tool_point, simulated_tool_point])
@pytest.mark.parametrize(
    ("joints", "point"),
    [
        ((0, 0, 0, 0, 0, 0), (0.3914, -0.0010, 0.2463)),
        ((30, -20, 40, 10, 0, 0), (0.2900, -0.1462, 0.1215)),
        ((-45, 30, -30, 60, 90, 0), (0.2611, 0.2390, 0.0678)),
    ],
)
def test_the_tool_point_is_where_menageries_figures_put_it(locate, joints, point):
    assert locate(np.array(joints)) == pytest.approx(point, abs=6e-5)


@given(poses)
def test_numpy_and_mujoco_agree_on_the_tool_point(pose):
    assert kinematics.tool_point(pose) == pytest.approx(simulated_tool_point(pose), abs=1e-9)


def test_solving_for_a_point_puts_the_tool_there():
    rng = np.random.default_rng(0)
    points, pitch = rng.uniform(-0.45, 0.45, (5000, 3)), rng.uniform(-180, 180, 5000)

    joints, solved = kinematics.solve_arm(points, pitch)

    reached = kinematics.tool_point(np.pad(joints, ((0, 0), (0, 2))))
    assert solved.sum() > 200
    assert np.linalg.norm(reached - points, axis=1)[solved].max() < 1.1e-3


def test_joints_have_lerobots_names_and_units():
    action = build("so101_reach", 1).spec.action

    joints = "shoulder_pan shoulder_lift elbow_flex wrist_flex wrist_roll gripper"
    assert action.names == tuple(f"{joint}.pos" for joint in joints.split())
    assert action.units == ("deg", "deg", "deg", "deg", "deg", "percent")
    assert np.degrees(kinematics.to_radians(HIGH)) == pytest.approx(
        [110, 100, 96.8, 95, 162.8, 100]
    )
    assert (action.low[5], np.degrees(kinematics.to_radians(LOW))[5]) == pytest.approx((0, -10))


def test_a_goal_is_held_to_one_step_and_to_the_joints_range():
    robot = build("so101_reach", 1)
    readings = start(robot)[STATE]
    far = np.array([[1000, -1000, 1000, -1000, 1000, -1000]], np.float32)

    first = robot.step(far)
    last = play(robot, first.observation, lambda _: far, 80)

    assert first.executed == pytest.approx(readings + np.sign(far) * MAX_STEP, abs=1e-4)
    assert last.executed[0] == pytest.approx(np.where(far[0] > 0, HIGH, LOW))


@pytest.mark.parametrize("stiffness", STIFFNESS_BY_VOLTS.values())
def test_an_arm_stands_under_its_goal_by_gravity_over_its_stiffness(stiffness):
    robot = build("so101_reach", 1, **EXACT | {"servo_stiffness": stiffness})
    goals = np.float32([[20, 50, -50, 30, -40, 60]])

    readings = play(robot, start(robot), lambda _: goals, 60).observation[STATE]

    torques = stiffness * (kinematics.to_radians(goals) - kinematics.to_radians(readings))
    friction = Servo(stiffness).model_fields()["dof_frictionloss"][0]
    assert torques == pytest.approx(kinematics.gravity_torques(readings), abs=1.05 * friction)
    assert np.abs(torques).max() > 0.55


def test_arms_are_drawn_from_five_volts_to_twelve():
    robot = build("so101_reach", 60, sensor_noise=0)
    goals = np.tile(np.float32([0, 72, -80, 0, 0, 30]), (60, 1))

    readings = play(robot, start(robot), lambda _: goals, 60).observation[STATE]

    sag = (readings - goals)[:, 1]  # 0.86 N m is 7.8 degrees at 5 V, and 2.7 at 12 V
    assert 0 < sag.min() < 2.7 and 7 < sag.max() < 11


def test_an_arm_that_is_driven_down_lies_on_the_table_with_its_links():
    robot = build("so101_reach", 1, **EXACT)
    wrist_first = np.float32([[0, 100, -50, -95, 0, 0]])
    assert kinematics.link_frames(wrist_first)[3][0, 2, 3] < -0.02

    readings = play(robot, start(robot), lambda _: wrist_first, 60).observation[STATE]

    assert kinematics.link_frames(readings)[3][0, 2, 3] > 0


def test_the_table_stops_the_jaws():
    robot = build("so101_reach", 1, **EXACT)
    under = np.float32([[0, 40, 10, 40, 0, 0]])
    assert kinematics.tool_point(under)[0, 2] < -0.05

    step = play(robot, start(robot), lambda _: under, 60)

    assert step.observation[ENVIRONMENT_STATE][0, 5] == pytest.approx(0.01, abs=0.01)


@pytest.mark.parametrize("setting", [None, *EXACT])
def test_arms_differ_by_each_kind_of_variation_and_by_nothing_else(setting):
    robot = build("so101_reach", 8, **{key: EXACT[key] for key in EXACT if key != setting})
    goals = np.tile(HOME + 5, (8, 1))

    readings = play(robot, start(robot), lambda _: goals, 2).observation[STATE]

    assert (np.ptp(readings, axis=0) > 0).all() == (setting is not None)


def test_a_delayed_arm_makes_the_same_move_later():
    def pan_by_step(robot):
        start(robot)
        goals = np.tile(HOME + np.array([3, 0, 0, 0, 0, 0]), (robot.size, 1))
        return np.array([robot.step(goals).observation[STATE][:, 0] for _ in range(6)])

    prompt = pan_by_step(build("so101_reach", 1, **EXACT))[:, 0]
    delayed = pan_by_step(build("so101_reach", 60, **EXACT | {"action_delay": 0.1}))

    slowest = delayed[:, np.abs(delayed[:3]).sum(axis=0).argmin()]
    assert slowest == pytest.approx([0, 0, 0, *prompt[:3]], abs=0.05)


@pytest.mark.parametrize("value", [-1, 300, float("nan"), "much"])
@pytest.mark.parametrize("setting", EXACT)
def test_an_impossible_setting_is_refused_by_name(setting, value):
    with pytest.raises(InputError, match=f"robot.{setting} is"):
        build("so101_reach", 1, **{setting: value})
