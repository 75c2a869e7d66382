import io

import av
import numpy as np
import pytest
from scipy import stats

from evaluators.evaluator import EvaluationPlan, Evaluator
from evaluators.score import Score
from replay.rollout import Outcome
from robots.recipe import Recipe
from robots.task import DEFAULT_TASK, Task
from tests.snapshots import untrained_snapshot
from tests.tasks import gym_robot

PENDULUM = Recipe("robots.gym.GymRobot", {"id": "Pendulum-v1", "max_episode_steps": 12})


def play(plan, evaluator=None):
    snapshot = untrained_snapshot(plan.robot)
    played = [(evaluator or Evaluator(plan)).play(snapshot, block) for block in plan.blocks()]
    return Score([outcome for block in played for outcome in block.outcomes])


@pytest.mark.parametrize("block_size", [1, 3, 16])
def test_four_episodes_of_5_steps_and_four_of_500_average_252_5(block_size):
    tasks = (Task("short", {"length": 5}), Task("long", {"length": 500}))
    score = play(EvaluationPlan(gym_robot("Counting"), tasks, 0, 8, block_size))
    assert score.returns == [5, 500] * 4
    assert score.return_mean == 252.5
    assert score.to_json()["tasks"]["long"]["returns"] == [500] * 4


def test_every_round_and_every_evaluator_plays_the_same_distinct_episodes():
    plan = EvaluationPlan(PENDULUM, (DEFAULT_TASK,), 0, 7, 3)
    one = Evaluator(plan)
    assert play(plan, one).returns == play(plan, one).returns == play(plan).returns
    assert len(set(play(plan).returns)) == 7


@pytest.mark.parametrize("count", [2, 5, 6, 10, 200])
def test_the_interval_is_students(count):
    returns = np.random.default_rng(count).normal(size=count)
    score = Score([Outcome(value, 1, value > 0, "default") for value in returns])
    wanted = stats.ttest_1samp(returns, 0).confidence_interval()
    assert score.return_ci95 == pytest.approx(tuple(wanted), abs=1e-3)
    assert score.success_rate == (returns > 0).mean()


def test_a_video_shows_the_first_episode_and_a_failure_to_draw_costs_no_score():
    def film(robot):
        plan = EvaluationPlan(robot, (DEFAULT_TASK,), 0, 2, 2)
        return Evaluator(plan).play(untrained_snapshot(robot), range(2), video=True)

    frames = [f.to_ndarray() for f in av.open(io.BytesIO(film(PENDULUM).video)).decode(video=0)]
    assert len(frames) == 12 and (frames[0] != frames[-1]).any()

    undrawn = film(gym_robot("Counting", length=2))
    assert "cannot be drawn" in undrawn.video_error and len(undrawn.outcomes) == 2
