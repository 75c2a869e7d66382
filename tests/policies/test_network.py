import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from policies.encoder import Normaliser
from policies.export import to_onnx
from policies.network_predictor import NetworkPredictor, NumpyNetwork
from policies.network_settings import NETWORK_POLICY
from policies.policy import build_policy, restore_policy, to_tensors
from policies.runner import PolicyRunner
from robots.errors import InputError
from robots.recipe import Recipe
from robots.spec import STATE, Feature, RobotSpec

CAMERA = "observation.images.front"
SENSES = {STATE: Feature((3,), names=("a", "b", "c")), "observation.goal": Feature((2,))}
BOUNDED = Feature((2,), low=(0.0, -np.inf), high=(10.0, np.inf))
GOALS = Feature((2,), names=("c", "a"), low=(-90.0, -90.0), high=(90.0, 90.0), max_step=(2.0, 4.0))
CHOICES = Feature((2,), "int64", low=(0, 5), choices=(2, 3))
SPECS = {
    "bounded": RobotSpec("arm", SENSES, BOUNDED),
    "goals": RobotSpec("arm", SENSES, GOALS),
    "choices": RobotSpec("arm", SENSES, CHOICES),
    "camera": RobotSpec("arm", SENSES | {CAMERA: Feature((24, 40, 3), "uint8")}, GOALS),
}


def observations(spec, *lead):
    rng = np.random.default_rng(0)
    return {
        key: rng.uniform(0, 80, (*lead, *feature.shape)).astype(feature.dtype)
        for key, feature in spec.observations.items()
    }


def lively_policy(spec, **settings):
    torch.manual_seed(0)
    policy = build_policy(Recipe(NETWORK_POLICY, settings), spec)
    policy.update_normalisers(to_tensors(observations(spec, 50)))
    policy.trunk[-1].weight.data *= 100
    return policy


@pytest.mark.parametrize("name", SPECS)
@pytest.mark.parametrize("settings", [{}, {"history": 3, "chunk": 4, "activation": "relu"}])
def test_actors_act_as_the_torch_module_does(name, settings):
    policy = lively_policy(SPECS[name], **settings)
    seen = observations(SPECS[name], 20, *([3] if settings else []))
    actions = PolicyRunner(policy.snapshot(0)).predict(seen, None).actions
    assert actions.shape == (20, policy.chunk, 2)
    assert actions.std(0).max() > 0.1
    np.testing.assert_allclose(actions, policy(to_tensors(seen)).detach(), atol=1e-4)


@pytest.mark.parametrize("shape", [(32, 32, 3), (37, 22, 1), (2, 300, 1), (130, 170, 3)])
@pytest.mark.parametrize("settings", [{}, {"history": 2, "keypoints": 4}, {"history": 2}])
def test_numpy_reads_pictures_as_torch_does(shape, settings):
    spec = RobotSpec("arm", {CAMERA: Feature(shape, "uint8")}, BOUNDED)
    policy, seen = lively_policy(spec, **settings), observations(spec, 5, *[2] * bool(settings))
    snapshot = policy.snapshot(0)
    assert NetworkPredictor.fits(snapshot, "cpu")
    wanted = policy.outputs(to_tensors(seen))[:, 0].detach()
    np.testing.assert_allclose(NumpyNetwork(snapshot)(seen)[0], wanted, atol=1e-4)


@pytest.mark.parametrize("name", SPECS)
def test_actors_report_the_likelihood_that_the_learner_finds(name):
    policy, seen = lively_policy(SPECS[name]), observations(SPECS[name], 4000)
    made = PolicyRunner(policy.snapshot(0)).predict(seen, np.random.default_rng(0))
    with torch.no_grad():
        distribution = policy.distribution(to_tensors(seen))
        found = distribution.log_prob(torch.tensor(made.sampled))
    np.testing.assert_allclose(made.log_probs, found, atol=1e-4)
    # Only samples from that very distribution have its entropy as their mean surprise.
    assert -made.log_probs.mean() == pytest.approx(distribution.entropy().mean().item(), abs=0.05)


def test_a_least_deviation_keeps_a_small_signal_from_being_scaled_up():
    policy, seen = lively_policy(SPECS["bounded"], least_std=0.5), observations(SPECS["bounded"], 9)
    policy.encoder.normaliser.mean.zero_()
    policy.encoder.normaliser.variance.copy_(torch.tensor([0.01, 0.25, 4, 16, 0]))
    seen = {key: np.ones_like(value) for key, value in seen.items()}
    assert policy.encoder(to_tensors(seen))[0].tolist() == [2, 2, 0.5, 0.25, 1]
    acted = PolicyRunner(policy.snapshot(0)).predict(seen, None).actions
    np.testing.assert_allclose(acted, policy(to_tensors(seen)).detach(), atol=1e-4)


def test_a_position_goal_is_a_bounded_step_from_the_joint_of_that_name():
    policy = lively_policy(SPECS["goals"])
    policy.trunk[-1].bias.data[:] = torch.tensor([100.0, -100.0])
    seen = {
        STATE: np.array([[10, 20, 30], [-88, 0, 89]], "f4"),
        "observation.goal": np.zeros((2, 2)),
    }
    actions = PolicyRunner(policy.snapshot(0)).predict(seen, None).actions
    assert actions[:, 0].tolist() == [[32, 6], [90, -90]]


@given(st.lists(st.integers(1, 30), min_size=1, max_size=6))
def test_a_normaliser_has_the_moments_of_all_it_was_shown(sizes):
    values = torch.randn(sum(sizes), 2, generator=torch.Generator().manual_seed(0)) * 30 + 100
    values[:, 1] = 7
    normaliser = Normaliser(2, clip=10)
    for part in values.split(sizes):
        normaliser.update(part)
    torch.testing.assert_close(normaliser.mean, values.mean(0))
    torch.testing.assert_close(normaliser.variance, values.var(0, False), rtol=1e-4, atol=1e-3)
    assert normaliser(torch.tensor([0, 7.5]))[1] == 0.5  # a constant column is not blown up


def test_a_runner_plays_chunks_from_recent_observations_and_starts_over_with_an_episode():
    spec = SPECS["bounded"]
    snapshot = lively_policy(spec, history=2, chunk=2).snapshot(0)
    seen = observations(spec, 4, 2)  # [time, robot]
    state = PolicyRunner(snapshot).initial_state(2)
    starts = np.array([[1, 1], [0, 1], [0, 0], [0, 0]], bool)
    played = []
    for t, first in enumerate(starts):
        now = {key: value[t] for key, value in seen.items()}
        made, state = PolicyRunner(snapshot).act(now, state, first, None)
        played.append(made.actions[:, 0])

    def chunk(robot, *times):
        window = {key: value[list(times), robot][None] for key, value in seen.items()}
        return PolicyRunner(snapshot).predict(window, None).actions[0]

    wanted = [
        [*chunk(0, 0, 0), *chunk(0, 1, 2)],
        [chunk(1, 0, 0)[0], *chunk(1, 1, 1), chunk(1, 2, 3)[0]],
    ]
    np.testing.assert_allclose(np.swapaxes(played, 0, 1), wanted, atol=1e-4)


@pytest.mark.parametrize("name", ["camera", "choices"])
def test_the_onnx_model_acts_as_actors_do_on_raw_observations(name):
    snapshot, seen = lively_policy(SPECS[name]).snapshot(0), observations(SPECS[name], 7)
    (actions,) = onnxruntime.InferenceSession(to_onnx(snapshot)[0]).run(["action"], seen)
    wanted = PolicyRunner(snapshot).predict(seen, None).actions[:, 0]
    np.testing.assert_allclose(actions, wanted, atol=1e-3)


@pytest.mark.parametrize("spec", SPECS.values(), ids=SPECS)
def test_a_spec_survives_strict_json(spec):
    assert RobotSpec.from_json(json.loads(json.dumps(spec.to_json(), allow_nan=False))) == spec


def test_a_stored_recipe_can_only_build_a_policy():
    snapshot = lively_policy(SPECS["goals"]).snapshot(0)
    with pytest.raises(InputError, match="must be a subclass"):
        restore_policy(replace(snapshot, policy=Recipe("builtins.print")))


def test_the_driver_and_actors_of_a_small_network_import_no_torch():
    program = (
        "import sys, greenroom.commands.train, actors.simulation, evaluators.evaluator\n"
        "from greenroom.planning import plans\nfrom greenroom.run import request\n"
        "plans.make_plans(request.new_config(['+exp=halfcheetah']), None)\n"
        "print(sorted({'torch', 'ray', 'wandb', 'lerobot', 'matplotlib'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
