import io
from dataclasses import replace

import av
import numpy as np
import pytest
from scipy import stats

from evaluators.evaluator import EvaluationPlan, Evaluator, video_of
from evaluators.score import Score
from replay.rollout import Outcome
from robots.recipe import Recipe
from robots.robot import Robot, Step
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


def film(robot, episodes, block_size, **settings):
    plan = EvaluationPlan(robot, (DEFAULT_TASK,), 0, episodes, block_size, **settings)
    evaluator, snapshot = Evaluator(plan), untrained_snapshot(robot)
    return [evaluator.play(snapshot, block, video=True) for block in plan.blocks()]


def frames_of(played):
    return list(av.open(io.BytesIO(video_of(played)[0])).decode(video=0))


def test_a_video_shows_the_first_episode_and_a_failure_to_draw_costs_no_score():
    frames = [frame.to_ndarray() for frame in frames_of(film(PENDULUM, 2, 2))]
    assert len(frames) == 12 and (frames[0] != frames[-1]).any()

    (undrawn,) = film(gym_robot("Counting", length=2), 2, 2)
    assert "cannot be drawn" in video_of([undrawn])[1] and len(undrawn.outcomes) == 2


class Fading(Robot):
    """An episode lasts from 1 to 6 steps, by its seed. Its picture tells how many are left."""

    spec = replace(PENDULUM.build(Robot, 1).spec, fps=20)

    def __init__(self, size):
        super().__init__(size)
        self.left = np.zeros(size, int)

    def observe(self, count):
        return {name: np.zeros((count, 3), np.float32) for name in self.spec.observations}

    def reset(self, rows, seeds, tasks):
        self.left[rows] = [1 + seed % 6 for seed in seeds]
        return self.observe(len(rows))

    def step(self, actions):
        self.left -= 1
        never = np.zeros(self.size, bool)
        return Step(self.observe(self.size), np.ones(self.size), self.left == 0, never, actions)

    def render(self, row):
        return np.full((32, 32, 3), 40 * self.left[row], np.uint8)


@pytest.mark.parametrize("block_size", [1, 5, 16])
def test_several_episodes_follow_one_another_at_an_even_pace(block_size):
    played = film(Recipe(f"{__name__}.Fading"), 14, block_size, video_episodes=12)
    lengths = [outcome.length for block in played for outcome in block.outcomes][:12]
    frames = frames_of(played)
    shown = [round(frame.to_ndarray(format="rgb24").mean() / 40) for frame in frames]
    assert shown == [left for length in lengths for left in range(length, 0, -1)]
    assert np.diff([frame.time for frame in frames]) == pytest.approx(1 / 20)
