import pytest

from greenroom import cli
from greenroom.checkpoints.loading import load_snapshot
from robots.expert import Expert
from robots.spec import ENVIRONMENT_STATE, STATE
from tests.imitation.homing import record_words
from tests.running import metrics, train

pytestmark = pytest.mark.slow

pytest.importorskip("gym_pusht")


class Chaser(Expert):
    """Heads for the middle of the block's keypoints."""

    def act(self, observation):
        return observation[ENVIRONMENT_STATE].reshape(-1, 8, 2).mean(1)


def test_pusht_is_recorded_cloned_and_scored_under_lerobots_names(tmp_path):
    robot, data = ["robot=pusht", "robot.max_episode_steps=20"], tmp_path / "data"
    expert = "expert._target_=tests.imitation.test_pusht.Chaser"
    assert cli.run(record_words(*robot, expert, "episodes=4", f"output={data}")) == 0
    sizes = ["total_updates=60", "replay.updates_per_round=20", "learner.batch_size=32"]
    run = tmp_path / "run"
    result = train(run, "+exp=bc", *robot, f"data.paths=[{data}]", *sizes, "eval.episodes=2")
    assert load_snapshot(run).inputs == (ENVIRONMENT_STATE, STATE)
    assert (result["eval"]["length_mean"], result["eval"]["success_rate"]) == (20, 0)
    losses = [row["learner/loss"] for row in metrics(run, "learner/loss")]
    assert losses[-1] < losses[0] / 2
