from pathlib import Path

import gymnasium
import numpy as np
import pytest

from robots.errors import InputError
from robots.spatial_locomotion import SpatialRunner
from robots.spec import STATE
from robots.task import DEFAULT_TASK, Task
from tests.robots.simulated import build, start

ASSETS = Path(gymnasium.__file__).parent / "envs/mujoco/assets"
pytestmark = pytest.mark.filterwarnings("ignore:.*settotalmass")


def compare_episode(robot, row, env, seed, task=DEFAULT_TASK):
    """They agree exactly, but for the order of a spatial task's sums. True if it ends in a fall."""
    observation = robot.reset(np.array([row]), [seed], [task])[STATE][0]
    assert np.array_equal(observation, env.reset(seed=seed)[0].astype(np.float32))
    shape = (150, robot.size, *robot.spec.action.shape)
    for actions in np.random.default_rng(seed).uniform(-1, 1, shape).astype(np.float32):
        step = robot.step(actions)
        expected, reward, terminated, _, _ = env.step(actions[row])
        assert np.array_equal(step.observation[STATE][row], expected.astype(np.float32))
        rounding = 1e-6 * isinstance(robot, SpatialRunner)
        assert abs(step.rewards[row] - reward) <= rounding and step.terminated[row] == terminated
        if terminated:
            return True
    return False


def edited_hopper(folder, old, new):
    text = (ASSETS / "hopper.xml").read_text()
    assert old in text
    (folder / "hopper.xml").write_text(text.replace(old, new))
    return str(folder / "hopper.xml")


@pytest.mark.parametrize(
    ("name", "gym_id", "falls"),
    [
        ("halfcheetah", "HalfCheetah-v5", False),
        ("hopper", "Hopper-v5", True),
        ("walker2d", "Walker2d-v5", True),
        ("ant", "Ant-v5", None),
        ("humanoid", "Humanoid-v5", True),
    ],
)
def test_it_is_gymnasiums_task_step_for_step(name, gym_id, falls):
    robot, env = build(name, 2), gymnasium.make(gym_id)
    start(robot)

    for seed in (0, 1, 2, 2**63 - 1):
        assert falls in (compare_episode(robot, 1, env, seed), None)
    assert robot.time_limit == env.spec.max_episode_steps
    assert robot.spec.fps == 1 / env.unwrapped.dt
    assert np.array_equal(robot.spec.action.bounds(), (env.action_space.low, env.action_space.high))


def test_a_task_brings_its_own_model_to_its_row_for_one_episode(tmp_path):
    path = edited_hopper(tmp_path, 'gear="200.0"', 'gear="60.0"')
    robot, weak = build("hopper", 2), Task("weak", {"model": path})
    start(robot)

    compare_episode(robot, 1, gymnasium.make("Hopper-v5", xml_file=path), 3, weak)
    compare_episode(robot, 0, gymnasium.make("Hopper-v5"), 3)
    compare_episode(robot, 1, gymnasium.make("Hopper-v5"), 3)


def test_a_model_that_does_not_fit_is_refused_and_the_robot_still_works(tmp_path):
    robot = build("hopper", 1)
    slower = edited_hopper(tmp_path, 'timestep="0.002"', 'timestep="0.004"')

    for path in (slower, str(ASSETS / "walker2d_v5.xml"), str(tmp_path / "absent.xml"), 3):
        with pytest.raises(InputError, match="Task odd has model="):
            start(robot, task=Task("odd", {"model": path}))
    compare_episode(robot, 0, gymnasium.make("Hopper-v5"), 0)


def test_the_floor_is_drawn_however_far_the_cheetah_runs():
    robot = build("halfcheetah", 1)
    start(robot)
    robot.qpos[0, 0] = 500

    chequered = robot.render(0)[-10].mean(axis=1)

    assert np.ptp(chequered) > 100
