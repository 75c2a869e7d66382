"""`learner.keep_critic`, and the logs that span a resume."""

import math

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import greenroom
from greenroom.checkpoints.loading import load_saved_policy
from greenroom.checkpoints.run_state import read_critic
from greenroom.tracking.logs import decode_rows
from robots.errors import InputError
from tests.gauges import GAUGE, TINY
from tests.running import metrics, train

PPO = [*GAUGE, *TINY, "eval.episodes=2", "eval.video=false"]
SAC = ["+exp=pendulum_sac", "eval=none", "replay.tables.transitions.min_steps=64"]
KEEP = "learner.keep_critic=true"


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    words = ["total_steps=640", "checkpoint={every:320,keep:9}", "learner.schedule=adaptive"]
    train(run_dir := tmp_path_factory.mktemp("parent"), *PPO, *words)
    return run_dir


def critic_at(run_dir, index):
    return read_critic(sorted(run_dir.glob("checkpoints/step*"))[index])


@pytest.mark.parametrize("keeps", [True, False])
def test_ppo_goes_on_with_its_critic_and_optimiser_at_a_new_rate(keeps, parent, tmp_path):
    words = [
        f"init_from={parent}",
        "learner.lr=7e-5",
        "learner.schedule=constant",
        "total_steps=32",
    ]
    child = train(tmp_path, *PPO, *words, f"learner.keep_critic={keeps}")
    before, after = critic_at(parent, -1), critic_at(tmp_path, 0)
    same = [np.array_equal(before[key], after[key]) for key in before if key != "adaptive_lr"]
    assert all(same) == keeps and before["policy_adam.steps"] > 0
    (row,) = metrics(tmp_path, "learner/lr")
    assert row["learner/lr"] == 7e-5
    noise = metrics(parent, "learner/lr")[-1]["learner/exploration_noise"]
    assert noise > 0.4 and row["learner/exploration_noise"] == pytest.approx(
        noise if keeps else 0.3, rel=0.01
    )
    # A new critic has the policy wait for it.
    assert (critic_at(tmp_path, -1)["policy_adam.steps"] > 0) == keeps and child["steps"] == 32


def test_sac_keeps_its_critics_and_temperature(tmp_path):
    train(tmp_path / "a", *SAC, "total_steps=128")
    train(tmp_path / "b", *SAC, "total_steps=128", f"init_from={tmp_path}/a", KEEP)
    before, after = critic_at(tmp_path / "a", -1), critic_at(tmp_path / "b", 0)
    assert "log_temperature" in before and before["critic_adam.steps"] > 0
    assert all(np.array_equal(before[key], after[key]) for key in before)
    assert 0 < metrics(tmp_path / "b", "learner/lr")[-1]["learner/exploration_noise"] < math.inf


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "needs init_from"),
        (["init_from={}/best"], "holds a policy alone"),
        (["init_from={}", "learner.critic_hidden=[8]"], r"is \[64.*\] there and \[8.*\] here"),
    ],
)
def test_a_critic_that_is_missing_or_does_not_fit(words, message, parent, tmp_path):
    with pytest.raises(InputError, match=message):
        train(tmp_path, *PPO, KEEP, *(word.format(parent) for word in words))


def test_recent_returns_and_tensorboard_follow_the_logs_through_a_rewind(tmp_path):
    words = ["total_steps=640", "checkpoint={every:320,keep:9}", "tensorboard=true"]
    train(tmp_path, *PPO, *words)
    first = min(tmp_path.glob("checkpoints/step*"))
    assert load_saved_policy(first).step < 640
    for later in sorted(tmp_path.glob("checkpoints/step*"))[1:]:
        later.rename(tmp_path / later.name)
    greenroom.train([f"resume={tmp_path}"])
    episodes = list(decode_rows((tmp_path / "episodes.jsonl").read_bytes().splitlines()))
    rows = metrics(tmp_path, "train/recent_return")
    assert len(episodes) == 160 and len(rows) == 20
    for row in rows:
        latest = [episode["return"] for episode in episodes if episode["step"] <= row["step"]]
        assert row["train/recent_return"] == pytest.approx(np.mean(latest[-100:]))
    shown = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("train/recent_return")
    assert [event.step for event in shown] == [row["step"] for row in rows]
    assert [e.value for e in shown] == pytest.approx([row["train/recent_return"] for row in rows])
