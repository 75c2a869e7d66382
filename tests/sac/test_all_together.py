"""Cameras, several steps, hindsight and an offline start in one run, which repeats to the byte."""

import shutil

import gymnasium
import numpy as np
import pytest

import greenroom
from robots.errors import InputError
from robots.expert import Expert
from robots.goal_task import SPEED, SparseReach
from robots.gym_goals import ACHIEVED, DESIRED
from tests.running import QUIET, ROOT, launch, metrics, summary, train


class Filmed(SparseReach):
    def __init__(self):
        super().__init__(ends_at_goal=True)
        self.observation_space["image"] = gymnasium.spaces.Box(0, 255, (24, 24, 3), np.uint8)

    def _observe(self):
        picture = np.resize(127 * (self._position + 1), (24, 24, 3)).astype(np.uint8)
        return super()._observe() | {"image": picture}


class Straight(Expert):
    def act(self, observation):
        return ((observation[DESIRED] - observation[ACHIEVED]) / SPEED).clip(-1, 1)


gymnasium.register("Filmed-v0", Filmed, max_episode_steps=7)
ROBOT = f"robot.id={__name__}:Filmed-v0"
SMALL = [
    "+exp=sparse_reach_sac",
    ROBOT,
    "policy.hidden=[16]",
    "learner={n_step:3,batch_size:16,offline_updates:6}",
    "replay.tables.transitions={min_steps:20,samples_per_insert:4,capacity_bytes:90000}",
    "rollout={envs:2,shard_size:1,steps:5}",
    "total_steps=120",
    "checkpoint.every=70",
    "eval.episodes=2",
]


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shown")
    expert = f"+expert._target_={__name__}.Straight"
    given = ["robot=gym", ROBOT, expert, "episodes=4", f"run_dir={folder}/run", "cluster=inline"]
    done = launch("record", *given, *QUIET, cwd=folder, env={"PYTHONPATH": str(ROOT)})
    assert done.returncode == 0, done.stderr
    return [*SMALL, f"data.paths=[{folder}/run/dataset]"]


@pytest.fixture(scope="module")
def finished(words, tmp_path_factory):
    train(run_dir := tmp_path_factory.mktemp("together"), *words)
    return run_dir


def test_the_run_takes_over_from_its_offline_stage_with_no_warm_up(finished):
    offline = summary(finished / "stages/offline")
    assert metrics(finished / "stages/offline", "learner/value")[-1]["step"] == 6
    assert metrics(finished, "eval/return_mean")[0]["step"] == 0
    assert summary(finished)["weights_sha256"] != offline["weights_sha256"]
    assert metrics(finished, "replay/transitions_steps")[-1]["replay/transitions_steps"] < 50


def test_a_resume_ends_with_the_same_weights(finished, tmp_path):
    run_dir = shutil.copytree(finished, tmp_path / "moved")
    result = greenroom.train([f"resume={run_dir}/checkpoints/step_{70:012}"])
    assert result["weights_sha256"] == summary(finished)["weights_sha256"]


@pytest.mark.parametrize(
    "word", ["replay.hindsight=false", "learner.n_step=1", "learner.image_shift=0"]
)
def test_each_part_takes_effect(word, words, finished, tmp_path):
    result = train(tmp_path, *words, word)
    assert result["weights_sha256"] != summary(finished)["weights_sha256"]


@pytest.mark.slow
def test_ray_gives_the_same_weights(words, finished, tmp_path):
    given = [*words, *QUIET, f"run_dir={tmp_path}/run"]
    done = launch(*given, cwd=tmp_path, env={"PYTHONPATH": str(ROOT)})
    assert done.returncode == 0, done.stderr
    assert summary(tmp_path / "run")["weights_sha256"] == summary(finished)["weights_sha256"]


@pytest.mark.parametrize("given", [SMALL, ["+exp=so101_lift_bc", "learner.offline_updates=5"]])
def test_an_offline_start_needs_sac_and_demonstrations(given, tmp_path):
    with pytest.raises(InputError, match="needs learner=sac, rewarded demonstrations"):
        train(tmp_path, *given)


def test_an_offline_start_from_a_policy_refuses_settings_for_a_new_one(words, finished, tmp_path):
    with pytest.raises(InputError, match="init_from brings its own policy"):
        train(tmp_path, *words, f"init_from={finished}")
