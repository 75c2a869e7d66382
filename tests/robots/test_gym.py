"""Gymnasium tasks as robots."""

import gymnasium
import numpy as np
import pytest

from robots.errors import InputError
from robots.gym import GymRobot
from robots.task import DEFAULT_TASK
from tests.tasks import Counting


class Reporting(Counting):
    def step(self, action):
        *outcome, _ = super().step(action)
        info = {"count": self.count, "terms": {"push": action[:1], "note": "a"}, "text": "b"}
        return *outcome, info | ({"fell": np.True_} if action[0] > 0 else {})


gymnasium.register("Reporting-v0", Reporting)


def started(id, size=2, seed=0, **settings):
    robot = GymRobot(size, id, **settings)
    seeds = [seed + row for row in range(size)]
    return robot, robot.reset(np.arange(size), seeds, [DEFAULT_TASK] * size)


def wrapper(name, **settings):
    return {"_target_": f"gymnasium.wrappers.{name}", **settings}


def test_info_keys_become_metrics_with_nan_where_a_row_has_none():
    robot, _ = started("Reporting-v0", info=["count", "terms", "fell"])
    metrics = robot.step(np.float32([[0.5], [-0.25]])).metrics
    np.testing.assert_equal(
        metrics, {"count": [1, 1], "terms.push": [0.5, -0.25], "fell": [1, np.nan]}
    )
    assert np.isnan(robot.step(np.zeros((2, 1))).metrics["fell"]).all()


def test_an_info_key_that_is_no_number_or_never_comes_is_named(caplog):
    with pytest.raises(InputError, match=r"robot\.info: text is 'b'"):
        started("Reporting-v0", info=["text"])[0].step(np.zeros((2, 1)))
    robot, _ = started("Reporting-v0", info=["cuont"], max_episode_steps=2)
    robot.step(np.zeros((2, 1)))
    assert not caplog.text
    robot.step(np.zeros((2, 1)))
    assert "the first episode has no cuont. Did you mean count?" in caplog.text


def test_wrappers_apply_innermost_first_and_set_the_spec():
    wrappers = [
        wrapper("FrameStackObservation", stack_size=4),
        wrapper("ReshapeObservation", shape=[2, 2]),
        wrapper("ClipReward", max_reward=0.25),
        wrapper("TimeLimit", max_episode_steps=7),
    ]
    robot, _ = started("Reporting-v0", wrappers=wrappers)
    step = robot.step(np.zeros((2, 1)))
    assert step.observation["observation.state"].tolist() == [[0, 0, 0, 1]] * 2
    assert step.rewards.tolist() == [0.25, 0.25] and robot.time_limit == 7


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        ({"stack_size": 2}, "needs a _target_"),
        ({"_target_": "builtins.print"}, "must be a subclass of gymnasium.core.Wrapper"),
        (wrapper("FrameStackObservation", stack=2), "unexpected keyword argument 'stack'"),
        (wrapper("GrayscaleObservation"), r"cannot wrap a task that shows Box\(0.0, inf"),
    ],
)
def test_a_wrapper_that_cannot_be_used_is_refused_by_its_place(section, cause):
    with pytest.raises(InputError, match=rf"robot\.wrappers\.1.*{cause}"):
        GymRobot(1, "Reporting-v0", wrappers=[wrapper("ClipReward", max_reward=1), section])
