import shutil

import numpy as np
import pytest

import greenroom
from actors.shard import Shard
from greenroom.checkpoints.loading import load_snapshot
from greenroom.planning.plans import make_plans
from greenroom.run.request import new_config
from policies.policy import build_policy
from policies.runner import PolicyRunner
from replay.queue import RolloutRef
from replay.service import ReplayService
from replay.table import Draw
from robots.errors import InputError
from robots.spec import STATE
from tests.imitation.homing import EXPERT, GOAL, ROBOT, ROUNDS
from tests.running import metrics, summary, train

DAGGER = ["learner=dagger", *ROBOT, *ROUNDS]


def labelled_steps(expert):
    """What the table gives after one rollout of an untrained policy."""
    config = new_config([*DAGGER, expert])
    plans = make_plans(config, None)
    novice = build_policy(config.policy, plans.spec).snapshot(0)
    shard = Shard(plans.shards, 0, PolicyRunner(novice))
    shard.begin(None)
    ref = RolloutRef.of(shard.collect(novice)[0])
    _, served = ReplayService(config.replay, 0).exchange(0, [ref], {"demonstrations": Draw(50)}, 1)
    return served["demonstrations"].observations, served["demonstrations"].actions


def test_the_table_pairs_the_learners_states_with_a_scripted_experts_actions():
    seen, actions = labelled_steps(EXPERT)
    np.testing.assert_array_equal(actions[:, 0], np.clip(seen[GOAL] - seen[STATE], -1, 1))


def test_a_checkpoint_can_be_the_expert(clone):
    seen, actions = labelled_steps(f"expert_from={clone}")
    wanted = PolicyRunner(load_snapshot(clone)).predict(seen, None).actions
    np.testing.assert_allclose(actions, wanted, atol=1e-6)


def test_dagger_learns_with_no_demonstration_and_its_table_survives_a_resume(tmp_path):
    sizes = ["policy.hidden=[32]", "learner={batch_size:32,lr:1e-2}", "replay.updates_per_round=50"]
    budget = ["total_steps=256", "checkpoint.every=128", "eval.episodes=20"]
    first = train(tmp_path / "run", *DAGGER, EXPERT, *sizes, *budget)
    assert first["eval"]["success_rate"] >= 0.9

    run = shutil.copytree(tmp_path / "run", tmp_path / "again")
    greenroom.train([f"resume={min((run / 'checkpoints').glob('step_*'))}"])
    assert summary(run)["resumed_from_step"] == 128
    assert summary(run)["weights_sha256"] == first["weights_sha256"]
    name = "replay/demonstrations_steps"
    assert [row[name] for row in metrics(run, name)] == [64, 128, 192, 256]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (DAGGER, "needs one expert"),
        ([*DAGGER, EXPERT, "policy.chunk=4"], "policy.chunk must be 1"),
        ([*ROBOT, EXPERT], "only learner=dagger"),
    ],
)
def test_an_expert_that_is_missing_or_of_no_use_is_refused(words, message):
    with pytest.raises(InputError, match=message):
        make_plans(new_config(words), None)
