from dataclasses import replace

import numpy as np
import pytest
import torch

from greenroom.run.request import new_config
from learner.adversarial import REWARDS, AdversarialSAC, Discriminator
from learner.algorithm import Setup
from learner.settings import DiscriminatorSettings
from policies.network import NetworkPolicy
from policies.squashed import SquashedPolicy
from replay.datasets.summary import DataSummary
from replay.table import DEMONSTRATIONS, Batch
from robots.spec import STATE, Feature, RobotSpec

SPEC = RobotSpec("point", {STATE: Feature((1,))}, Feature((1,), low=(-9.0,), high=(9.0,)))
DATA = DataSummary(1, 1, 0, None, False, (), (STATE,), (), {})
SETTINGS = DiscriminatorSettings("airl", False, None, (16,), 1e-2, 150, 256, 0.0, (-10, 10))


def moves(states, actions=None, terminated=False):
    states = np.asarray(states, np.float32).reshape(-1, 1)
    actions = np.zeros_like(states) if actions is None else actions
    seen, ids, ends = {STATE: states}, np.arange(len(states)), np.full(len(states), terminated)
    return Batch(seen, actions[:, None], ids, ids, ids, terminated=ends, next_observations=seen)


def trained(shown, own, absorbing=False, spec=SPEC, **changes):
    torch.manual_seed(0)
    setup = Setup(NetworkPolicy(spec), torch.device("cpu"), data=DATA)
    discriminator = Discriminator(setup, replace(SETTINGS, **changes), absorbing)
    discriminator.learn(shown, own, np.random.default_rng(0))
    return discriminator


def gaussians(offset=0.0, scale=1.0):
    rng = np.random.default_rng(0)
    return [moves(offset + scale * rng.normal(mean, 1, 4000)) for mean in (0.5, -0.5)]


def test_each_reward_is_its_papers_formula():
    logits = torch.linspace(-4, 4, 9)
    d = logits.sigmoid()
    h = d.log() - (1 - d).log()
    papers = {"gail": -(1 - d).log(), "airl": h, "fairl_original": -h * h.exp()}
    for name, wanted in papers.items():
        assert torch.allclose(REWARDS[name](logits), wanted, rtol=1e-4, atol=1e-5)


def test_fairls_reward_descends_the_forward_kl_and_the_papers_leaves_the_match():
    """With three states, an exact discriminator, and a policy that is near the expert."""
    expert = torch.tensor([0.5, 0.3, 0.2])
    weights = (expert.log() + torch.tensor([0.1, -0.1, 0.0])).requires_grad_()

    def gradient(objective):
        return torch.autograd.grad(objective(weights.softmax(0)), weights)[0]

    h = (expert.log() - weights.log_softmax(0)).detach()
    descent = -gradient(lambda policy: (expert * (expert / policy).log()).sum())
    assert gradient(lambda policy: policy @ REWARDS["fairl"](h)) == pytest.approx(descent, abs=1e-6)
    original = gradient(lambda policy: policy @ REWARDS["fairl_original"](h))
    assert torch.cosine_similarity(original, descent, 0) < -0.99


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (500, 100)])
def test_the_logit_is_the_log_ratio_of_densities_in_any_units(offset, scale):
    """Were each side normalised by its own statistics, the two would look the same."""
    points = np.array([-1, 0, 1])  # where the log-ratio of these two Gaussians is the point itself
    found = trained(*gaussians(offset, scale)).rewards(moves(offset + scale * points))
    assert found == pytest.approx(points, abs=0.25)


def test_the_gradient_penalty_flattens_the_reward():
    free, penalised = (
        np.ptp(trained(*gaussians(), gradient_penalty=weight).rewards(moves([-1, 1])))
        for weight in (0, 3)
    )
    assert 0 < penalised < free / 3


def test_choices_are_judged():
    spec = replace(SPEC, action=Feature((1,), "int64", low=(5,), choices=(3,)))
    shown, own = (moves(np.zeros(50), np.full((50, 1), choice)) for choice in (6, 7))
    rewards = trained(shown, own, spec=spec).rewards(moves([0, 0], np.array([[6], [7]])))
    assert rewards[0] > 2 and rewards[1] < -2


@pytest.mark.parametrize(("expert_ends", "sign"), [(True, 1), (False, -1)])
def test_the_absorbing_state_pays_only_if_the_expert_goes_there(expert_ends, sign):
    shown, own = (moves(np.zeros(50), terminated=ends) for ends in (expert_ends, not expert_ends))
    assert sign * trained(shown, own, absorbing=True).absorbing_reward() > 2


def test_sac_adds_the_absorbing_states_whole_value_to_an_ending_step():
    settings = new_config(["learner=adversarial_sac", "learner.gamma=0.9"]).algorithm.settings
    setup = Setup(SquashedPolicy(SPEC), torch.device("cpu"), False, {DEMONSTRATIONS}, DATA)
    sac = AdversarialSAC(setup, **settings)
    seen, actions, ids = (
        {STATE: np.zeros((2, 1), np.float32)},
        np.zeros((2, 1, 1), "f"),
        np.zeros(2),
    )
    batch = Batch(seen, actions, ids, ids, ids, None, None, np.array([False, True]), seen)
    going_on, ending = sac.rewards(batch)
    each_step = sac.discriminator.absorbing_reward()
    assert abs(each_step) > 1e-4
    assert ending - going_on == pytest.approx(sum(0.9**t * each_step for t in range(1, 300)), 1e-4)
