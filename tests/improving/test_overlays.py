"""SAC over a frozen policy: a residual, and the steering of its noise."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

import greenroom
from actors.robot.source import RobotPolicy
from actors.shard import Shard, ShardPlan
from greenroom.checkpoints.loading import load_snapshot
from learner.annotators import ResidualSteps, SteeringSteps
from policies.network_settings import BASE_ACTION, NetworkSettings
from policies.overlay import with_overlay
from policies.overlay_settings import HEAD_ACTION, OverlaySettings
from policies.policy import Policy, build_policy, restore_policy
from policies.predictor import NOISE, PLANNED
from policies.runner import PolicyRunner
from robots.errors import InputError
from robots.recipe import Recipe
from robots.spec import STATE, Feature, RobotSpec
from robots.task import DEFAULT_TASK
from tests.imitation.homing import EXPERT, ROBOT
from tests.improving import lamp
from tests.rollouts import numbered_rollout
from tests.running import metrics, summary, train

HOMING = Recipe("robots.gym.GymRobot", {"id": "tests.imitation.homing:Homing-v0"})
SAC = ["learner=sac", "rollout={envs:8,shard_size:4,steps:7}", "eval.episodes=64"]
SAC += ["learner={batch_size:64,lr:3e-3,gamma:0.5,critic_warmup_updates:50,residual_limit:1}"]
SAC += ["replay.tables.transitions={min_steps:100,samples_per_insert:48}"]


class Drifter(Policy):
    """Plays its noise, 3 times."""

    chunk = 3

    def __init__(self, spec):
        super().__init__(spec)
        self.noise_size = spec.action.shape[0]
        self.unused = torch.nn.Parameter(torch.zeros(()))  # for cloning to step

    def forward(self, observation):
        noise = observation.get(NOISE, torch.zeros(len(observation[STATE]), self.noise_size))
        return noise[:, None].expand(-1, 3, -1) / 3 + 0 * self.unused


def drifter(spec):
    return build_policy(Recipe(f"{__name__}.Drifter"), spec)


def overlaid(base, kind):
    return with_overlay(base, base.spec, kind, 0.5, NetworkSettings(), 64).snapshot(0)


def played(snapshot, steps=11):
    shard = Shard(ShardPlan(HOMING, (DEFAULT_TASK,), 0, 2, steps), 0, PolicyRunner(snapshot))
    shard.begin(None)
    return shard.collect(snapshot)[0]


def test_a_residuals_steps_are_the_frozen_policys_action_and_the_heads_own(clone):
    snapshot = overlaid(restore_policy(load_snapshot(clone)), "residual")
    rollout = played(snapshot)
    steps = ResidualSteps(snapshot)(rollout)
    summed = steps.observations[BASE_ACTION][:-1] + 0.5 * steps.executed_actions
    assert np.clip(summed, -1, 1) == pytest.approx(rollout.executed_actions, abs=1e-6)
    assert (steps.executed_actions == rollout.extras[HEAD_ACTION]).all()


def test_along_a_recording_the_frozen_policy_plays_its_chunks_as_it_did_live(clone):
    snapshot = overlaid(restore_policy(load_snapshot(clone)), "residual")
    rollout = played(snapshot)
    live, later = (ResidualSteps(snapshot)(r) for r in (rollout, replace(rollout, extras={})))
    frozen = later.observations[BASE_ACTION][:-1]
    assert frozen == pytest.approx(rollout.extras[BASE_ACTION], abs=1e-5)
    free = np.abs(rollout.executed_actions) < 1
    assert later.executed_actions[free] == pytest.approx(live.executed_actions[free], abs=1e-4)


def test_a_persons_action_becomes_the_nearest_correction():
    spec = RobotSpec("line", {STATE: Feature((1,))}, Feature((1,), low=(-4.0,), high=(4.0,)))
    rollout = replace(numbered_rollout(0, 4), interventions=np.ones((4, 1), bool))
    steps = ResidualSteps(overlaid(drifter(spec), "residual"))(rollout)
    assert steps.executed_actions.ravel().tolist() == [0, -0.5, -1, -1]  # of 0, -1, -2 and -3


def test_steering_learns_from_whole_chunks():
    spec = RobotSpec("line", {STATE: Feature((1,))}, Feature((1,)))
    rollout = numbered_rollout(0, 12, terminated=[(4, 0)])
    planned, by_person = (np.isin(rollout.rewards, at) for at in ([0, 3, 5, 10], [7, 8, 9]))
    extras = {PLANNED: planned, HEAD_ACTION: rollout.rewards[..., None] / 100}
    rollout = replace(rollout, extras=extras, interventions=by_person)
    steps = SteeringSteps(overlaid(drifter(spec), "steering"))(rollout)
    # The chunk from 10 has its end in the next rollout.
    assert steps.observations[STATE][:-1].ravel().tolist() == [0, 3, 5]
    assert steps.next_observations()[STATE].ravel().tolist() == [3, 4.5, 7]
    assert 3 * steps.rewards.ravel() == pytest.approx([0 + 1 + 2, 3 + 4, 5 + 6])
    assert steps.terminated.ravel().tolist() == [False, True, False]
    assert steps.executed_actions.ravel() == pytest.approx([0, 0.03, 0.05])


def test_a_steered_chunk_comes_from_the_noise_of_its_first_step(clone):
    rollout = played(overlaid(drifter(load_snapshot(clone).spec), "steering"))
    assert np.flatnonzero(rollout.extras[PLANNED][:, 0]).tolist() == [0, 3, 6, 8]
    chosen = rollout.extras[HEAD_ACTION][[0, 0, 0, 3, 3, 3, 6, 6, 8, 8, 8]]
    assert rollout.executed_actions == pytest.approx(0.5 * chosen / 3)


@pytest.fixture(scope="module")
def improved(clone, tmp_path_factory):
    """From a copy of the clone, which is gone afterwards."""
    folder = tmp_path_factory.mktemp("improved")
    base = shutil.copytree(clone, folder / "base")
    words = [*ROBOT, *SAC, f"init_from={base}", "total_steps=1400", "checkpoint.every=1200"]
    train(
        folder / "run",
        *words,
        EXPERT,
        "operator={patience:3,setback:0.3,reaction:1,hold:1}",
        "learner.n_step=2",
    )
    shutil.rmtree(base)
    return folder / "run"


def test_a_residual_starts_with_the_clones_score_and_improves_it(clone, improved):
    first, *_, last = metrics(improved, "eval/return_mean")
    assert first["eval/return_mean"] == summary(clone)["eval"]["return_mean"]
    assert first["eval/success_rate"] < 0.3 < 0.7 < last["eval/success_rate"]
    snapshot = load_snapshot(improved)
    frozen = OverlaySettings.of(snapshot).base_snapshot(snapshot.weights)
    assert frozen.sha256() == summary(clone)["weights_sha256"]


def test_it_resumes_to_the_same_weights_from_its_own_folder(improved, tmp_path):
    run_dir = shutil.copytree(improved, tmp_path / "moved")
    result = greenroom.train([f"resume={sorted(run_dir.glob('checkpoints/step_*'))[-2]}"])
    assert result["resumed_from_step"] == 22 * 56  # in the middle of a chunk
    assert result["weights_sha256"] == summary(improved)["weights_sha256"]


def test_a_robot_plays_it_as_evaluation_does(improved):
    snapshot, rng = load_snapshot(improved), np.random.default_rng(0)
    robot, runner = RobotPolicy(snapshot), PolicyRunner(snapshot)
    state = runner.initial_state(1)
    for step in range(7):
        seen = {key: rng.uniform(-1, 1, (1, 2)).astype(np.float32) for key in snapshot.inputs}
        made, state = runner.act(seen, state, np.array([step == 0]), None)
        answer = robot.answer(step, {key: value[0] for key, value in seen.items()}, None)
        assert (answer.actions == made.actions[0]).all()


def test_steering_improves_a_policy_through_its_noise_alone(clone, tmp_path):
    target = f"policy._target_={__name__}.Drifter"
    data = f"data.paths=[{clone.parent}/data]"
    words = ["+exp=bc", *ROBOT, data, target, "total_updates=1", "eval.episodes=64"]
    before = train(tmp_path / "base", *words)["eval"]["return_mean"]
    words = [*ROBOT, *SAC, f"init_from={tmp_path}/base", "total_steps=2800", "rollout.steps=8"]
    after = train(tmp_path / "run", *words, "learner.overlay=steering", "learner.noise_limit=3")
    assert after["eval"]["return_mean"] > before / 2  # returns are sums of distances, negated


def test_the_head_reads_cameras_and_the_buffer_holds_its_small_pictures(
    marked, classifier, tmp_path
):
    words = ["+exp=bc", *lamp.ROBOT, f"data.paths=[{marked}]", "policy.chunk=2", "eval=none"]
    train(tmp_path / "base", *words, "total_updates=1", "learner.batch_size=8")
    words = [*lamp.ROBOT, *SAC, f"init_from={tmp_path}/base", f"reward_from={classifier}"]
    words += ["learner={overlay_image_side:8,bc_weight:1,batch_size:8,critic_warmup_updates:0}"]
    train(tmp_path / "run", *words, "total_steps=112", "eval.episodes=2")
    last = metrics(tmp_path / "run", "learner/bc_loss")[-1]
    assert last["replay/transitions_bytes"] / 112 < np.prod(lamp.SHAPE) / 4
    assert any(
        name.startswith("head.encoder.images") for name in load_snapshot(tmp_path / "run").weights
    )


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("learner.overlay=steering", "needs a diffusion or flow policy"),
        ("learner.overlay_network.history=2", "no memory or history"),
        ("learner.overlay_network.hiden=[8]", "overlay_network.hiden"),
    ],
)
def test_refusals(word, message, clone, tmp_path):
    with pytest.raises(InputError, match=message):
        train(tmp_path / "run", *ROBOT, *SAC, f"init_from={clone}", word)
