"""Temporal ensembling, real-time chunking, rename maps and task sentences, against LeRobot's."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from lerobot.inference.prediction import _prepare_continuation
from lerobot.policies.rtc.configuration_rtc import RTCConfig

import greenroom
from actors.robot.chunks import ChunkPlayer
from actors.robot.protocol import Orders
from actors.robot.source import RobotPolicy
from greenroom import cli
from greenroom.checkpoints.loading import load_saved_policy
from policies.lerobot.adapter import LeRobotPolicy
from policies.policy import restore_policy
from policies.residual import with_residual
from policies.runner import PolicyRunner, without_plan
from robots.errors import InputError
from robots.task import Task
from tests.lerobot_policies import small_models
from tests.lerobot_policies.conftest import ROBOT
from tests.lerobot_policies.small_models import (
    FRONT,
    SENTENCE,
    WRIST,
    InLeRobot,
    frames,
    save_as_lerobot_does,
)
from tests.running import train

pytestmark = pytest.mark.slow

ENSEMBLING = ["policy.options.temporal_ensemble_coeff=0.3", "policy.options.n_action_steps=1"]
REAL_TIME = ["policy.options.rtc_config={execution_horizon:4}", f"policy.task={SENTENCE}"]
ZEROS = {"noise": torch.zeros(1, 6, 8)}


def saved(make, factory, **options):
    with pytest.MonkeyPatch.context() as patch:
        small = make(factory.mktemp("parts"), patch)
        return small.spec, save_as_lerobot_does(small, factory.mktemp("model"), **options)


@pytest.fixture(scope="module")
def act(tmp_path_factory):
    return saved(small_models.act, tmp_path_factory)


@pytest.fixture(scope="module")
def smolvla(tmp_path_factory):
    return saved(small_models.smolvla, tmp_path_factory, rename_map={WRIST: FRONT + "2"})


def episode(spec, length, seed=0):
    steps = frames(spec, length, seed)
    return [{key: steps[key][step] for key in spec.observations} for step in range(length)]


def batch(*observations):
    return {key: np.stack([each[key] for each in observations]) for key in observations[0]}


@pytest.mark.parametrize("under_a_residual", [False, True])
def test_each_row_is_ensembled_as_in_lerobot_from_its_own_start(act, under_a_residual):
    spec, folder = act
    snapshot = load_saved_policy(folder, ENSEMBLING).snapshot
    if under_a_residual:
        bounded = replace(spec, action=replace(spec.action, low=(-99,) * 3, high=(99,) * 3))
        snapshot = with_residual(restore_policy(snapshot), bounded, [4], 1.0).snapshot(0)
    runner = PolicyRunner(snapshot)
    theirs = [InLeRobot(folder, temporal_ensemble_coeff=0.3, n_action_steps=1) for _ in "ab"]
    state = runner.initial_state(2)
    for step, rows in enumerate(zip(episode(spec, 14), episode(spec, 14, 1), strict=True)):
        first = np.array([step == 0, step in (0, 4)])
        if step == 11:  # a person has driven
            state = without_plan(state)
        for one, starts in zip(theirs, first | (step == 11), strict=True):
            if starts:
                one.model.reset()
        made, state = runner.act(batch(*rows), state, first, None)
        wanted = [one.act(seen) for one, seen in zip(theirs, rows, strict=True)]
        assert made.actions[:, 0] == pytest.approx(np.array(wanted), abs=1e-3)
    assert not runner.feedforward and runner.chunk == 1


class RealTime(InLeRobot):
    def __init__(self, folder):
        super().__init__(folder, rtc_config=RTCConfig(execution_horizon=4))
        self.last = None

    @torch.no_grad()
    def plan(self, seen, played=None, delay=0):
        rest = None if played is None else self.last[0, played:]
        steps = {"relative_step": None, "normalizer_step": None}
        rest = _prepare_continuation(
            rest, None, model_action_dim=3, horizon=4, device="cpu", **steps
        )
        given = {"prev_chunk_left_over": rest, "inference_delay": delay} | ZEROS
        self.last = self.model.predict_action_chunk(self.prepared(seen), **given)
        return self.after(self.last)[0].numpy()


def test_the_rest_of_each_plan_guides_the_next_as_in_lerobot(smolvla):
    spec, folder = smolvla
    ours, theirs = greenroom.load_policy(folder, overrides=REAL_TIME), RealTime(folder)
    steps = episode(spec, 9)
    plans = [theirs.plan(steps[0]), theirs.plan(steps[3], 3), theirs.plan(steps[6], 3)]
    played = np.array([ours.act(seen) for seen in steps])
    assert played == pytest.approx(np.concatenate([plan[:3] for plan in plans]), abs=1e-3)
    assert np.abs(played[6:] - theirs.plan(steps[6])[:3]).max() > 0.1


class Slow:
    """Answers one period after it is asked."""

    def __init__(self, policy):
        self.policy, self.answers = policy, []

    def ask(self, request, observation):
        self.answers = [self.policy.answer(request, observation, None), None]

    def answer(self, timeout):
        return self.answers.pop()


def test_a_robot_that_asks_early_gets_a_plan_that_goes_on_from_what_it_is_playing(smolvla):
    spec, folder = smolvla
    snapshot, theirs = load_saved_policy(folder, REAL_TIME).snapshot, RealTime(folder)
    player = ChunkPlayer(Slow(RobotPolicy(snapshot)), Orders("evaluate", 0, {}, 1, snapshot.inputs))
    steps, played = episode(spec, 6), []
    for step, seen in enumerate(steps):
        player.see(seen)
        if step == 4:
            player.drop_plan()
        else:
            played.append((player.next(0) or player.next(0)).action)
    first, second = theirs.plan(steps[0]), theirs.plan(steps[2], played=2, delay=1)
    wanted = [*first[:3], second[1], theirs.plan(steps[5])[0]]
    assert np.array(played) == pytest.approx(np.array(wanted), abs=1e-3)


def test_a_folders_rename_map_is_followed_can_be_changed_and_is_exported(smolvla, tmp_path):
    spec, folder = smolvla
    (seen,), top = episode(spec, 1), "observation.images.top"
    wanted = pytest.approx(InLeRobot(folder).act(seen, **ZEROS), abs=1e-3)
    assert greenroom.load_policy(folder).act(seen, SENTENCE) == wanted

    word, moved = (
        "policy.rename=[top:front2]",
        {top if k == WRIST else k: v for k, v in seen.items()},
    )
    assert greenroom.load_policy(folder, overrides=[word]).act(moved, SENTENCE) == wanted
    words = [f"checkpoint={folder}", "format=lerobot", f"output={tmp_path}/a", word]
    assert cli.run(["export", *words]) == 0
    assert InLeRobot(tmp_path / "a").act(moved, **ZEROS) == wanted


def test_each_row_is_told_its_own_task_unless_the_user_gives_one(smolvla, caplog):
    spec, folder = smolvla
    (seen,), tasks = episode(spec, 1), [Task("öffne die Tür"), Task("default"), Task(SENTENCE)]

    def ours(*words, **settings):
        snapshot = load_saved_policy(folder, words).snapshot
        recipe = replace(snapshot.policy, settings=snapshot.policy.settings | settings)
        runner = PolicyRunner(replace(snapshot, policy=recipe))
        told = runner.told(batch(seen, seen, seen), tasks, np.array([2, 0, 1]))
        return runner.predict(told, None).actions[:, 0]

    def theirs(*sentences):
        found = np.array([InLeRobot(folder).act(seen, said, **ZEROS) for said in sentences])
        return pytest.approx(found, abs=1e-3)

    assert ours(default_task="wave") == theirs(SENTENCE, "öffne die Tür", "wave")
    assert ours("policy.task=Stop, it's hot") == theirs(*["Stop, it's hot"] * 3)
    assert "told no task" not in caplog.text
    assert ours() == theirs(SENTENCE, "öffne die Tür", "") and "told no task" in caplog.text
    assert ours() != theirs(*[SENTENCE] * 3)


def test_evaluation_tells_it_each_episodes_task_and_a_run_inherits_changes(
    clones, tmp_path, monkeypatch
):
    told, plan = set(), LeRobotPolicy.forward

    def noting(policy, observation):
        told.update(policy._batch(observation)["task"])
        return plan(policy, observation)

    monkeypatch.setattr(LeRobotPolicy, "forward", noting)
    words = ["+exp=bc", ROBOT, f"init_from={clones}/act", "total_updates=1", *ENSEMBLING]
    train(
        tmp_path,
        *words,
        "tasks={test:[{id:left},{id:right}],earlier:[]}",
        "eval={episodes:2,video:false}",
    )
    assert told == {"left", "right"}
    assert restore_policy(load_saved_policy(tmp_path).snapshot).ensembling == 0.3


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("policy.rename=[top:side]", "leads to observation.images.side"),
        ("policy.rename=[top]", "robot_name:model_name"),
        ("policy.rename=[front:front2]", "one twice"),
        ("policy.tsak=wave", "Did you mean policy.task"),
        ("policy.options.temporal_ensemble_coeff=0.1", "smolvla has no temporal_ensemble_coeff"),
        ("policy.options.max_action_dim=9", "weights do not fit"),
    ],
)
def test_a_change_that_cannot_apply_is_named(word, message, smolvla):
    with pytest.raises(InputError, match=message):
        greenroom.load_policy(smolvla[1], overrides=[word])
