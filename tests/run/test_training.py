import json

import numpy as np
import onnxruntime
import pytest

import greenroom
from greenroom import cli
from greenroom.checkpoints.loading import load_saved_policy
from robots.spec import STATE
from tests.running import launch, metrics, summary, train
from tests.tasks import gym_words

CARTPOLE = ["+exp=cartpole", "total_steps=20480", "eval.every=2048", "eval.episodes=5"]
TINY = ["rollout.envs=4", "rollout.shard_size=2", "rollout.steps=8", "learner.minibatch_size=32"]


@pytest.fixture(scope="module")
def cartpole(tmp_path_factory):
    run_dir = tmp_path_factory.mktemp("cartpole") / "run é 1"
    train(run_dir, *CARTPOLE)
    return run_dir


def test_a_run_learns_and_leaves_what_it_promises(cartpole):
    result, scores = summary(cartpole), metrics(cartpole, "eval/return_mean")
    assert (result["status"], result["steps"]) == ("success", 20480)
    assert result["eval"]["return_mean"] > 100 > metrics(cartpole)[0]["train/return_mean"]
    assert len(result["eval"]["returns"]) == 5
    assert (scores[-1]["step"], scores[-1]["eval/return_mean"]) == (
        20480,
        result["eval"]["return_mean"],
    )
    assert result["weights_sha256"] == load_saved_policy(cartpole).snapshot.sha256()
    assert [row["lag/max"] for row in metrics(cartpole, "lag/max")] == [0] + [1] * 9
    assert {"config.yaml", "curves.png", "report.html"} <= {p.name for p in cartpole.iterdir()}
    best = max(scores, key=lambda row: (row["eval/return_mean"], row["step"]))
    assert load_saved_policy(cartpole / "best").step == best["step"]


def test_weights_follow_the_seed_and_not_evaluation(cartpole, tmp_path):
    wanted = summary(cartpole)["weights_sha256"]
    assert train(tmp_path / "off", *CARTPOLE, "eval.episodes=0")["weights_sha256"] == wanted
    assert (
        train(tmp_path / "other", *CARTPOLE, "eval.episodes=0", "seed=1")["weights_sha256"]
        != wanted
    )


@pytest.mark.slow
def test_eval_in_a_new_process_gives_the_runs_own_returns_and_a_video(cartpole, tmp_path):
    result = launch("eval", f"checkpoint={cartpole}", "video=first.mp4", cwd=tmp_path)
    assert json.loads(result.stdout)["returns"] == summary(cartpole)["eval"]["returns"]
    assert (tmp_path / "first.mp4").stat().st_size > 1000


def test_eval_refuses_a_robot_that_does_not_fit(cartpole, capsys):
    assert cli.run(["eval", f"checkpoint={cartpole}", "robot.id=Pendulum-v1"]) == 2
    assert "does not fit Pendulum-v1" in capsys.readouterr().err


def test_the_exported_and_the_loaded_policy_agree(cartpole, tmp_path):
    assert cli.run(["export", f"checkpoint={cartpole}", f"output={tmp_path}/p.onnx"]) == 0
    states = np.random.default_rng(0).normal(0, 0.1, (50, 4)).astype(np.float32)
    (exported,) = onnxruntime.InferenceSession(tmp_path / "p.onnx").run(None, {STATE: states})
    policy = greenroom.load_policy(cartpole)
    assert set(exported.ravel()) == {0, 1}
    assert exported.tolist() == policy.act({STATE: states}).tolist()
    assert policy.act(states[0]).tolist() == exported[0].tolist()


def test_early_stopping_ends_on_the_earliest_snapshot_that_meets_the_target(cartpole, tmp_path):
    full = metrics(cartpole, "eval/return_mean")
    target = max(row["eval/return_mean"] for row in full[:5])
    first = next(row["step"] for row in full if row["eval/return_mean"] >= target)
    result = train(tmp_path, *CARTPOLE, f"eval.target={target}", "checkpoint.every=2048")
    assert (result["status"], result["steps"]) == ("success", first)
    assert load_saved_policy(tmp_path).snapshot.sha256() == result["weights_sha256"]
    assert max(row["step"] for row in metrics(tmp_path)) == first


def test_a_missed_target_is_a_failed_run_and_a_missing_time_limit_is_said(tmp_path, capsys):
    words = [*gym_words("Counting"), *TINY, "total_steps=64", "eval.episodes=1", "eval.target=1001"]
    assert train(tmp_path, *words)["status"] == "failed"
    assert "no time limit, so its episodes are cut at 1,000 steps" in capsys.readouterr().err


def test_best_saves_keep_their_distance_yet_end_on_the_best(tmp_path, monkeypatch):
    from greenroom.checkpoints.store import CheckpointStore

    saved, save = [], CheckpointStore.save_best
    monkeypatch.setattr(
        CheckpointStore,
        "save_best",
        lambda store, best: (saved.append(best.step), save(store, best)),
    )
    words = ["total_steps=320", "eval.every=32", "eval.episodes=1", "checkpoint.best_gap=128"]
    train(tmp_path, *gym_words("Counting", length=2), *TINY, *words)
    assert saved == [32, 160, 288, 320]  # every score is a tie, which the later snapshot wins
