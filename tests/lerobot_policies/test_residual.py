"""PPO on a frozen policy that has no likelihood."""

import shutil
from collections import defaultdict

import numpy as np
import pytest
import torch

import greenroom
from greenroom import cli
from greenroom.checkpoints.loading import load_snapshot
from greenroom.cluster.inline import InlineWorker
from policies.network_predictor import ResidualPredictor
from policies.policy import restore_policy, to_tensors
from policies.runner import PolicyRunner, without_plan
from policies.snapshot import Snapshot
from robots.spec import STATE
from tests.imitation.homing import EXPERT, GOAL, ROBOT, record_words
from tests.running import metrics, summary, train

ROUNDS = ["rollout={envs:16,shard_size:8,steps:13}", "learner.minibatch_size=52"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A hasty clone that plays chunks from a history, and PPO's residual on it."""
    folder = tmp_path_factory.mktemp("residual")
    assert cli.run(record_words(*ROBOT, EXPERT, "episodes=4", f"output={folder}/data")) == 0
    data, shape = f"data.paths=[{folder}/data]", "policy={hidden:[8],history:2,chunk:3}"
    train(folder / "clone", "+exp=bc", *ROBOT, data, shape, "total_updates=20", "eval.episodes=32")
    learner = ["learner={lr:3e-3,gamma:0.5,critic_warmup_rounds:2}", "checkpoint.every=4000"]
    budget = ["total_steps=5000", "eval.episodes=32", f"init_from={folder}/clone"]
    train(folder / "tuned", *ROBOT, *ROUNDS, *learner, *budget)
    return folder


def test_it_starts_with_the_clones_score_and_improves_it_without_changing_the_clone(runs):
    cloned = summary(runs / "clone")["eval"]["return_mean"]
    first, *_, last = (r["eval/return_mean"] for r in metrics(runs / "tuned", "eval/return_mean"))
    assert first == cloned
    assert last > cloned / 2  # returns are sums of distances, negated
    frozen = ResidualPredictor.base(load_snapshot(runs / "tuned"))
    assert frozen.sha256() == summary(runs / "clone")["weights_sha256"]


@pytest.mark.slow
def test_a_resume_in_the_middle_of_a_chunk_ends_with_the_same_weights(runs, tmp_path):
    run_dir = shutil.copytree(runs / "tuned", tmp_path / "moved")
    result = greenroom.train([f"resume={sorted(run_dir.glob('checkpoints/step_*'))[-2]}"])
    assert result["resumed_from_step"] == 20 * 16 * 13  # 4 steps into an episode
    assert result["weights_sha256"] == summary(runs / "tuned")["weights_sha256"]


@torch.no_grad()
def test_the_learner_gives_an_actors_draws_the_same_likelihood(runs):
    snapshot, rng = load_snapshot(runs / "tuned"), np.random.default_rng(0)
    seen = {key: rng.uniform(-1, 1, (9, 2)).astype(np.float32) for key in (STATE, GOAL)}
    runner, policy, first = PolicyRunner(snapshot), restore_policy(snapshot), np.ones(9, bool)
    made, _ = runner.act(seen, runner.initial_state(9), first, rng)
    distribution = policy.distribution(to_tensors(seen | made.extras))
    log_probs = distribution.log_prob(torch.tensor(made.sampled))
    assert made.log_probs == pytest.approx(log_probs.numpy(), abs=1e-4)
    history = {key: np.stack([-value, value], 1) for key, value in seen.items()}
    _, state = runner.act({k: -v for k, v in seen.items()}, runner.initial_state(9), first, None)
    acted = runner.act(seen, without_plan(state), ~first, None)[0].actions
    assert acted == pytest.approx(policy(to_tensors(history)).numpy(), abs=1e-5)


def test_frozen_weights_travel_once_from_the_learner_and_to_each_worker(
    runs, tmp_path, monkeypatch
):
    carried, send = defaultdict(list), InlineWorker._send

    def noting(worker, call, method, arguments, patience):
        send(worker, call, method, arguments, patience)
        for value in (*arguments, getattr(call.result(), "snapshot", None)):
            if isinstance(value, Snapshot) and method != "state":
                carried[worker.name].append(any(name.startswith("base.") for name in value.weights))

    monkeypatch.setattr(InlineWorker, "_send", noting)
    train(tmp_path, *ROBOT, *ROUNDS, f"init_from={runs}/clone", "total_steps=600", "eval.every=1")
    assert carried.keys() == {"the learner", "actor 0", "evaluator 0"}
    assert all(first and later and not any(later) for first, *later in carried.values())
    assert (
        ResidualPredictor.base(load_snapshot(tmp_path)).sha256()
        == load_snapshot(runs / "clone").sha256()
    )


def test_a_runner_takes_new_weights_without_the_frozen_ones(runs):
    saved = (min(runs.glob("tuned/checkpoints/step_*")), runs / "tuned")
    early, late = (restore_policy(load_snapshot(path)).snapshot(0) for path in saved)
    lean, runner = late.without_frozen(), PolicyRunner(early)
    assert not any(name.startswith("base.") for name in lean.weights)
    assert lean.with_frozen(early).sha256() == late.sha256() != early.sha256()

    def actions(runner):
        seen = dict.fromkeys((STATE, GOAL), np.full((1, 2), 0.5, "f4"))
        return runner.act(seen, runner.initial_state(1), np.ones(1, bool), None)[0].actions.tolist()

    assert actions(runner) != actions(PolicyRunner(late))
    runner.load(lean)
    assert actions(runner) == actions(PolicyRunner(late))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["act", "diffusion"])
def test_a_lerobot_policy_acts_identically_at_hand_over(name, clones, tmp_path):
    words = ["robot=so101_reach", *ROUNDS, "total_steps=1", "eval={episodes:4,block_size:2}"]
    result = train(tmp_path, *words, f"init_from={clones / name}")
    assert "log_std" in load_snapshot(tmp_path).weights
    assert result["eval"]["returns"] == summary(clones / name)["eval"]["returns"]
