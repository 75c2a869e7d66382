"""Whole runs on a cue that has to be remembered. A policy without memory can only guess."""

import shutil

import pytest

import greenroom
from greenroom import cli
from tests.cluster.jobs import worker
from tests.imitation.homing import record_words
from tests.memory.cues import CAMERA, EXPERT, GRU, HISTORY, ROBOT
from tests.running import QUIET, kill_tree, metrics, started, summary, train, wait_for

COMMON = [*ROBOT, "eval={every:null,episodes:40,video:false}", "learner.lr=1e-2"]
ROUNDS = "rollout={envs:8,shard_size:4,steps:16}"
SEQUENCES = "learner={sequence_length:4,burn_in:4,batch_size:64}"
BLIND_CRITIC = "learner.critic_observations=[observation.state]"
PPO = [ROUNDS, "learner={minibatch_size:64,sequence_length:16,epochs:4}", "total_steps=3072"]
SAC = [ROUNDS, SEQUENCES, "total_steps=2048", "learner={gamma:0.5,tau:0.05}"]
SAC += ["replay.tables.transitions={min_steps:256,samples_per_insert:16}"]
JUDGE = "learner.discriminator={observations:[observation.answer],batch_size:64,lr:1e-2}"
LEARNERS = {
    "bc": ["+exp=bc", SEQUENCES, "total_updates=100"],
    "dagger": [
        "learner=dagger",
        EXPERT,
        ROUNDS,
        SEQUENCES,
        "total_steps=512",
        "replay.updates_per_round=30",
    ],
    "ppo": PPO,
    "cloning term": [
        *PPO,
        "total_steps=1536",
        "learner={bc_weight:1e3,bc_final_weight:1e3,bc_steps:128,burn_in:4}",
    ],
    "sac": ["learner=sac", *SAC],
    "adversarial_ppo": ["learner=adversarial_ppo", *PPO, JUDGE, "learner.gamma=0.5"],
    "adversarial_sac": ["learner=adversarial_sac", *SAC, JUDGE, "total_steps=3072"],
}
DEMONSTRATED = {"bc", "cloning term", "adversarial_ppo", "adversarial_sac"}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    def record(*words):
        folder = tmp_path_factory.mktemp("cue") / "data"
        assert cli.run(record_words(*ROBOT, *words, EXPERT, "episodes=20", f"output={folder}")) == 0
        return f"data.paths=[{folder}]"

    return record


def success(folder, recorded, learner, policy, *robot):
    data = [recorded(*robot)] if learner in DEMONSTRATED else []
    return train(folder, *LEARNERS[learner], *COMMON, *policy, *robot, *data)["eval"][
        "success_rate"
    ]


def slow_but(quick, names):
    return [name if name == quick else pytest.param(name, marks=pytest.mark.slow) for name in names]


@pytest.mark.parametrize("learner", slow_but("bc", LEARNERS))
def test_a_gru_learns_to_remember_the_cue(learner, recorded, tmp_path):
    assert success(tmp_path / "run", recorded, learner, GRU) >= 0.95


@pytest.mark.parametrize("learner", slow_but("ppo", ["ppo", "sac", "dagger", "adversarial_sac"]))
def test_a_history_that_reaches_the_cue_does_as_well(learner, recorded, tmp_path):
    assert success(tmp_path / "run", recorded, learner, HISTORY) >= 0.95


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["bc", "ppo", "sac"])
def test_a_gru_remembers_what_a_camera_showed(learner, recorded, tmp_path):
    assert success(tmp_path / "run", recorded, learner, GRU, CAMERA) >= 0.95


def test_an_mlp_can_only_guess(recorded, tmp_path):
    assert success(tmp_path / "run", recorded, "bc", []) < 0.7


def test_sac_resumes_with_the_memory_in_its_wrapped_and_prioritised_table(tmp_path):
    table = "replay.tables.transitions={min_steps:0,samples_per_insert:2,capacity_bytes:20000}"
    words = [*LEARNERS["sac"], "replay=prioritised", table, *COMMON, *GRU, "total_steps=640"]
    whole = train(tmp_path / "whole", *words, "checkpoint.every=384", "eval.episodes=0")
    run = shutil.copytree(tmp_path / "whole", tmp_path / "resumed")
    resumed = greenroom.train([f"resume={min(run.glob('checkpoints/step_*'))}"])
    assert resumed["resumed_from_step"] == 384
    assert metrics(run, "learner/lr")[-1]["replay/transitions_steps"] < 384
    assert resumed["weights_sha256"] == whole["weights_sha256"]


@pytest.mark.slow
def test_the_weights_are_the_same_inline_on_two_actors_and_across_kills(tmp_path):
    words = ["+exp=cartpole_no_velocity", ROUNDS, "learner={minibatch_size:64,epochs:1}"]
    words += ["total_steps=19200", "checkpoint.every=512", "eval=none"]
    inline = train(tmp_path / "inline", *words)

    run = tmp_path / "run"
    with started(*QUIET, *words, f"run_dir={run}", "actors.count=2", cwd=tmp_path) as process:
        wait_for(lambda: len(metrics(run, "learner/kl")) >= 10, process)
        worker(process, "Actor").kill()
        wait_for(lambda: len(metrics(run, "learner/kl")) >= 60, process)
        kill_tree(process.pid)
    assert summary(run)["status"] == "running"
    with started(f"resume={run}", cwd=tmp_path) as process:
        assert process.wait() == 0
    assert summary(run)["resumed_from_step"] > 0
    assert summary(run)["weights_sha256"] == inline["weights_sha256"]
