"""Recurrent policies, histories and users' own networks, as actors run them."""

import pickle
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch

from actors.shard import ShardPlan
from actors.simulation import SimulationActor
from greenroom.checkpoints.loaded_policy import LoadedPolicy
from greenroom.run.request import new_config
from policies.export import to_onnx
from policies.network_settings import NETWORK_POLICY, SQUASHED_POLICY
from policies.policy import build_policy, restore_policy, to_tensors
from policies.runner import PolicyRunner
from robots.errors import InputError
from robots.recipe import Recipe
from robots.spec import MEMORY, STATE
from robots.task import DEFAULT_TASK
from tests.policies.test_network import SPECS, lively_policy, observations
from tests.snapshots import untrained_snapshot

CARTPOLE = Recipe("robots.gym.GymRobot", {"id": "CartPole-v1"})


def body(name, **settings):
    return {"body": {"_target_": f"tests.policies.bodies.{name}", **settings}}


RECURRENT = {
    "numpy": ("goals", {"memory": 6}),
    "choices": ("choices", {"memory": 6, "layer_norm": True}),
    "camera": ("camera", {"memory": 6}),
    "own": ("goals", body("Lstm")),
    "own and gru": ("goals", body("Lstm") | {"memory": 6}),
    "dropout and gru": ("goals", body("Dropping") | {"memory": 6}),
}


def play(runner, seen, first, rng=None):
    state, made = runner.initial_state(first.shape[1]), []
    for t, starts in enumerate(first):
        prediction, state = runner.act({k: v[t] for k, v in seen.items()}, state, starts, rng)
        made.append(prediction)
    return made


def episode_starts(steps, robots):
    first = np.random.default_rng(1).random((steps, robots)) < 0.2
    first[0] = True
    return first


@pytest.mark.parametrize("name", RECURRENT)
@torch.no_grad()
def test_the_learner_finds_an_actors_likelihoods_from_any_step_on(name):
    spec, settings = SPECS[RECURRENT[name][0]], RECURRENT[name][1]
    policy, seen, first = (
        lively_policy(spec, **settings),
        observations(spec, 12, 4),
        episode_starts(12, 4),
    )
    made = play(PolicyRunner(policy.snapshot(0)), seen, first, np.random.default_rng(0))
    sampled, log_probs = np.array([m.sampled for m in made]), np.array([m.log_probs for m in made])
    stored = np.array([m.extras[MEMORY] for m in made])
    assert not stored[first].any() and stored[~first].any(-1).all()

    def error(start, given):
        sequence = to_tensors({key: value[start:] for key, value in given.items()})
        steps, _ = policy.eval().unroll(sequence, torch.tensor(first[start:]))
        found = policy.distribution(steps).log_prob(torch.tensor(sampled[start:]).flatten(0, 1))
        return np.abs(found.numpy() - log_probs[start:].ravel()).max()

    assert error(0, seen) < 1e-4 and error(5, seen | {MEMORY: stored}) < 1e-4
    assert error(5, seen) > 1e-3  # so the memory matters


@pytest.mark.parametrize("activation", ["tanh", "relu", "elu", "silu"])
@pytest.mark.parametrize("layer_norm", [False, True])
@torch.no_grad()
def test_numpy_has_each_of_torchs_layers(activation, layer_norm):
    settings = {"activation": activation, "layer_norm": layer_norm, "hidden": [8] * 5}
    policy, seen = lively_policy(SPECS["bounded"], **settings), observations(SPECS["bounded"], 20)
    for parameter in policy.parameters():
        parameter += 0.2 * torch.randn_like(parameter)
    found = PolicyRunner(policy.snapshot(0)).predict(seen, None).sampled
    np.testing.assert_allclose(found, policy.outputs(to_tensors(seen))[:, 0], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("settings", [{"memory": 6}, {"history": 3}])
@torch.no_grad()
def test_the_squashed_policy_has_a_memory_or_a_history(settings):
    policy = build_policy(Recipe(SQUASHED_POLICY, settings), SPECS["goals"])
    policy.trunk[-1].weight *= 30
    seen, first = observations(SPECS["goals"], 3, 2), np.array([[1, 1], [0, 0], [0, 0]], bool)
    last = play(PolicyRunner(policy.snapshot(0)), seen, first)[-1].actions
    if policy.memory_size:
        wanted = policy(policy.unroll(to_tensors(seen), torch.tensor(first))[0])[-2:]
    else:
        wanted = policy(to_tensors({key: value.swapaxes(0, 1) for key, value in seen.items()}))
    np.testing.assert_allclose(last, wanted, atol=1e-4)


@pytest.mark.parametrize("settings", [{"memory": 6}, {"history": 3}, body("Lstm")])
def test_the_policys_state_travels_with_a_shard(settings):
    snapshot = untrained_snapshot(CARTPOLE, **settings)
    plan = ShardPlan(CARTPOLE, (DEFAULT_TASK,), seed=0, size=3, steps=7)
    stayed = SimulationActor(plan)
    state = stayed.collect(0, None, snapshot, [0])[0].state
    stayed.collect(1, None, snapshot, [0, 1])  # it shares the runner
    _, there = SimulationActor(plan).collect(0, pickle.loads(pickle.dumps(state)), snapshot, [0])
    _, here = stayed.collect(0, state, snapshot, [0, 1])
    ((key, carried),) = here.extras.items()
    assert carried[0].any() and (there.extras[key] == carried).all()
    assert (there.log_probs == here.log_probs).all()


@torch.no_grad()
def test_a_rollout_gives_the_windows_that_the_policy_read():
    snapshot = untrained_snapshot(CARTPOLE, history=3)
    actor = SimulationActor(ShardPlan(CARTPOLE, (DEFAULT_TASK,), seed=0, size=3, steps=40))
    report, whole = actor.collect(0, None, snapshot, [0])
    _, later = actor.collect(0, report.state, snapshot, [0])
    ragged = later.keeping(np.random.default_rng(0).random((40, 3)) < 0.7)
    policy = restore_policy(snapshot)
    for rollout in (replace(whole, extras={}), later, ragged):
        now, after = (windows[STATE] for windows in rollout.windows([STATE], 3))
        distribution = policy.distribution({STATE: torch.tensor(now).flatten(0, 1)})
        found = distribution.log_prob(torch.tensor(rollout.sampled_actions).flatten(0, 1))
        np.testing.assert_allclose(found, rollout.log_probs.ravel(), atol=1e-6)
        goes_on = ~rollout.ended[:-1]
        assert not goes_on.all() and (after[:-1][goes_on] == now[1:][goes_on]).all()
        assert (after[rollout.ended][:, -1] == rollout.final_observations[STATE]).all()


@pytest.mark.parametrize(
    "name",
    [
        "numpy",
        pytest.param("camera", marks=pytest.mark.slow),
        pytest.param("own and gru", marks=pytest.mark.slow),
    ],
)
def test_the_onnx_model_takes_and_gives_the_memory(name):
    spec, settings = SPECS[RECURRENT[name][0]], RECURRENT[name][1]
    snapshot, seen = lively_policy(spec, **settings).snapshot(0), observations(spec, 5, 3)
    model = onnxruntime.InferenceSession(to_onnx(snapshot)[0])
    memory = np.zeros((3, model.get_inputs()[-1].shape[1]), "f4")
    for t, made in enumerate(
        play(PolicyRunner(snapshot), seen, np.eye(5, 1, dtype=bool).repeat(3, 1))
    ):
        inputs = {key: value[t] for key, value in seen.items()} | {"memory": memory}
        actions, memory = model.run(["action", "next_memory"], inputs)
        np.testing.assert_allclose(actions, made.actions[:, 0], atol=1e-3)


def test_a_loaded_policy_forgets_only_in_the_rows_that_are_reset():
    snapshot = lively_policy(SPECS["bounded"], memory=6).snapshot(0)
    policy, seen = LoadedPolicy(snapshot), observations(SPECS["bounded"], 2)
    fresh = policy.act(seen)
    policy.reset([1])
    again = policy.act(seen)
    assert (again[1] == fresh[1]).all() and (again[0] != fresh[0]).any()
    with pytest.raises(InputError, match="state of 2 robots, and was given 1"):
        policy.act({key: value[0] for key, value in seen.items()})
    policy.reset()
    assert (policy.act(seen) == fresh).all()


def test_a_loaded_policy_leaves_the_thread_count_alone_and_an_actor_does_not():
    policy = lively_policy(SPECS["camera"], **body("Dropping", width=7))  # which needs torch
    snapshot, seen = policy.snapshot(0), observations(SPECS["camera"], 2)
    torch.set_num_threads(2)
    LoadedPolicy(snapshot).act(seen)
    assert torch.get_num_threads() == 2
    PolicyRunner(snapshot).predict(seen, None)
    assert torch.get_num_threads() == 1


@pytest.mark.parametrize(
    "recipe",
    [
        Recipe(NETWORK_POLICY, body("Dropping", width=7)),
        Recipe("tests.policies.bodies.Shifted", {"shift": 0.3, "hidden": [8]}),
    ],
    ids=["a body", "a subclass"],
)
@torch.no_grad()
def test_a_users_network_acts_in_evaluation_mode_with_each_new_set_of_weights(recipe):
    old, new = (build_policy(recipe, SPECS["bounded"]) for _ in range(2))
    runner, seen = PolicyRunner(old.snapshot(0)), observations(SPECS["bounded"], 9)
    new.log_std -= 1
    for policy in (old, new):
        runner.load(policy.snapshot(1))
        made = runner.predict(seen, np.random.default_rng(0))
        found = policy.eval().distribution(to_tensors(seen)).log_prob(torch.tensor(made.sampled))
        np.testing.assert_allclose(made.log_probs, found, atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (body("Forgetful"), "Forgetful.0 is a GRUCell, whose state would be lost"),
        (body("Smoothing"), "answers the same inputs differently"),
        (body("Misfit"), r"Misfit fails on inputs of shape \[3, 5\]"),
        (body("Silent"), r"a memory \[3, 10\], for 3 rows. It returns \[3, 5\]"),
        (body("Dropping", widht=3), "has no setting widht"),
        ({"body": {"width": 3}}, "needs a _target_"),
        (body("Lstm") | {"chunk": 2}, "policy.chunk=2"),
        ({"memory": 4, "history": 2}, "policy.history=2"),
        ({"memory": -1}, "policy.memory=-1"),
    ],
)
def test_a_network_that_cannot_work_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        build_policy(Recipe(NETWORK_POLICY, settings), SPECS["goals"])


def test_a_bodys_settings_are_checked_before_the_run_starts():
    words = ["+exp=cartpole", "policy.body._target_=tests.policies.bodies.Dropping"]
    assert new_config(words).policy.settings["body"]["width"] == 12
    with pytest.raises(InputError, match=r"policy\.body\.width"):
        new_config([*words, "policy.body.width=wide"])


def test_a_memory_is_never_lost_in_silence():
    with pytest.raises(InputError, match=r"HandMadeGru\.cell is a GRUCell"):
        build_policy(Recipe("tests.policies.bodies.HandMadeGru"), SPECS["goals"])
    with pytest.raises(InputError, match=r"policy\.unroll"):
        lively_policy(SPECS["goals"], memory=4).distribution(
            to_tensors(observations(SPECS["goals"], 2))
        )


@pytest.mark.parametrize("device", ["cuda:99", "abacus"])
def test_a_device_that_is_not_there_is_named(device):
    with pytest.raises(InputError, match=f"device={device} cannot be used here"):
        PolicyRunner(lively_policy(SPECS["goals"]).snapshot(0), device)
