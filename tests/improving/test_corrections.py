"""Cloning the steps at which an operator took over."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import greenroom
from replay.datasets.demonstrations import load_demonstrations
from replay.datasets.settings import DataSettings
from replay.datasets.writer import write_dataset
from replay.queue import RolloutRef
from replay.service import ReplayService
from replay.table import Draw, ReplaySettings, TableSettings
from robots.errors import InputError
from robots.scripted_operator import OperatorSettings, ScriptedOperator
from tests.datasets import tiny
from tests.imitation.homing import EXPERT, ROBOT
from tests.rollouts import numbered_rollout
from tests.running import metrics, summary, train

OPERATOR = [EXPERT, "operator={patience:3,setback:0.3,reaction:1,hold:1}"]


def drives(rewards, successes=(), **settings):
    """The steps that the operator drives, having seen these rewards before each."""
    operator, driven = ScriptedOperator(OperatorSettings(**settings), 1), []
    for step, reward in enumerate(rewards):
        operator.watch(np.array([reward]), np.array([step in successes]))
        driven += [step] * bool(operator.driving[0])
    return driven


def test_the_operator_leaves_alone_a_policy_that_makes_progress_or_holds_its_success():
    assert drives([0.1, 0.2, 0.2, 0.3, 1, 1, 1, 1], successes=range(4, 8), patience=2) == []


def test_the_operator_takes_over_from_a_stall_and_drives_until_success_has_lasted():
    assert drives([0.1, 0.1, 0.1, 0.5, 1, 1, 1], {4, 5, 6}, patience=2, hold=2) == [2, 3, 4]


def test_the_operator_takes_over_from_a_setback_that_lasts():
    rewards = [0.5, 0.3, 0.45, 0.3, 0.3, 1, 0.2, 0.2]
    assert drives(rewards, {5}, setback=0.1, reaction=2, hold=1) == [4, 7]


@given(st.lists(st.booleans(), min_size=12, max_size=12).filter(any), st.integers(0, 11))
def test_a_chunk_holds_only_what_the_person_did_in_one_go(by_person, ending):
    table = TableSettings("uniform", 10**5, keeps="interventions")
    service = ReplayService(ReplaySettings({"demonstrations": table}, 1), 0)
    rollout = numbered_rollout(0, 12, truncated=[(ending, 0)])
    rollout = replace(rollout, interventions=np.array(by_person)[:, None])
    draws = {"demonstrations": Draw(64, horizon=4)}
    batch = service.exchange(0, [RolloutRef.of(rollout)], draws, 1)[1]["demonstrations"]
    for steps, padding in zip(-batch.actions[..., 0].astype(int), batch.padding, strict=True):
        wanted = [steps[0]]
        while len(wanted) < 4 and wanted[-1] not in (ending, 11) and by_person[wanted[-1] + 1]:
            wanted.append(wanted[-1] + 1)
        assert by_person[steps[0]] and steps[~padding].tolist() == wanted
        assert (steps[padding] == wanted[-1]).all()


def test_only_corrections_reads_lerobots_intervention_column(tmp_path):
    flags = np.array([0, 1, 1, 0, 1, 0, 0], bool)
    write_dataset(tmp_path / "tries", tiny.SPEC, [tiny.episode(1, 7, interventions=flags)])
    write_dataset(tmp_path / "demos", tiny.SPEC, [tiny.episode(0, 2)])
    paths = (str(tmp_path / "demos"), str(tmp_path / "tries"))
    data = load_demonstrations(DataSettings(paths, only_corrections=True), 0)
    batch = data.train.sample(Draw(99, horizon=3), 1, np.random.default_rng(0))
    chunks = zip(2 * batch.actions, batch.padding, strict=True)
    found = {(int(steps[0, 0]), *steps[~padding, 1].tolist()) for steps, padding in chunks}
    assert found == {(0, 0, 1), (0, 1), (1, 1, 2), (1, 2), (1, 4)}


@pytest.mark.parametrize("as_requested", [False, True])
def test_what_was_asked_for_can_be_cloned_in_place_of_what_the_limits_left(as_requested, tmp_path):
    limited, plain = tiny.episode(0, 3), tiny.episode(1, 3)
    limited = replace(limited, requested_actions=limited.actions + 8)
    write_dataset(tmp_path / "own", tiny.SPEC, [limited])
    write_dataset(tmp_path / "other", tiny.SPEC, [replace(plain, requested_actions=None)])
    paths = (str(tmp_path / "own"), str(tmp_path / "other"))
    data = load_demonstrations(DataSettings(paths, as_requested=as_requested), 0)
    drawn = data.train.sample(Draw(99), 1, np.random.default_rng(0)).actions[:, 0]
    wanted = np.concatenate([limited.actions + 8 * as_requested, plain.actions])
    assert np.array_equal(np.unique(drawn, axis=0), np.unique(wanted, axis=0))
    taken_over = limited.as_requested(np.array([False, True, False]))
    assert (taken_over.actions - limited.actions)[:, 0].tolist() == [0, 8, 0]


def test_only_corrections_says_so_when_there_are_none(tmp_path):
    unaided = tiny.episode(0, 3, interventions=np.zeros(3, bool))
    write_dataset(tmp_path / "tries", tiny.SPEC, [unaided])
    with pytest.raises(InputError, match="only_corrections leaves nothing"):
        load_demonstrations(DataSettings((str(tmp_path / "tries"),), only_corrections=True), 0)


@pytest.fixture(scope="module")
def corrected(clone, tmp_path_factory):
    folder = tmp_path_factory.mktemp("corrected") / "run"
    words = ["learner=corrections", *OPERATOR, f"init_from={clone}", "total_steps=2800"]
    words += ["rollout={envs:20,shard_size:10,steps:7}", "learner={batch_size:32,lr:1e-2}"]
    train(folder, *ROBOT, *words, "eval.episodes=64", "checkpoint.every=2400")
    return folder


def test_corrections_improve_a_chunking_policy_and_takeovers_fall(clone, corrected):
    assert summary(clone)["eval"]["success_rate"] < 0.3
    assert summary(corrected)["eval"]["success_rate"] > 0.7
    name = "train/metrics/intervention"
    shares = [row[name] for row in metrics(corrected, name)]
    assert np.mean(shares[-4:]) < np.mean(shares[:2]) / 2


def test_an_episode_that_the_operator_saved_counts_as_the_policys_failure(corrected):
    first = metrics(corrected, "train/success_rate")[0]
    assert first["train/success_rate"] < 0.3


def test_a_resume_in_the_middle_of_a_takeover_ends_with_the_same_weights(corrected, tmp_path):
    run_dir = shutil.copytree(corrected, tmp_path / "moved")
    result = greenroom.train([f"resume={sorted(run_dir.glob('checkpoints/step_*'))[-2]}"])
    assert result["resumed_from_step"] == 18 * 140  # 6 steps into an episode
    assert result["weights_sha256"] == summary(corrected)["weights_sha256"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["learner=corrections", "operator={}"], "needs one expert"),
        (["learner=dagger", *OPERATOR], "no use for an operator"),
        (["learner=corrections", EXPERT, "operator={patience:0}"], "operator.patience"),
    ],
)
def test_refusals(words, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train(tmp_path / "run", *ROBOT, *words)
