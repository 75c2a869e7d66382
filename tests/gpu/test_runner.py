"""Policies acting on a GPU, against themselves on the CPU.

These import nothing of Ray, Hydra or MuJoCo. With those missing, add `--noconftest`.
"""

import numpy as np
import pytest
import torch

from actors.shard import ShardPlan
from actors.simulation import SimulationActor
from evaluators.evaluator import EvaluationPlan, Evaluator
from policies.network_settings import NETWORK_POLICY, SQUASHED_POLICY
from policies.policy import build_policy
from policies.residual import with_residual
from policies.runner import PolicyRunner
from robots.errors import InputError
from robots.recipe import Recipe
from robots.robot import Robot
from robots.spec import STATE, Feature, RobotSpec
from robots.task import DEFAULT_TASK

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

GPU = "cuda"
SENSES = {STATE: Feature((3,)), "observation.images.front": Feature((24, 24, 3), "uint8")}
SPEC = RobotSpec("arm", SENSES, Feature((2,), low=(-1, -1), high=(1, 1)))
RECIPES = {
    "mlp": Recipe(NETWORK_POLICY, {"observations": [STATE], "layer_norm": True}),
    "gru": Recipe(NETWORK_POLICY, {"memory": 8}),
    "squashed gru": Recipe(SQUASHED_POLICY, {"memory": 8}),
    "chunks": Recipe(NETWORK_POLICY, {"history": 2, "chunk": 3}),
    "residual": Recipe(NETWORK_POLICY, {"history": 2, "chunk": 3}),
    "own body": Recipe(NETWORK_POLICY, {"body": {"_target_": "tests.policies.bodies.Lstm"}}),
}
PENDULUM = Recipe("robots.gym.GymRobot", {"id": "Pendulum-v1"})


@pytest.fixture(autouse=True)
def full_precision():
    with torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False):
        yield


def play(runner):
    rng, state, actions = np.random.default_rng(0), runner.initial_state(4), []
    for t in range(8):
        seen = {key: rng.uniform(0, 9, (4, *f.shape)).astype(f.dtype) for key, f in SENSES.items()}
        made, state = runner.act(seen, state, (np.arange(4) == t) | (t == 0), rng)
        assert all(isinstance(value, np.ndarray) for value in state.values())
        actions.append(made.actions)
    return np.array(actions)


@pytest.mark.parametrize("name", RECIPES)
@torch.no_grad()
def test_a_policy_acts_there_as_on_the_cpu_with_each_set_of_weights(name):
    torch.manual_seed(0)
    policy = build_policy(RECIPES[name], SPEC)
    policy.trunk[-1].weight *= 30
    policy = with_residual(policy, SPEC, [8], 1.0) if name == "residual" else policy
    runner = PolicyRunner(policy.snapshot(0), GPU)
    before = play(runner)
    np.testing.assert_allclose(before, play(PolicyRunner(policy.snapshot(0))), atol=1e-3)
    policy.trunk[-1].weight += 0.02
    runner.load(policy.snapshot(1).without_frozen())
    np.testing.assert_allclose(play(runner), play(PolicyRunner(policy.snapshot(1))), atol=1e-3)
    assert np.abs(play(runner) - before).max() > 0.01


def test_the_weights_are_on_the_gpu_and_new_ones_take_their_place():
    policy = build_policy(Recipe(NETWORK_POLICY, {"hidden": [1024, 1024]}), SPEC)
    runner = PolicyRunner(policy.snapshot(0), GPU)
    held = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    runner.load(policy.snapshot(1))
    assert held > 4 * 1024**2 and torch.cuda.max_memory_allocated() < held + 1024**2


def test_actors_and_evaluators_use_their_plans_device():
    snapshot = build_policy(
        Recipe(NETWORK_POLICY, {"memory": 8}), PENDULUM.build(Robot, 1).spec
    ).snapshot(0)

    def results(device):
        actor = SimulationActor(ShardPlan(PENDULUM, (DEFAULT_TASK,), 0, 2, 10, device=device))
        evaluator = Evaluator(EvaluationPlan(PENDULUM, (DEFAULT_TASK,), 0, 2, 2, device))
        returns = [o.total_reward for o in evaluator.play(snapshot, range(2)).outcomes]
        return [*actor.collect(0, None, snapshot, [0])[1].rewards.ravel(), *returns]

    assert results(GPU) == pytest.approx(results("cpu"), rel=1e-2, abs=1e-3)
    with pytest.raises(InputError, match="device=cuda:99 cannot be used"):
        results("cuda:99")
