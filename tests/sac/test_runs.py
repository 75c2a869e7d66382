"""SAC from the command line."""

import shutil
import subprocess
import sys

import pytest

import greenroom
from greenroom.checkpoints.loading import load_snapshot
from robots.errors import InputError
from tests.imitation.homing import ROBOT, ROUNDS
from tests.running import QUIET, launch, metrics, summary, train

SMALL = [
    "+exp=so101_reach_sac",
    "replay=prioritised",
    "stages.demonstrations.episodes=2",
    "replay.tables.transitions.min_steps=40",
    "replay.tables.transitions.samples_per_insert=16",
    "replay.tables.transitions.capacity_bytes=20000",  # it wraps around
    "rollout={envs:2,shard_size:1,steps:10}",
    "total_steps=200",
    "checkpoint.every=120",
    "eval.episodes=0",
]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    run_dir = tmp_path_factory.mktemp("sac")
    train(run_dir, *SMALL)
    return run_dir


@pytest.mark.slow
def test_it_learns_to_steer_a_point_home(tmp_path):
    table = "replay.tables.transitions.min_steps=128"
    learner = ["learner=sac", "learner.batch_size=64", "learner.lr=5e-3", "learner.gamma=0.5"]
    result = train(tmp_path, *ROBOT, *ROUNDS, *learner, table, "total_steps=640")
    assert result["eval"]["success_rate"] >= 0.8


def test_the_rate_limit_sets_the_number_of_updates(finished):
    updates = [row["learner/updates"] for row in metrics(finished, "learner/updates")]
    assert sum(updates) == (200 - 40) * 16 / 64
    assert summary(finished)["data"]["episodes"] == 2


@pytest.mark.parametrize(("room", "warnings"), [(1_000_000, 0), (30_000, 1)])
def test_a_rounds_bytes_are_warned_of_once_and_only_if_they_cost_updates(tmp_path, room, warnings):
    words = [*QUIET, "cluster=inline", "run_dir=run", *SMALL, f"replay.round_bytes={room}"]
    assert launch(*words, cwd=tmp_path).stderr.count("no more batches fit") == warnings


def test_a_resume_ends_with_the_same_weights(finished, tmp_path):
    run_dir = shutil.copytree(finished, tmp_path / "moved")
    result = greenroom.train([f"resume={min(run_dir.glob('checkpoints/step_*'))}"])
    assert result["resumed_from_step"] == 120
    assert result["weights_sha256"] == summary(finished)["weights_sha256"]


@pytest.mark.slow
def test_ray_gives_the_same_weights(finished, tmp_path):
    data = ["stages=null", f"data.paths=[{finished}/stages/demonstrations/dataset]"]
    words = [word for word in SMALL if not word.startswith("stages.")]
    done = launch(*words, *data, *QUIET, f"run_dir={tmp_path}/run", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert summary(tmp_path / "run")["weights_sha256"] == summary(finished)["weights_sha256"]


def test_its_policy_acts_without_torch(finished):
    program = (
        f"import sys, greenroom; policy = greenroom.load_policy('{finished}');"
        "policy.act({k: [0] * policy.spec.observations[k].shape[0] for k in policy.inputs});"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_it_starts_from_a_squashed_clone_and_freezes_another(finished, tmp_path):
    data = f"data.paths=[{finished}/stages/demonstrations/dataset]"
    robot = ["robot=so101_reach", "eval.episodes=0"]
    onwards = [*robot, "learner=sac", *ROUNDS, "total_steps=64"]
    onwards += ["replay.tables.transitions.min_steps=32"]
    clones = {
        name: train(tmp_path / name, "+exp=bc", f"policy={name}", data, *robot, "total_updates=3")
        for name in ("squashed", "mlp")
    }
    result = train(tmp_path / "a", *onwards, f"init_from={tmp_path}/squashed")
    assert metrics(tmp_path / "a", "learner/critic_loss")
    assert result["weights_sha256"] == clones["squashed"]["weights_sha256"]  # still warming up
    train(tmp_path / "b", *onwards, f"init_from={tmp_path}/mlp")
    frozen = load_snapshot(tmp_path / "b").policy.settings["base_sha256"]
    assert frozen == clones["mlp"]["weights_sha256"]


def test_discrete_actions_are_refused(tmp_path):
    with pytest.raises(InputError, match="are choices: use PPO"):
        train(tmp_path, "+exp=pendulum_sac", "robot.id=CartPole-v1")
