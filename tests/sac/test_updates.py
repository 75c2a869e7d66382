"""SAC's updates on made-up batches, against closed forms and autograd."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.distributions import Normal, TanhTransform, TransformedDistribution

from greenroom.run.request import new_config
from learner.algorithm import Round, Setup
from learner.reach_sac import ReachSAC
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
SEEING = replace(ARM, observations={**ARM.observations, CAMERA: Feature((8, 8, 3), "uint8")})
TABLES = frozenset({"transitions", "demonstrations"})
DEFAULTS = new_config(["+exp=pendulum_sac"]).algorithm.settings
SIZE = 32


def new_policy(spec=ARM, **settings):
    torch.manual_seed(0)
    return build_policy(Recipe(SQUASHED_POLICY, {"hidden": [16], **settings}), spec)


def new_sac(kind=SAC, spec=ARM, inherited=False, tables=TABLES, policy=(), **settings):
    setup = Setup(new_policy(spec, **dict(policy)), torch.device("cpu"), inherited, tables)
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


@pytest.fixture
def threads(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("norm", ["layer", "batch"])
@pytest.mark.parametrize(("critics", "threads"), [(2, 1), (5, 2), (2, 3)], indirect=["threads"])
def test_the_hand_written_gradients_are_autograds(critics, threads, norm):
    steps = batch(4, lambda steps: steps[:, 0], terminated=False, spread=10)
    steps = replace(steps, weights=np.linspace(0.2, 1, len(steps)))
    settings = {"critics": critics, "critic_norm": norm, "policy_pessimism": 0.7, "lr": 1e-6}
    learners = [new_sac(kernel=kernel, **settings) for kernel in (True, False)]
    assert type(learners[0].loss) is not type(learners[1].loss)
    by_hand, by_torch = (update(sac, steps, demonstrations=batch(4)) for sac in learners)
    assert by_hand.metrics == pytest.approx(by_torch.metrics, abs=1e-4)
    for name in ("policy_adam", "critic_adam"):  # Adam's mean is a running sum of the gradients
        found, wanted = (getattr(sac, name).mean for sac in learners)
        torch.testing.assert_close(found, wanted, atol=1e-6, rtol=1e-3)


@pytest.mark.parametrize("threads", [2], indirect=True)
def test_the_kernels_pieces_give_autograds_gradient_and_the_same_on_any_number_of_threads(threads):
    def learned(threads, kernel=True):
        torch.set_num_threads(threads)
        sac, steps = new_sac(batch_size=20 * SIZE, policy_every=1, kernel=kernel), batch(20)
        sac.update(Round(0, 0.0, np.random.default_rng(1), 1, {}, {"transitions": steps}))
        return sac.policy_adam.mean

    assert torch.equal(learned(1), learned(2))
    torch.testing.assert_close(learned(2), learned(2, kernel=False), atol=1e-6, rtol=1e-3)


@pytest.mark.parametrize(("terminated", "wanted"), [(True, 1), (False, 1 / (1 - 0.5))])
def test_a_constant_reward_is_worth_its_geometric_sum_unless_the_episode_ends(terminated, wanted):
    sac = new_sac(gamma=0.5, entropy_backup=False, tau=0.2)
    update(sac, batch(150, terminated=terminated))
    assert value(sac) == pytest.approx(wanted, abs=0.1)


def test_batch_normed_critics_learn_scaled_rewards():
    sac = new_sac(critic_norm="batch", reward_scale=0.1, gamma=0.5, entropy_backup=False, tau=0.2)
    update(sac, batch(200, lambda steps: np.full(len(steps), 10.0), terminated=False))
    assert value(sac) == pytest.approx(1 / (1 - 0.5), abs=0.1)
    with pytest.raises(InputError, match=r"IQL.*critic_norm=layer"):
        new_sac(critic_norm="batch", iql=True)


@pytest.mark.parametrize(("pessimism", "following"), [(0, 4), (0.5, 3), (1, 2)])
def test_pessimism_moves_a_target_from_the_critics_mean_to_the_lower(pessimism, following):
    sac = new_sac(pessimism=pessimism, gamma=0.5, entropy_backup=False)
    with torch.no_grad():
        for critics, values in ((sac.critics, [0.0, 0.0]), (sac.target_critics, [2.0, 6.0])):
            critics.weights[-1].zero_()
            critics.biases[-1].zero_()[:, 0, 0] = torch.tensor(values)
    result = update(sac, replace(batch(1, terminated=False), weights=np.ones(SIZE)))
    assert result.priorities["transitions"] == pytest.approx(1 + 0.5 * following)


def test_a_transition_of_several_steps_discounts_what_follows_by_each_of_them():
    sac = new_sac(gamma=0.5, n_step=2, entropy_backup=False, tau=0.2)
    steps = batch(150, lambda steps: np.full(len(steps), 1 + 0.5), terminated=False)
    update(sac, replace(steps, spans=np.full(len(steps), 2)))
    assert value(sac) == pytest.approx(1 / (1 - 0.5), abs=0.1)


def test_several_steps_are_refused_where_the_table_cannot_know_their_rewards():
    with pytest.raises(InputError, match="ReachSAC has rewards of its own"):
        new_sac(ReachSAC, n_step=3)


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


@pytest.mark.parametrize("spec", [ARM, SEEING])
def test_an_inherited_policy_stays_as_it_is_while_the_critics_warm_up(spec):
    sac = new_sac(spec=spec, inherited=True, critic_warmup_updates=10)
    before = sac.policy.snapshot(0).sha256()
    update(sac, pictured(10))
    assert sac.policy.snapshot(0).sha256() == before
    update(sac, pictured(2))
    assert sac.policy.snapshot(0).sha256() != before


def pictured(updates, distinct=1000):
    steps, rng = batch(updates), np.random.default_rng(0)
    pictures = rng.integers(0, 256, (distinct, 8, 8, 3), np.uint8)
    for seen in (steps.observations, steps.next_observations):
        seen[CAMERA] = pictures[rng.integers(distinct, size=len(steps))]
    return steps


def test_unshared_the_policy_and_the_critics_each_learn_an_image_encoder():
    sac, steps = new_sac(spec=SEEING, shared_encoder=False), pictured(2)
    kernels = [encoder.images[0].layers[0].weight for encoder in (sac.encoder, sac.policy.encoder)]
    before = [kernel.clone() for kernel in kernels]
    update(sac, steps)
    assert not any(map(torch.equal, kernels, before))
    seen = {key: rows[:3] for key, rows in steps.observations.items()}
    acted = PolicyRunner(sac.policy.snapshot(0)).predict(seen, None).actions
    assert acted == pytest.approx(sac.policy(to_tensors(seen)).detach().numpy(), abs=1e-5)


def test_there_is_one_image_encoder_and_the_critics_alone_train_it():
    often, never = (new_sac(spec=SEEING, policy_every=every) for every in (1, 2))
    before = often.camera_adam.weights.clone()
    for sac in (often, never):
        update(sac, pictured(1))
    assert not list(often.encoder.parameters()) and not often.camera_adam.gradient.any()
    assert not torch.equal(often.policy.trunk[0].weight, never.policy.trunk[0].weight)
    kernels = [sac.policy.encoder.images[0].layers[0].weight for sac in (often, never)]
    assert torch.equal(*kernels) and not torch.equal(often.camera_adam.weights, before)


def test_a_frozen_backbone_encodes_a_frame_once_and_its_cache_changes_no_weight(monkeypatch):
    monkeypatch.setattr("learner.feature_cache._BLOCK_VALUES", 1)  # so that none is repeated

    def learn(cache_bytes):
        policy = {"backbone": "test_resnet", "history": 1}
        sac, frames = new_sac(spec=SEEING, policy=policy, feature_cache_bytes=cache_bytes), []
        first = sac.policy.encoder.images[0].backbone.conv1
        first.register_forward_hook(lambda _, given, made: frames.append(len(made)))
        for _ in range(2):
            update(sac, pictured(2, distinct=5))
        return sum(frames) - 2 * SIZE, sac.policy.snapshot(0).sha256()  # less those for the logs

    (few, kept), (many, forgotten) = learn(10**8), learn(1)
    assert (few, many) == (5, 4 * 5) and kept == forgotten


@pytest.mark.parametrize(("gain", "step"), [(0, 0), (3, 2 * (1 / np.tanh(4.5) - 1 / 4.5))])
def test_iql_clones_the_better_actions_and_values_a_state_by_them(gain, step):
    """Rewards are uniform from -1 to 1. Their 0.8-expectile is 1/3, and they lie 2/3 about it."""
    tables, at = frozenset({"demonstrations"}), {STATE: torch.linspace(-3, 3, 20).view(10, 2)}
    sac = new_sac(tables=tables, advantage_gain=gain, expectile=0.8, tau=0.1, schedule="linear")
    assert sac.draws().keys() == tables
    steps = {"demonstrations": batch(250, lambda steps: steps[:, 0] / 2)}
    for progress in (0.5, 0.98):
        sac.update(Round(0, progress, np.random.default_rng(1), 250, {}, steps))
    assert sac.state_values(sac.encoder(at)).mean().item() == pytest.approx(1 / 3, abs=0.05)
    assert (sac.policy(at)[:, 0] - at[STATE])[:, 0].mean().item() == pytest.approx(step, abs=0.2)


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
