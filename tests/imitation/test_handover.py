import shutil

import numpy as np
import pytest
import yaml

import greenroom
from greenroom.checkpoints.loading import load_snapshot
from tests.imitation.homing import ROBOT, ROUNDS
from tests.running import metrics, summary, train

PPO = [*ROBOT, *ROUNDS, "learner.minibatch_size=32", "eval.episodes=20"]


@pytest.fixture(scope="module")
def tuned(clone, tmp_path_factory):
    run = tmp_path_factory.mktemp("tuned") / "run"
    every = ["eval.every=128", "checkpoint.every=256", "learner.critic_warmup_rounds=2"]
    train(run, *PPO, *every, f"init_from={clone}", "total_steps=512", "learner.bc_decay_share=0.75")
    return run


def test_the_clone_acts_as_it_did_until_its_critic_has_warmed_up(clone, tuned):
    scores = [row["eval/return_mean"] for row in metrics(tuned, "eval/return_mean")]
    assert scores[:2] == [summary(clone)["eval"]["return_mean"]] * 2
    assert scores[2] != scores[0]


def test_a_clones_noise_is_brought_into_range_and_nothing_else_changes(clone, tuned):
    before, after = load_snapshot(clone), load_snapshot(min((tuned / "checkpoints").glob("step_*")))
    changed = {k for k, v in before.weights.items() if not np.array_equal(v, after.weights[k])}
    assert changed == {"log_std"}
    np.testing.assert_allclose(np.exp(after.weights["log_std"]), 0.3, rtol=1e-6)


def test_the_parents_data_is_taken_over_for_a_term_that_decays(demonstrations, tuned):
    config = yaml.safe_load((tuned / "config.yaml").read_text())
    assert config["data"]["paths"] == [str(demonstrations)]
    weights = [row["learner/bc_weight"] for row in metrics(tuned, "learner/bc_weight")]
    assert weights == pytest.approx([4 / 6, 3 / 6, 2 / 6, 1 / 6])


def test_fine_tuning_resumes_to_the_same_weights(tuned, tmp_path):
    run = shutil.copytree(tuned, tmp_path / "run")
    result = greenroom.train([f"resume={sorted((run / 'checkpoints').glob('step_*'))[1]}"])
    assert result["resumed_from_step"] == 256
    assert result["weights_sha256"] == summary(tuned)["weights_sha256"]


def test_the_term_alone_teaches_the_task_through_the_kernel(demonstrations, tmp_path):
    term = ["learner.bc_weight=1000", "learner.bc_final_weight=1000", "learner.bc_steps=64"]
    words = [f"data.paths=[{demonstrations}]", "total_steps=768", "learner.lr=1e-2"]
    assert train(tmp_path / "run", *PPO, *term, *words)["eval"]["success_rate"] >= 0.9


def test_a_parents_data_that_is_gone_is_named_and_left_out(clone, tmp_path, capsys, demonstrations):
    hidden = demonstrations.rename(demonstrations.with_name("hidden"))
    try:
        result = train(tmp_path / "run", *PPO, f"init_from={clone}", "total_steps=64")
    finally:
        hidden.rename(demonstrations)
    assert "data" not in result
    assert f"left out. There is no folder {demonstrations}" in capsys.readouterr().err
