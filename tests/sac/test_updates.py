"""SAC's updates on made-up batches, against closed forms and autograd."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.distributions import Normal, TanhTransform, TransformedDistribution

from greenroom.run.request import new_config
from learner.algorithm import Round, Setup
from learner.sac import SAC
from policies.network_settings import SQUASHED_POLICY
from policies.policy import build_policy, to_tensors
from policies.runner import PolicyRunner
from replay.table import Batch
from robots.errors import InputError
from robots.recipe import Recipe
from robots.spec import STATE, Feature, RobotSpec

JOINTS = ("pan", "lift")
GOALS = Feature((2,), names=JOINTS, low=(-10, -10), high=(10, 10), max_step=(2, 4))
ARM = RobotSpec("arm", {STATE: Feature((2,), names=JOINTS)}, GOALS)
CAMERA = "observation.images.front"
DEFAULTS = new_config(["+exp=pendulum_sac"]).algorithm.settings
SIZE = 32


def new_policy(spec=ARM, **settings):
    torch.manual_seed(0)
    return build_policy(Recipe(SQUASHED_POLICY, {"hidden": [16], **settings}), spec)


def new_sac(kind=SAC, spec=ARM, inherited=False, **settings):
    tables = frozenset({"transitions", "demonstrations"})
    setup = Setup(new_policy(spec), torch.device("cpu"), inherited, tables)
    small = {"batch_size": SIZE, "critic_hidden": (16, 16), "lr": 1e-2}
    return kind(setup, **DEFAULTS | small | settings)


def batch(updates, reward=lambda steps: np.ones(len(steps)), terminated=True, spread=5):
    """`reward` is a function of the steps from the joints to their goals."""
    rng, count = np.random.default_rng(0), updates * SIZE
    state, following = rng.uniform(-spread, spread, (2, count, 2)).astype(np.float32)
    goals = np.clip(state + rng.uniform(-1, 1, (count, 2)) * GOALS.max_step, -10, 10)
    return Batch(
        observations={STATE: state},
        actions=goals[:, None].astype(np.float32),
        padding=np.zeros((count, 1), bool),
        tasks=np.zeros(count, int),
        ids=np.arange(count),
        rewards=reward(goals - state),
        terminated=np.full(count, terminated),
        next_observations={STATE: following},
    )


def update(sac, transitions, **others):
    updates, batches = len(transitions) // SIZE, {"transitions": transitions, **others}
    return sac.update(Round(0, 0.0, np.random.default_rng(1), updates, {}, batches))


def value(sac):
    state = {STATE: torch.linspace(-3, 3, 20).view(10, 2)}
    return sac.critics(sac.encoder(state), torch.zeros(10, 2)).mean().item()


def test_a_draws_density_is_that_of_torchs_own_squashed_normal():
    policy, seen = new_policy(), {STATE: torch.randn(50, 2)}
    actions, log_probs = policy.sample(seen, torch.randn(50, 2))
    gaussian = policy.distribution(seen)
    known = TransformedDistribution(Normal(gaussian.mean, gaussian.log_std.exp()), TanhTransform())
    torch.testing.assert_close(log_probs, known.log_prob(actions).sum(-1), atol=1e-3, rtol=0)


def test_numpy_acts_as_torch_does_and_executed_goals_map_back_to_its_draws():
    policy = new_policy(focus=["pan"])
    torch.nn.init.normal_(policy.trunk[-1].weight, std=0.3)
    seen = {STATE: np.random.default_rng(0).uniform(-5, 5, (40, 2)).astype(np.float32)}
    predictor, tensors = PolicyRunner(policy.snapshot(0)), to_tensors(seen)
    with torch.no_grad():
        assert predictor.predict(seen, None).actions == pytest.approx(policy(tensors), abs=1e-5)
        made = predictor.predict(seen, np.random.default_rng(1))
        log_probs = policy.distribution(tensors).log_prob(torch.tensor(made.sampled))
    assert made.log_probs == pytest.approx(log_probs.numpy(), abs=1e-4)
    own = policy.own_actions(tensors, torch.tensor(made.actions[:, 0]))
    assert own.numpy() == pytest.approx(np.tanh(made.sampled), abs=1e-5)


def test_a_draw_never_goes_past_the_end_of_a_joint():
    near_the_ends = {STATE: torch.tensor([[9.0, -9.0]])}
    actions, _ = new_policy().sample(near_the_ends, torch.tensor([[9.0, -9.0]]))
    assert actions[0].tolist() == [1 / 2, -1 / 4]


def test_with_a_focus_other_inputs_count_only_while_there_is_an_error():
    encoder = new_policy(focus=["l*"], unfocused_gain=0.25).encoder
    encoder.normaliser.mean += 1
    found = encoder({STATE: torch.tensor([[3.0, 0.0], [3.0, 9.0]])})
    assert found.numpy() == pytest.approx(np.array([[0, 0], [9, 0.25 * 2]]))
    with pytest.raises(InputError, match=r"policy\.focus.*Did you mean lift"):
        new_policy(focus=["lifft"])


@pytest.mark.parametrize("critics", [2, 5])
def test_the_hand_written_gradients_are_autograds(critics):
    steps = batch(4, lambda steps: steps[:, 0], terminated=False, spread=10)
    steps = replace(steps, weights=np.linspace(0.2, 1, len(steps)))
    learners = [new_sac(critics=critics, kernel=kernel, lr=1e-6) for kernel in (True, False)]
    assert type(learners[0].loss) is not type(learners[1].loss)
    by_hand, by_torch = (update(sac, steps, demonstrations=batch(4)) for sac in learners)
    assert by_hand.metrics == pytest.approx(by_torch.metrics, abs=1e-4)
    for name in ("policy_adam", "critic_adam"):  # Adam's mean is a running sum of the gradients
        found, wanted = (getattr(sac, name).mean for sac in learners)
        torch.testing.assert_close(found, wanted, atol=1e-6, rtol=1e-3)


@pytest.mark.parametrize(("terminated", "wanted"), [(True, 1), (False, 1 / (1 - 0.5))])
def test_a_constant_reward_is_worth_its_geometric_sum_unless_the_episode_ends(terminated, wanted):
    sac = new_sac(gamma=0.5, entropy_backup=False, tau=0.2)
    update(sac, batch(150, terminated=terminated))
    assert value(sac) == pytest.approx(wanted, abs=0.1)


def test_half_of_each_batch_is_demonstrations():
    sac, unrewarded = new_sac(), batch(120, lambda steps: np.zeros(len(steps)))
    update(sac, unrewarded, demonstrations=batch(120))
    assert value(sac) == pytest.approx(0.5, abs=0.1)


def test_the_policy_finds_the_best_goal_and_the_temperature_holds_its_entropy():
    sac, best = new_sac(target_entropy=-0.5), np.array([1.0, -1.0])
    steps = batch(300, lambda steps: -np.square((steps - best) / GOALS.max_step).sum(-1))
    update(sac, steps)
    assert update(sac, steps).metrics["entropy"] == pytest.approx(2 * -0.5, abs=0.3)
    at = torch.tensor([[2.0, 3.0]])
    assert (sac.policy({STATE: at})[0] - at)[0].tolist() == pytest.approx(best, abs=0.4)


def test_priorities_are_the_errors_of_the_prioritised_table_alone():
    steps = replace(batch(3), rewards=100.0 * np.arange(3 * SIZE), weights=np.ones(3 * SIZE))
    result = update(new_sac(), steps, demonstrations=batch(3))
    assert result.priorities.keys() == {"transitions"}
    assert result.priorities["transitions"] == pytest.approx(steps.rewards, abs=5)
    assert not update(new_sac(), batch(1)).priorities


def test_a_subclass_can_supply_the_rewards_that_demonstrations_lack():
    class Judged(SAC):
        def rewards(self, batch):
            return np.full(len(batch), -2.0)

    unrewarded = replace(batch(100), rewards=None)
    with pytest.raises(InputError, match="SAC needs rewards"):
        update(new_sac(), batch(100), demonstrations=unrewarded)
    update(sac := new_sac(Judged), batch(100), demonstrations=unrewarded)
    assert value(sac) == pytest.approx(-2, abs=0.1)


def test_an_inherited_policy_stays_as_it_is_while_the_critics_warm_up():
    sac = new_sac(inherited=True, critic_warmup_updates=10)
    before = sac.policy.snapshot(0).sha256()
    update(sac, batch(10))
    assert sac.policy.snapshot(0).sha256() == before
    update(sac, batch(2))
    assert sac.policy.snapshot(0).sha256() != before


def test_the_policy_and_the_critics_each_learn_an_image_encoder():
    spec = replace(ARM, observations={**ARM.observations, CAMERA: Feature((8, 8, 3), "uint8")})
    sac, steps = new_sac(spec=spec), batch(2)
    pictures = np.random.default_rng(0).integers(0, 256, (len(steps), 8, 8, 3), np.uint8)
    steps.observations[CAMERA] = steps.next_observations[CAMERA] = pictures
    kernels = [encoder.images[0].layers[0].weight for encoder in (sac.encoder, sac.policy.encoder)]
    before = [kernel.clone() for kernel in kernels]
    update(sac, steps)
    assert not any(map(torch.equal, kernels, before))
    seen = {key: rows[:3] for key, rows in steps.observations.items()}
    acted = PolicyRunner(sac.policy.snapshot(0)).predict(seen, None).actions
    assert acted == pytest.approx(sac.policy(to_tensors(seen)).detach().numpy(), abs=1e-5)


def test_each_critic_has_a_users_body_of_its_own_whose_target_follows_it():
    body = {"_target_": "examples.extending.network.Network", "width": 16, "dropout": 0.0}
    sac = new_sac(critic=body, critic_hidden=(), gamma=0.5, entropy_backup=False, tau=0.2)
    first, second = (core.body.first for core in sac.critics.bodies)
    assert first.in_features == 2 + 2 and not torch.equal(first.weight, second.weight)
    before = first.weight.clone()
    update(sac, batch(150, terminated=False))
    assert value(sac) == pytest.approx(1 / (1 - 0.5), abs=0.1)
    target = sac.target_critics.bodies[0].body.first.weight
    assert (target - first.weight).norm() < 0.2 * (before - first.weight).norm()
    with pytest.raises(InputError, match=r"learner\.critic has a memory_size"):
        new_sac(critic={"_target_": "tests.policies.bodies.Lstm"})


def test_tau_has_its_older_name_too():
    learners = [new_sac(tau=0.3), new_sac(target_rate=0.3), new_sac()]
    for sac in learners:
        update(sac, batch(4))
    named, older, default = (sac.target_critics.weights[0] for sac in learners)
    assert torch.equal(named, older) and not torch.equal(named, default)
