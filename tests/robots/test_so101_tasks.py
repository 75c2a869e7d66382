import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robots.errors import InputError
from robots.expert import Expert
from robots.so101 import lift, reach_task
from robots.so101.kinematics import HIGH, HOME, LOW, tool_point
from robots.spec import ENVIRONMENT_STATE, STATE
from robots.task import DEFAULT_TASK, Task
from tests.robots.simulated import build, play, shipped, start, to_action


def with_expert(name, size, **settings):
    robot = build(name, size, **settings)
    return robot, shipped("expert", name).build(Expert, robot.spec)


@pytest.mark.parametrize("name", ["so101_reach", "so101_lift"])
def test_the_expert_succeeds_and_earns_more_than_an_idle_arm_which_fails(name):
    robot, expert = with_expert(name, 60)

    skilled = play(robot, start(robot), expert.act, robot.time_limit)
    first = start(robot)
    idle = play(robot, first, lambda _: first[STATE], robot.time_limit)

    assert skilled.success.mean() >= 0.95
    assert not idle.success.any()
    assert skilled.rewards[skilled.success].min() > idle.rewards.max()


def test_goals_cover_what_the_arm_can_reach_above_the_table():
    points = tool_point(np.random.default_rng(0).uniform(LOW, HIGH, (2000, 6)))
    from_base = np.hypot(points[:, 0] - 0.039, points[:, 1])
    points = points[(points[:, 2] > 0.03) & (from_base > 0.1)]
    goals = np.array([reach_task.sample_goal(seed, DEFAULT_TASK) for seed in range(600)])

    to_nearest_goal = np.linalg.norm(points[:, None] - goals, axis=-1).min(axis=1)

    assert goals[:, 2].min() >= 0.03
    assert np.quantile(to_nearest_goal, 0.99) < 0.1  # 600 goals lie about 6 cm apart


@pytest.mark.parametrize(("miss", "succeeds"), [(0.0199, True), (0.0201, False)])
def test_reach_succeeds_within_two_centimetres(miss, succeeds):
    goal = tool_point(HOME) + miss * np.array([0.6, 0, -0.8])

    assert reach_task.success(reach_task.environment_state(HOME, goal)) == succeeds


def test_the_twin_is_judged_by_what_a_real_arm_would_compute_from_its_readings():
    robot, expert = with_expert("so101_reach", 1)
    step = play(robot, start(robot, [9]), expert.act, 5)

    goal = reach_task.sample_goal(9, DEFAULT_TASK)
    environment = reach_task.environment_state(step.observation[STATE][0], goal)

    assert np.array_equal(environment, step.observation[ENVIRONMENT_STATE][0])
    assert reach_task.reward(environment) == step.rewards[0]


@pytest.mark.parametrize(
    ("name", "params", "low", "high"),
    [
        ("so101_reach", {"goal": [0.3, 0.1, 0.2]}, [0.3, 0.1, 0.2], [0.3, 0.1, 0.2]),
        ("so101_reach", {"region": [[0.2, 0, 0], [2, 1, 0.2]]}, [0.2, 0, 0.03], [0.49, 0.45, 0.2]),
        ("so101_lift", {"cube": [0.2, -0.1]}, [0.2, -0.1], [0.2, -0.1]),
        ("so101_lift", {"region": [[0.2, 0], [0.22, 0.1]]}, [0.2, 0], [0.22, 0.1]),
    ],
)
def test_a_task_confines_the_goal_or_the_cube(name, params, low, high):
    observation = start(build(name, 20), task=Task("narrow", params))

    places = observation[ENVIRONMENT_STATE][:, : len(low)]
    assert ((places >= np.float32(low)) & (places <= np.float32(high))).all()
    assert len(np.unique(places, axis=0)) == (20 if "region" in params else 1)


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        ("so101_reach", {"gaol": [0.3, 0, 0.2]}, "Did you mean goal"),
        ("so101_reach", {"goal": [30, 0, 20]}, "cannot reach"),
        ("so101_reach", {"goal": [0.3, 0, -0.05]}, "cannot reach"),
        ("so101_reach", {"goal": [0.3, 0]}, r"must be \[x, y, z\]"),
        ("so101_reach", {"region": [[0.3, 0, 0.2], [0.2, 0, 0.2]]}, "lowest"),
        ("so101_reach", {"goal": [0.3, 0, 0.2], "region": []}, "both"),
        ("so101_lift", {"cube": [0.45, 0]}, "cannot grasp"),
    ],
)
def test_an_impossible_task_is_refused_with_the_cause(name, params, message):
    with pytest.raises(InputError, match=message):
        start(build(name, 1), task=Task("odd", params))


json_values = st.recursive(
    st.none() | st.floats(-1, 1) | st.just(float("nan")) | st.text(max_size=2),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner),
    max_leaves=7,
)


@given(st.sampled_from(["goal", "region"]), json_values)
def test_any_task_parameter_gives_a_reachable_goal_or_a_clear_error(name, value):
    try:
        goal = reach_task.sample_goal(0, Task("odd", {name: value}))
    except InputError as error:
        assert "Task odd" in str(error)
    else:
        assert reach_task.is_reachable(goal[None])


@pytest.mark.parametrize(
    ("name", "setting"), [("so101_reach", "hide_goal"), ("so101_lift", "hide_cube")]
)
def test_the_environment_can_be_hidden_from_the_policy(name, setting):
    for hidden in (False, True):
        features = build(name, 1, **{setting: hidden}).spec.observations
        assert features[ENVIRONMENT_STATE].privileged == hidden
        assert not features[STATE].privileged


def test_friction_alone_holds_the_cube_and_it_falls_when_the_jaws_open():
    robot, expert = with_expert("so101_lift", 8)
    held = play(robot, start(robot), expert.act, 150)
    goals = held.observation[STATE].copy()
    goals[:, 5] = 80

    dropped = play(robot, held.observation, lambda _: goals, 40)

    assert held.success.all()
    assert not dropped.success.any()
    assert dropped.observation[ENVIRONMENT_STATE][:, 2] == pytest.approx(0.015, abs=0.002)


def test_the_lift_expert_recovers_from_a_sloppy_policy():
    robot, expert = with_expert("so101_lift", 40)
    rng = np.random.default_rng(0)

    def sloppy(observation):
        shaken = {STATE: expert.act(observation)}
        return to_action(robot, shaken, rng.normal(size=(40, 6)))

    fumbled = play(robot, start(robot), sloppy, 40)
    recovered = play(robot, fumbled.observation, expert.act, 60)

    assert fumbled.success.mean() < 0.2
    assert recovered.success.mean() >= 0.9


def test_the_front_camera_sees_where_the_cube_is():
    robot = build("so101_lift", 2, camera=True, camera_size=48)
    tasks = [Task("left", {"cube": [0.25, -0.1]}), Task("right", {"cube": [0.25, 0.1]})]

    pictures = robot.reset(np.arange(2), [0, 0], tasks)[lift.FRONT_CAMERA]
    robot.render(0)  # another camera must not disturb this one
    again = robot.reset(np.arange(2), [0, 0], tasks)[lift.FRONT_CAMERA]
    robot.stop()

    assert (
        pictures.shape == (2, *robot.spec.observations[lift.FRONT_CAMERA].shape) == (2, 48, 48, 3)
    )
    assert np.array_equal(pictures, again)
    blue = pictures[..., 2] > 2.0 * pictures[..., 0]
    left, right = (np.nonzero(mask)[1].mean() for mask in blue)
    assert left < 16 < 32 < right
