"""What every batched MuJoCo robot promises."""

import os
import subprocess
import sys

import numpy as np
import pytest

from robots.errors import InputError
from robots.spec import STATE
from robots.task import DEFAULT_TASK, Task
from tests.robots.simulated import build, start, to_action

ROBOTS = ["halfcheetah", "hopper", "walker2d", "ant", "humanoid", "so101_reach", "so101_lift"]
every_robot = pytest.mark.parametrize("name", ROBOTS)


def random_moves(robot, steps):
    return np.random.default_rng(0).uniform(-1, 1, (steps, robot.size, *robot.spec.action.shape))


def trace(robot, observation, moves, row):
    """The bytes of all that `row` returns, and the last observation."""
    seen = []
    for move in moves:
        step = robot.step(to_action(robot, observation, move))
        observation = step.observation
        arrays = [*observation.values(), step.rewards, step.terminated, step.executed]
        seen.append(b"".join(array[row].tobytes() for array in arrays))
    return seen, observation


def run_python(code, folder, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, text=True
    )


@every_robot
def test_an_episode_is_the_same_in_any_row_of_any_batch_after_any_other(name):
    crowd, alone = build(name, 5), build(name, 1)
    moves = random_moves(crowd, 30)
    _, observation = trace(crowd, start(crowd), moves[:7], 0)
    fresh = crowd.reset(np.array([3, 1]), [77, 78], [DEFAULT_TASK] * 2)
    observation[STATE][[3, 1]] = fresh[STATE]

    in_crowd, _ = trace(crowd, observation, moves, 3)

    assert in_crowd == trace(alone, start(alone, [77]), moves[:, 3:4], 0)[0]
    assert in_crowd != trace(alone, start(alone, [78]), moves[:, 3:4], 0)[0]


@every_robot
def test_a_fresh_robot_goes_on_from_a_saved_state_bit_for_bit(name):
    first, second = build(name, 3), build(name, 3)
    moves = random_moves(first, 40)
    _, observation = trace(first, start(first), moves[:20], 0)
    state = first.get_state()
    expected, _ = trace(first, observation, moves[20:], slice(None))

    start(second)
    second.set_state(state)

    assert trace(second, observation, moves[20:], slice(None))[0] == expected


@every_robot
def test_each_step_returns_arrays_of_its_own_that_match_the_spec(name):
    robot = build(name, 2)
    actions = to_action(robot, start(robot), random_moves(robot, 1)[0])
    arrays = [actions, robot.batch.state]
    for step in (robot.step(actions), robot.step(actions)):
        assert step.observation.keys() == robot.spec.observations.keys()
        for key, feature in robot.spec.observations.items():
            assert step.observation[key].shape == (2, *feature.shape)
            assert step.observation[key].dtype == feature.dtype
        arrays += [*step.observation.values(), step.rewards, step.executed]
        arrays += [step.terminated, step.truncated]

    assert not any(np.shares_memory(a, b) for i, a in enumerate(arrays) for b in arrays[:i])


@every_robot
def test_a_blow_up_spoils_its_own_row_until_that_is_reset(name, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    robot = build(name, 3)
    actions = to_action(robot, start(robot), random_moves(robot, 1)[0])
    robot.qvel[1] = 1e9

    for step in (robot.step(actions), robot.step(actions)):
        assert np.isfinite(step.observation[STATE]).all(axis=1).tolist() == [True, False, True]
        assert np.isnan(step.rewards).tolist() == [False, True, False]
    assert "row 1" in caplog.text
    assert "unstable" in caplog.text
    assert not list(tmp_path.iterdir())
    robot.reset(np.array([1]), [5], [DEFAULT_TASK])
    assert np.isfinite(robot.step(actions).observation[STATE]).all()


@every_robot
def test_an_unknown_task_parameter_is_refused_by_name(name):
    with pytest.raises(InputError, match="Task odd has the parameter colour"):
        start(build(name, 1), task=Task("odd", {"colour": "red"}))


def test_stepping_is_silent_and_loads_neither_gymnasium_nor_opengl(tmp_path):
    code = """
import sys
from robots.locomotion import HalfCheetah
from robots.so101.lift import Lift
from robots.so101.reach import Reach
HalfCheetah(1), Lift(1), Reach(1)
print(sorted({"gymnasium", "OpenGL", "torch"} & sys.modules.keys()))
"""
    result = run_python(code, tmp_path, MUJOCO_GL="")

    assert (result.stdout, result.stderr) == ("[]\n", "")
    assert not list(tmp_path.iterdir())


@every_robot
def test_a_picture_shows_the_row_asked_for_as_it_is_now(name):
    robot = build(name, 2)
    observation = start(robot, [4, 4])
    before = robot.render(0)
    assert (before.shape, before.dtype) == ((480, 640, 3), np.uint8)
    assert np.array_equal(before, robot.render(1))

    trace(robot, observation, random_moves(robot, 15), 0)

    assert not np.array_equal(robot.render(0), before)
    assert not np.array_equal(robot.render(0), robot.render(1))
    robot.stop()


def test_drawing_without_opengl_says_what_to_install(tmp_path):
    code = "from robots.locomotion import Hopper; Hopper(1).render(0)"

    last_line = run_python(code, tmp_path, MUJOCO_GL="disable").stderr.splitlines()[-1]

    assert "InputError: Drawing needs OpenGL" in last_line
    assert "libegl1" in last_line


@pytest.mark.parametrize(
    "robot", ["locomotion.Hopper(1)", "gym.GymRobot(1, id='InvertedPendulum-v5')"]
)
def test_torchs_compiler_can_be_imported_after_a_picture_was_drawn(robot, tmp_path):
    pytest.importorskip("triton")
    code = f"""
from robots import gym, locomotion
from robots.task import DEFAULT_TASK
robot = {robot}
robot.reset([0], [0], [DEFAULT_TASK])
robot.render(0)
import triton
print("alive")
"""
    assert run_python(code, tmp_path).stdout == "alive\n"
