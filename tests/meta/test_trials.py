import gymnasium
import numpy as np
import pytest

from robots.episodes import Episodes
from robots.errors import InputError
from robots.robot import Robot
from robots.spec import STATE, Feature
from robots.task import DEFAULT_TASK, Task
from robots.task_feature import TASK, params_feature, showing_task
from robots.trials import FEEDBACK, feedback, in_trials
from tests.robots.simulated import build, shipped, start
from tests.tasks import gym_robot

SPEED = Task("fast", {"speed": 2.0})


def begun(recipe, tasks, episodes=2):
    driven = Episodes(in_trials(recipe, episodes).build(Robot, len(tasks)), tasks)
    rows = range(len(tasks))
    driven.start(np.array(rows), rows, rows)
    return driven


def test_a_trial_is_one_episode_that_shows_the_last_action_reward_and_ending():
    trials = begun(gym_robot("Counting"), [Task("two", {"length": 2}), Task("nine", {"length": 9})])
    assert not trials.observation[FEEDBACK].any()
    steps = [trials.step(np.full((2, 1), n / 4, np.float32)) for n in range(1, 5)]

    assert [step.observation[STATE][:, 0].tolist() for step in steps] == [
        [1, 1],
        [0, 2],
        [1, 3],
        [2, 4],
    ]
    told = [step.observation[FEEDBACK][0].tolist() for step in steps]
    assert told == [[0.25, 1, 0], [0.5, 1, 1], [0.75, 1, 0], [1, 1, 0]]
    assert [step.terminated[0] for step in steps] == [False, False, False, True]
    assert not any(step.truncated.any() for step in steps)
    assert trials.robot.returns.tolist() == [[2, 2], [4, 0]]


def test_each_episode_has_the_robots_time_limit_and_a_start_of_its_own():
    trials = begun(shipped("robot", "cheetah_velocity"), [SPEED])
    first = trials.observation[STATE]
    steps = [trials.step(np.zeros((1, 6), np.float32)) for _ in range(400)]
    assert [n for n, step in enumerate(steps, 1) if step.observation[FEEDBACK][0, -1]] == [200]
    assert [n for n, step in enumerate(steps, 1) if step.truncated[0]] == [400]
    second = steps[199].observation[STATE]
    assert np.abs(second[0, :8]).max() <= 0.1 and (second != first).all()
    paid = np.reshape([step.rewards[0] for step in steps], (2, 200)).sum(1)
    assert trials.robot.returns[0] == pytest.approx(paid)


@pytest.mark.parametrize(
    ("robot", "task", "steps"),
    [
        (shipped("robot", "so101_reach"), DEFAULT_TASK, 70),  # which draws an arm at each reset
        (showing_task(shipped("robot", "cheetah_velocity"), params_feature(SPEED)), SPEED, 210),
        (shipped("robot", "gym", id="Pendulum-v1"), DEFAULT_TASK, 210),
    ],
    ids=["twin", "told its task", "played again"],
)
def test_a_trial_goes_on_from_a_state_saved_in_its_second_episode(robot, task, steps):
    whole, restored = (begun(robot, [task, task], 3) for _ in range(2))
    shape = (2 * steps, 2, *whole.robot.spec.action.shape)
    actions = np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)
    for action in actions[:steps]:
        whole.step(action)
    assert restored.set_state(whole.get_state())
    for action in actions[steps:]:
        ours, theirs = restored.step(action), whole.step(action)
        np.testing.assert_equal(ours.observation, theirs.observation)
    assert (restored.robot.returns == whole.robot.returns).all() and whole.robot.returns.all()


def test_choices_are_fed_back_one_hot():
    action = Feature((2,), "int64", low=(0, 5), choices=(2, 3))
    assert feedback(action, [1, 5], 0.5, True).tolist() == [0, 1, 1, 0, 0, 0.5, 1]
    assert feedback(action, [[0, 7]], [2], [False]).tolist() == [[1, 0, 0, 0, 1, 2, 0]]


def test_the_cheetah_is_paid_for_the_hidden_speed():
    robot, theirs = build("cheetah_velocity", 1), gymnasium.make("HalfCheetah-v5")
    seen = start(robot, [3], SPEED)
    assert seen.keys() == {STATE} and TASK not in robot.spec.observations
    assert seen[STATE][0] == pytest.approx(theirs.reset(seed=3)[0], abs=1e-6)
    for action in np.random.default_rng(0).uniform(-1, 1, (20, 6)).astype(np.float32):
        speed = theirs.step(action)[4]["x_velocity"]
        wanted = -abs(speed - 2) - 0.05 * np.square(action).sum()
        assert robot.step(action[None]).rewards[0] == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize("params", [{}, {"speed": "fast"}, {"speed": float("nan")}])
def test_a_task_without_a_speed_is_refused(params):
    with pytest.raises(InputError, match="It must be a number, in m/s"):
        start(build("cheetah_velocity", 1), task=Task("odd", params))
