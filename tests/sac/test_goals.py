"""Hindsight on the tasks that have goals, held to what those tasks do themselves."""

import gymnasium
import numpy as np
import pytest

from greenroom.run.request import new_config
from robots.errors import InputError
from robots.goal_task import SparseReach
from robots.goals import Goals
from robots.gym_goals import ACHIEVED, DESIRED
from robots.robot import Robot
from robots.spec import ENVIRONMENT_STATE
from robots.task import DEFAULT_TASK
from tests.running import train

SPARSE = "+exp=sparse_reach_sac"


class OneAtATime(SparseReach):
    def compute_reward(self, achieved, desired, info):
        return -float(np.linalg.norm(achieved - desired) > 0.15)


class ReadsItsInfo(SparseReach):
    def compute_reward(self, achieved, desired, info):
        return super().compute_reward(achieved, desired, info) - (
            0 if achieved.ndim == 1 else info["cost"]
        )


gymnasium.register("OneAtATime-v0", OneAtATime, max_episode_steps=5)
gymnasium.register("ReadsItsInfo-v0", ReadsItsInfo, max_episode_steps=5)


def robot_and_goals(size, *words):
    robot = new_config(words).robot.build(Robot, size)
    return robot, robot.goals.build(Goals)


def test_a_reach_step_under_anothers_goal_is_what_the_twin_gives_with_that_goal():
    robot, goals = robot_and_goals(3, "+exp=so101_reach_sac")
    first = robot.reset(np.arange(3), [1, 2, 3], [DEFAULT_TASK] * 3)
    step = robot.step(first["observation.state"] + 5)
    own = step.observation[ENVIRONMENT_STATE][:, :3]
    lost = step.observation | goals.aimed_at(step.observation, np.roll(own, 1, axis=0))
    assert not np.allclose(lost[ENVIRONMENT_STATE], step.observation[ENVIRONMENT_STATE])
    found = goals.aimed_at(lost, own)[ENVIRONMENT_STATE]
    assert found == pytest.approx(step.observation[ENVIRONMENT_STATE], abs=1e-5)
    assert goals.judge(lost, own, step.terminated)[0] == pytest.approx(step.rewards, abs=1e-4)
    arrived, _ = goals.judge(lost, goals.achieved(lost), step.terminated)
    assert arrived == pytest.approx([0.25] * 3, abs=0.01)  # the reward's peak


def test_an_arm_has_the_twins_goals():
    twin, arm = (new_config([f"+exp=so101_{name}_sac"]).robot for name in ("reach", "virtual"))
    assert arm.build(Robot, 1).goals == twin.build(Robot, 1).goals is not None


def test_an_ending_moves_with_the_goal_unless_something_else_caused_it():
    _, goals = robot_and_goals(1, SPARSE, "robot.kwargs={ends_at_goal:true}")
    here, there = np.zeros(6, np.float32), np.ones(6, np.float32)
    seen = {ACHIEVED: np.array([here] * 4), DESIRED: np.array([there, here, there, there])}
    ended = np.array([False, True, True, False])
    rewards, terminated = goals.judge(seen, np.array([here, there, there, there]), ended)
    assert rewards.tolist() == [0, -1, -1, -1]
    assert terminated.tolist() == [True, False, True, False]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["robot.id=Pendulum-v1"], "needs a robot with goals"),
        ([f"robot.id={__name__}:OneAtATime-v0"], r"gives \[-1.\], of shape \[\]"),
        ([f"robot.id={__name__}:ReadsItsInfo-v0"], "batches of goals and empty infos"),
        (["robot.wrappers=[{_target_:gymnasium.wrappers.ClipReward,min_reward:-0.5}]"], "wrapper"),
        (["policy.memory=8"], "policy.memory=0"),
    ],
)
def test_hindsight_is_refused_where_it_would_be_wrong(words, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train(tmp_path, SPARSE, *words)


@pytest.mark.slow
def test_a_sparse_task_is_solved_with_hindsight(tmp_path):
    assert train(tmp_path, SPARSE)["eval"]["success_rate"] >= 0.8
