"""What the learners compute for a policy with memory or a history, against the actors and sums."""

from dataclasses import replace

import gymnasium
import numpy as np
import pytest
import torch

from actors.link.server import LinkServer
from actors.link.settings import LinkSettings
from learner.sequences import batch_tensors, cut_into_sequences, unroll, unroll_next
from policies.policy import to_tensors
from policies.runner import PolicyRunner
from replay.queue import LocalHandle, RolloutRef
from replay.service import ReplayService
from replay.table import ReplaySettings, TableSettings
from robots.spec import MEMORY, STATE
from robots.task import DEFAULT_TASK
from tests.learner.bench import Bench
from tests.link.rig import start_client, wait_until
from tests.memory.cues import CAMERA, GRU, HISTORY, ROBOT
from tests.tasks import gym_words

CARTPOLE = ["robot=gym", "robot.id=CartPole-v1"]
BLIND = [*gym_words("Counting", blind=True), "learner.gamma=0.9", "learner.lr=0.01"]
SAC = ["learner=sac", "learner={batch_size:32,sequence_length:4,burn_in:4}"]


def sharpened(bench):
    """A new policy hardly minds what it sees, so a wrong memory would go unnoticed."""
    with torch.no_grad():
        bench.algorithm.policy.trunk[-1].weight.mul_(100)
    return bench


def ragged(rollout):
    return rollout.keeping(np.random.default_rng(0).random(rollout.rewards.shape) < 0.8)


@pytest.mark.parametrize("cut", [lambda rollout: rollout, ragged], ids=["whole", "ragged"])
@pytest.mark.parametrize(
    "words",
    [[*CARTPOLE, *GRU], [*ROBOT, *GRU, CAMERA], [*CARTPOLE, *HISTORY], [*ROBOT, *HISTORY, CAMERA]],
    ids=["gru", "gru with a camera", "history", "history with a camera"],
)
def test_ppo_replays_the_actors_log_probabilities(words, cut):
    bench = sharpened(Bench(*words, "policy.normalise=false", "learner.sequence_length=7"))
    _, *rollouts = (cut(bench.collect()) for _ in range(3))  # they begin in mid-episode
    assert all(rollout.ended.any() for rollout in rollouts)
    steps, _ = bench.algorithm._prepare(rollouts)
    acted = np.concatenate([rollout.log_probs.ravel() for rollout in rollouts])
    assert steps.log_probs.numpy() == pytest.approx(acted, abs=1e-4)


def test_sequences_cover_every_step_column_by_column():
    rows = cut_into_sequences([(3, 2), (2, 1)], 3)
    assert rows.T.tolist() == [[0, 2, 4], [1, 3, 5], [6, 7, 0]]


def values_by_step(bench, rollout):
    """The critic's mean value at each step of episodes that last five."""
    ppo = bench.algorithm
    with torch.no_grad():
        values, _ = ppo._estimate(rollout, *ppo._inputs(rollout))
    before = rollout.ended[:, 0].argmax() + 1
    return values[before : before + 5].mean(1)


def test_ppos_critic_counts_the_steps_to_an_ending_that_it_cannot_see():
    bench = Bench(*BLIND, *GRU, "robot.kwargs.length=5", "learner.sequence_length=16")
    bench.run(40)
    wanted = (1 - 0.9 ** np.arange(5, 0, -1)) / 0.1
    assert values_by_step(bench, bench.collect()) == pytest.approx(wanted, abs=0.15)


@pytest.mark.parametrize("policy", [GRU, HISTORY], ids=["gru", "history"])
def test_a_time_limit_is_bootstrapped_from_what_the_critic_would_say_had_the_episode_gone_on(
    policy,
):
    words = [*gym_words("Counting"), *policy, "policy.normalise=false", "learner.gae_lambda=0"]
    found = []
    for limit in (5, 50):
        bench = Bench(*words, f"robot.max_episode_steps={limit}")
        ppo, rollout = bench.algorithm, bench.collect()
        with torch.no_grad():
            found.append(ppo._estimate(rollout, *ppo._inputs(rollout))[1])
    assert found[0][:5] == pytest.approx(found[1][:5], abs=1e-5)
    assert found[0][5] != pytest.approx(found[1][5], abs=1e-3)


def sac_batch(bench, updates=1, rounds=3):
    table = TableSettings("uniform", 30_000)  # which wraps
    service = ReplayService(ReplaySettings({"transitions": table}, updates), 0)
    for index in range(rounds):
        refs = [RolloutRef.of(bench.collect())]
        _, served = service.exchange(index, refs, bench.algorithm.draws(), updates)
    return served


@torch.no_grad()
def test_sac_acts_at_each_next_observation_as_the_actor_would_have():
    bench = Bench(*SAC, *GRU, "robot=gym", "robot.id=Pendulum-v1", "robot.max_episode_steps=6")
    policy, batch = sharpened(bench).algorithm.policy, sac_batch(bench, 8)["transitions"]
    rows = np.arange(len(batch)).reshape(-1, 8).T
    _, memories = unroll(policy, batch_tensors(batch, policy.inputs, "cpu"), rows, burn_in=4)
    learned = batch[rows[4:].ravel()]
    found = policy(unroll_next(policy, to_tensors(learned.next_observations), memories))

    runner, going_on = PolicyRunner(policy.snapshot(0)), np.zeros(len(learned), bool)
    _, state = runner.act(learned.observations, {MEMORY: learned.memory}, going_on, None)
    wanted, _ = runner.act(learned.next_observations, state, going_on, None)
    assert found.numpy() == pytest.approx(wanted.actions, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ending", "wanted"),
    [("robot.kwargs.length=3", [1.75, 1.5, 1]), ("robot.max_episode_steps=3", [2, 2, 2])],
)
def test_sacs_critics_count_blind_steps_to_an_ending_and_look_past_a_time_limit(ending, wanted):
    words = ["learner={gamma:0.5,tau:0.1,entropy_backup:false}", "rollout.steps=18"]
    bench = Bench(*SAC, *GRU, *BLIND, ending, *words)
    bench.learner.update(LocalHandle(served := sac_batch(bench, 200)), 200, 0)
    sac, batch = bench.algorithm, served["transitions"]
    start = np.flatnonzero(~batch.memory.any(1))
    rows = (start[start % 8 < 6][:1] + np.arange(3))[:, None]
    with torch.no_grad():
        features, _ = sac.encoder.unroll(batch_tensors(batch, sac.policy.inputs, "cpu"), rows)
        values = sac.critics(features, torch.zeros(3, 1)).mean(0)
    assert values.tolist() == pytest.approx(wanted, abs=0.1)


def test_a_sequences_priority_is_its_mean_error_and_goes_to_its_last_step():
    bench = Bench(*SAC, *GRU, *BLIND, "learner.gamma=0", "learner.lr=1e-9")
    batch = sac_batch(bench, 3)["transitions"]
    rewards = 100.0 * np.arange(len(batch))
    batch = replace(batch, rewards=rewards, weights=np.ones(len(batch)))
    result = bench.learner.update(LocalHandle({"transitions": batch}), 3, 0)
    ids, priorities = result.priorities["transitions"]
    assert (ids == batch.ids[7::8]).all()
    assert priorities == pytest.approx(rewards.reshape(-1, 8)[:, 4:].mean(1), abs=5)


def test_ppo_takes_up_the_stored_memory_after_a_takeover_and_needs_none_from_a_person():
    bench = sharpened(Bench(*CARTPOLE, *GRU, "policy.normalise=false"))
    rollout = bench.collect()
    by_person = np.zeros_like(rollout.interventions)
    by_person[3:6] = True
    # An arm stores no memory for those steps, and its policy may have missed some of them.
    seen = {STATE: rollout.observations[STATE].copy()}
    seen[STATE][3:6] = 0
    memory = {MEMORY: rollout.extras[MEMORY] * ~by_person[..., None]}
    helped = replace(rollout, observations=seen, interventions=by_person, extras=memory)
    driven = replace(rollout, interventions=np.ones_like(by_person), extras={})
    steps, _ = bench.algorithm._prepare([driven, helped])
    replayed = steps.log_probs[rollout.steps :].numpy().reshape(by_person.shape)
    assert replayed[~by_person] == pytest.approx(rollout.log_probs[~by_person], abs=1e-4)


@pytest.mark.parametrize("policy", [GRU, HISTORY], ids=["gru", "history"])
def test_ppo_replays_the_log_probabilities_of_steps_that_came_over_the_link(policy):
    bench = sharpened(Bench(*CARTPOLE, *policy, "policy.normalise=false"))
    snapshot = bench.learner.ready().snapshot
    server = LinkServer(
        LinkSettings(port=0), None, snapshot.spec, (DEFAULT_TASK,), 0, snapshot, round_steps=60
    )
    try:
        start_client(gymnasium.make_vec("CartPole-v1", 3, "sync"), server.address())
        for _ in range(3):
            wait_until(lambda: server.waiting_steps() >= 60)
            (rollout,) = server.take(None).rollouts
            replayed = bench.algorithm._prepare([rollout])[0].log_probs.numpy()
            assert replayed == pytest.approx(rollout.log_probs.ravel(), abs=1e-4)
    finally:
        server.close()
