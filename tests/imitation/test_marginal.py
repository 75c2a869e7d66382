import json
from types import SimpleNamespace

import numpy as np
import pytest

import greenroom
from greenroom import cli
from greenroom.tracking.charts import overview, point_clouds
from greenroom.tracking.saved_run import SavedRun
from learner.episode_spread import episode_spread
from replay.marginal import Marginal
from robots.errors import InputError
from robots.spec import STATE
from tests.imitation.homing import ROBOT, ROUNDS
from tests.imitation.test_adversarial import JUDGE, LEARNERS
from tests.running import train


@pytest.fixture
def words(tmp_path):
    """Homing's point is to stay around (1.5, -1.5), outside the square in which it starts."""
    np.save(tmp_path / "spot.npy", np.random.default_rng(0).normal((1.5, -1.5), 0.2, (200, 2)))
    target = f"marginal={{points:{tmp_path / 'spot.npy'},features:[{STATE}],tolerance:0.3}}"
    return [*ROBOT, *ROUNDS, JUDGE, target, "policy.hidden=[32]", "eval={every:null,episodes:20}"]


@pytest.mark.slow
@LEARNERS
def test_the_policy_goes_where_the_points_are(learner, words, tmp_path):
    summary = train(tmp_path / "run", *learner, *words, "total_steps=4000", "rollout.steps=32")
    # Getting there takes about 3 of an episode's 8 steps. An untrained policy scores 0.
    assert summary["eval"]["metrics"]["on_target"] > 0.3


@LEARNERS
def test_a_resume_gives_the_same_weights_and_needs_the_same_points(learner, words, tmp_path):
    short = ["total_steps=320", "checkpoint={every:128,keep:9}"]
    whole = train(tmp_path / "run", *learner, *words, *short)
    resume = [f"resume={min((tmp_path / 'run/checkpoints').glob('step_*'))}"]
    assert greenroom.train(resume)["weights_sha256"] == whole["weights_sha256"]
    np.save(tmp_path / "spot.npy", np.eye(2))
    with pytest.raises(InputError, match=r"marginal\.points has changed"):
        greenroom.train(resume)


def test_the_report_draws_the_target_and_the_visits_in_place_of_returns(tmp_path, capsys):
    short = ["total_steps=640", "rollout={envs:8,shard_size:8,steps:80}", "eval.episodes=2"]
    summary = train(tmp_path / "run", "+exp=so101_trace", *short)
    run = SavedRun.load(tmp_path / "run")
    target, visited = point_clouds(run)
    assert target.names == ["tool.y", "tool.z"] and np.ptp(target.points[:, 0]) == 0.2
    assert visited.points.shape == (600, 2) and np.abs(visited.points[:, 0]).max() < 0.3
    assert [chart.title for chart in overview(run) if "Return" in chart.title] == []
    page = (tmp_path / "run/report.html").read_text("utf-8")
    assert "Target covered" in page and "Final return" not in page

    capsys.readouterr()
    assert cli.run(["eval", f"checkpoint={tmp_path / 'run'}"]) == 0
    assert json.loads(capsys.readouterr().out)["metrics"] == summary["eval"]["metrics"]


def test_the_spread_is_nil_for_episodes_that_each_go_everywhere_and_less_for_those_that_rest():
    """Four places, far apart, have a quarter of the steps each, so resting costs log 4."""
    places, rng = 10.0 * np.arange(4), np.random.default_rng(0)
    marginal = Marginal(("x",), ((STATE, 0),), places[:, None], tolerance=1.0)

    def spread(points, ended):  # [T, B] each
        points = np.float32(points)[..., None]
        rollout = SimpleNamespace(ended=ended, next_observations=lambda: {STATE: points})
        return episode_spread(marginal, [rollout], rng).reshape(ended.shape)

    never, resting = np.zeros((8, 4), bool), np.tile(places, (8, 1))
    assert spread(np.tile(places, (4, 2)).T, never) == pytest.approx(0, abs=0.25)
    assert spread(resting, never) == pytest.approx(-np.log(4), abs=0.25)
    # One robot whose episodes of two steps each rest at the next place.
    ended = np.tile([False, True], 4)[:, None]
    assert spread(np.repeat(places, 2)[:, None], ended) == pytest.approx(-np.log(4), abs=0.25)
