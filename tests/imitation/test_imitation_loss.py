import math

import numpy as np
import pytest
import torch

from policies.network_settings import NETWORK_POLICY
from policies.policy import build_policy
from policies.runner import PolicyRunner
from replay.datasets.statistics import Statistics
from robots.recipe import Recipe
from robots.spec import STATE, Feature, RobotSpec

NAMES = ("pan", "lift")


def silent_policy(action, **settings):
    """Its outputs are all zero."""
    spec = RobotSpec("arm", {STATE: Feature((2,), names=NAMES)}, action)
    policy = build_policy(Recipe(NETWORK_POLICY, settings), spec)
    torch.nn.init.zeros_(policy.trunk[-1].weight)
    return policy


def loss(policy, actions, kind="mse", state=(0.0, 0.0), padding=None):
    actions = torch.tensor([actions])
    padding = torch.tensor([padding or [False] * actions.shape[1]])
    return policy.imitation_loss({STATE: torch.tensor([state])}, actions, padding, kind)


def test_errors_are_measured_in_half_ranges_and_padding_counts_for_nothing():
    policy = silent_policy(Feature((2,), low=(0, -10), high=(4, 10)), chunk=2)
    assert policy.horizon == 2
    found = loss(policy, [[3.0, 10.0], [0.0, -7.0]], padding=[False, True])
    assert found.item() == pytest.approx((0.5**2 + 1) / 2)


def test_position_goals_are_learned_as_the_steps_that_the_arm_may_take():
    policy = silent_policy(Feature((2,), names=NAMES, max_step=(4, 4)))
    found = loss(policy, [[52.0, 90.0]], state=(50.0, 20.0))
    assert found.item() == pytest.approx((0.5**2 + 1) / 2)


def test_the_likelihood_is_a_gaussians():
    policy = silent_policy(Feature((2,)), initial_log_std=math.log(2))
    wanted = -torch.distributions.Normal(0, 2).log_prob(torch.tensor([1.0, -3.0])).mean()
    assert loss(policy, [[1.0, -3.0]], "likelihood").item() == pytest.approx(wanted.item())


@pytest.mark.parametrize("kind", ["mse", "likelihood"])
def test_choices_take_the_cross_entropy_wherever_they_are_counted_from(kind):
    policy = silent_policy(Feature((2,), "int64", low=(0, 5), choices=(2, 3)))
    assert loss(policy, [[1, 7]], kind).item() == pytest.approx(math.log(6) / 2)


@pytest.mark.parametrize("kind", ["mse", "likelihood"])
def test_an_action_that_never_varied_stays_at_its_value_even_while_exploring(kind):
    rows = np.array([[100.0, 7.0], [300.0, 7.0]])
    policy = silent_policy(Feature((2,)))
    policy.fit({STATE: Statistics.of(rows), "action": Statistics.of(rows)})
    assert policy.encoder({STATE: torch.tensor([[300.0, 7.0]])}).tolist() == [[1, 0]]

    loss(policy, [[300.0, 7.0]], kind, state=(300.0, 7.0)).backward()
    assert all(p.grad is None or p.grad.isfinite().all() for p in policy.parameters())
    predictor, seen = PolicyRunner(policy.snapshot(0)), {STATE: rows.astype(np.float32)}
    assert predictor.predict(seen, None).actions[:, 0].tolist() == [[200, 7]] * 2
    explored = predictor.predict(seen, np.random.default_rng(0)).actions[:, 0]
    assert (explored[:, 0] != 200).all() and (explored[:, 1] == 7).all()
