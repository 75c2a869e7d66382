"""`learner.count`: data-parallel learners."""

import numpy as np
import pytest

from greenroom.checkpoints.loading import load_snapshot
from robots.errors import InputError
from tests.imitation.homing import EXPERT, ROBOT, record_words
from tests.running import launch, metrics, train

TWO = ["learner.count=2", "cluster=local"]
SHORT = ["rollout={envs: 6, shard_size: 2, steps: 32}", "total_steps=384", "eval=none"]


def assert_alike(one, two, name):
    """Within rounding, which is far less than what the updates changed."""
    ours, theirs = load_snapshot(one).weights, load_snapshot(two).weights
    for key, value in ours.items():
        np.testing.assert_allclose(theirs[key], value, atol=2e-5, err_msg=key)
    alone, split = ([row[name] for row in metrics(run, name)] for run in (one, two))
    np.testing.assert_allclose(split, alone, rtol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "words",
    [
        ["learner.minibatch_size=3", "learner.epochs=1", "learner.lr=1e-4"],  # some have no row
        ["policy=gru", "learner={minibatch_size: 64, sequence_length: 8, schedule: adaptive}"],
    ],
    ids=["kernel", "autograd"],
)
def test_two_learners_with_unequal_shares_make_one_learners_ppo_updates(words, tmp_path):
    train(tmp_path / "one", "+exp=pendulum", *SHORT, *words)
    train(tmp_path / "two", "+exp=pendulum", *SHORT, *words, *TWO)
    assert_alike(tmp_path / "one", tmp_path / "two", "learner/kl")


@pytest.mark.slow
def test_two_learners_clone_as_one_does_though_chunks_are_padded(tmp_path):
    recording = record_words(*ROBOT, EXPERT, "episodes=8", f"output={tmp_path}/data")
    assert launch(*recording, cwd=tmp_path).returncode == 0
    words = ["+exp=bc", f"data.paths=[{tmp_path}/data]", "total_updates=20", "policy.chunk=6"]
    train(tmp_path / "one", *words, "learner.batch_size=15")
    train(tmp_path / "two", *words, "learner.batch_size=15", *TWO)
    assert_alike(tmp_path / "one", tmp_path / "two", "learner/validation_loss")


@pytest.mark.slow
def test_weights_that_go_through_the_object_store_arrive_as_they_left(tmp_path):
    words = ["+exp=pendulum", *SHORT, "policy.hidden=[256,128]", "learner.minibatch_size=64"]
    words += ["total_steps=960", "eval.episodes=2"]
    here, there = train(tmp_path / "a", *words), train(tmp_path / "b", *words, "cluster=local")
    assert (here["weights_sha256"], here["eval"]) == (there["weights_sha256"], there["eval"])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["+exp=pendulum"], "needs a process for each"),
        (["+exp=pendulum", "rollout={envs: 8, shard_size: 8}", *TWO], "a simulated shard for each"),
        pytest.param(["+exp=pendulum_sac", *TWO], "PPO and cloning", marks=pytest.mark.slow),
    ],
)
def test_what_cannot_be_split_is_refused(words, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train(tmp_path / "run", "learner.count=2", *words)
