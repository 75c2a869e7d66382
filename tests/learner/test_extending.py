"""A user's own optimisers and loss terms."""

import shutil
from dataclasses import replace

import pytest
import safetensors.numpy

import greenroom
from greenroom import cli
from greenroom.run.request import new_config
from learner.plan import LearnerPlan, LearnerState
from learner.service import Learner
from replay.queue import LocalHandle
from robots.errors import InputError
from robots.recipe import Recipe
from robots.spec import STATE, Feature, RobotSpec
from tests.imitation.homing import EXPERT, ROBOT, record_words
from tests.learner.bench import Bench
from tests.running import metrics, train

SPEC = RobotSpec("point", {STATE: Feature((3,))}, Feature((1,)))
PULL = "learner.extra_losses=[{_target_:tests.learner.own.Pull,goal:0.5}]"
ROUNDS = ["rollout={envs:4,shard_size:4,steps:8}", "total_steps=640", "checkpoint.every=320"]
LEARNERS = {
    "ppo": [*ROUNDS, "learner.minibatch_size=32"],
    "sac": [
        *ROUNDS,
        "learner=sac",
        "replay.tables.transitions={min_steps:32,samples_per_insert:8}",
    ],
    "bc": ["+exp=bc", "total_updates=100", "checkpoint.every=50", "replay.updates_per_round=10"],
}


def regression(state=None, **settings):
    algorithm = Recipe("tests.learner.own.Regression", settings)
    policy = Recipe("policies.network.NetworkPolicy", {"hidden": [4]})
    return Learner(LearnerPlan(algorithm, policy, SPEC, 0, frozenset({"rollouts"})), state)


def learn(learner, rounds):
    return [learner.update(LocalHandle({}), 1, 0).snapshot.sha256() for _ in range(rounds)]


@pytest.mark.parametrize(
    ("optimiser", "schedule"),
    [
        ("AdamW", "steps"),
        ("NAdam", "cycle"),
        ("RMSprop", "numpy"),
        ("Adagrad", "plateau"),
        ("LBFGS", "sequence"),
    ],
)
def test_torchs_optimisers_and_schedulers_resume_to_the_byte(optimiser, schedule):
    whole = regression(optimiser=optimiser, schedule=schedule)
    states = [(whole.state(), learn(whole, 1)) for _ in range(7)]
    hashes = [found for _, (found,) in states]
    assert len(set(hashes)) > 2
    for done, (state, _) in enumerate(states):
        stored = safetensors.numpy.load(safetensors.numpy.save(state.arrays))
        state = LearnerState(state.snapshot, stored)
        resumed = regression(state, optimiser=optimiser, schedule=schedule)
        assert learn(resumed, 7 - done) == hashes[done:]


def test_an_optimiser_built_too_late_to_be_restored_is_named():
    learn(learner := regression(lazy=True), 1)
    with pytest.raises(InputError, match=r"held\.policy\.0.*in __init__"):
        regression(learner.state(), lazy=True)


@pytest.mark.parametrize("setting", ["learner.max_kl=0.05", "learner.schedule=adaptive"])
def test_dropout_is_not_taken_for_a_policy_that_has_moved(setting):
    body = "policy.body={_target_:tests.learner.own.Dropout}"
    bench = Bench(*ROBOT, body, setting, "learner.lr=1e-5")
    ppo = bench.algorithm
    ppo.policy.trunk[-1].weight.data *= 100  # so that it heeds its inputs, as after training
    (found,) = bench.run(1)
    assert found["learner/kl"] < 0.005
    assert ppo.policy_adam.steps == ppo.critic_adam.steps and ppo.adaptive_lr >= 1e-5


def test_frozen_modules_stay_as_the_actors_first_got_them():
    own = "policy._target_=tests.policies.bodies.Pretrained"
    bench = Bench(*ROBOT, own, "policy.body={_target_:tests.policies.bodies.Dropping}")
    first = bench.learner.ready().snapshot
    first = replace(first, weights={key: value.copy() for key, value in first.weights.items()})
    sent = bench.learn(bench.collect()).snapshot.with_frozen(first)
    assert sent.sha256() == bench.learner.state().snapshot.sha256() != first.sha256()


def test_a_subclass_that_clears_gradients_learns_what_ppo_does(tmp_path):
    words = [*ROBOT, *LEARNERS["ppo"], "total_steps=64", "eval=none"]
    tidy = train(tmp_path / "tidy", *words, "learner._target_=tests.learner.own.TidyPPO")
    assert tidy["weights_sha256"] == train(tmp_path / "plain", *words)["weights_sha256"]


@pytest.mark.parametrize("name", LEARNERS)
def test_an_extra_loss_steers_the_policy_trains_its_own_parameters_and_resumes(name, tmp_path):
    words = [*ROBOT, *LEARNERS[name], PULL, "learner.lr=0.02", "eval=none"]
    if name == "sac":
        words.append("learner.batch_size=16")
    if name == "bc":
        assert cli.run(record_words(*ROBOT, EXPERT, "episodes=2", f"output={tmp_path}/data")) == 0
        words.append(f"data.paths=[{tmp_path}/data]")
    whole = train(tmp_path / "whole", *words)
    last = metrics(tmp_path / "whole", "learner/pulled")[-1]
    assert [last[f"learner/{key}"] for key in ("pulled", "shared")] == pytest.approx(
        [0.5] * 2, abs=0.05
    )
    assert last["learner/apart"] == pytest.approx(0.5, abs=1e-5)

    run = shutil.copytree(tmp_path / "whole", tmp_path / "resumed")
    resumed = greenroom.train([f"resume={min(run.glob('checkpoints/step_*'))}"])
    assert 0 < resumed["resumed_from_step"] < 640
    assert resumed["weights_sha256"] == whole["weights_sha256"]
    assert metrics(run, "learner/calls")[-1]["learner/calls"] == last["learner/calls"]


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("{goal:1}", "extra_losses has.*names no _target_"),
        ("{_target_:tests.learner.own.Pull}", r"learner\.extra_losses\.0\.goal must be given"),
        ("{_target_:tests.learner.own.Pull,goal:1,wieght:2}", "Did you mean.*weight"),
        ("{_target_:tests.learner.own.Push}", "cannot be imported"),
    ],
)
def test_a_mistaken_entry_is_refused_before_anything_starts(term, message):
    with pytest.raises(InputError, match=message):
        new_config(["+exp=cartpole", f"learner.extra_losses=[{term}]"])


def test_a_loss_without_its_metrics_is_explained(tmp_path):
    term = "learner.extra_losses=[{_target_:tests.learner.own.Unnamed}]"
    with pytest.raises(InputError, match=r"Unnamed\.loss gave tensor.*a dict of metrics"):
        train(tmp_path, *ROBOT, *LEARNERS["ppo"], term, "eval=none")


@pytest.mark.parametrize("name", ["ppo", "sac"])
def test_an_extra_loss_steers_a_recurrent_policy_too(name, tmp_path):
    words = [*ROBOT, *LEARNERS[name], PULL, "learner.lr=0.02", "eval=none", "total_steps=256"]
    words += ["policy=gru", "policy={memory:4,hidden:[]}", "learner={sequence_length:4,burn_in:2}"]
    train(tmp_path, *words, *["learner.batch_size=16"] * (name == "sac"))
    assert metrics(tmp_path, "learner/pulled")[-1]["learner/pulled"] == pytest.approx(0.5, abs=0.1)
