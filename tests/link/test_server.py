"""What the learner is given, against what the environments really did."""

import time
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TransformAction, TransformObservation

from greenroom_link.codec import pack, unpack
from greenroom_link.dial import connect
from greenroom_link.errors import Disconnected
from policies.runner import PolicyRunner
from replay.rollout import Outcome
from robots.gym import GymRobot
from robots.spaces.observations import ObservationMap
from robots.spaces.space_map import SpaceMap
from robots.spec import STATE
from robots.task import Task
from tests.link.rig import (
    DEADLINE,
    PlainClient,
    Witness,
    feedback,
    infer,
    start_client,
    vector_of,
    wait_until,
)
from tests.spaces.quizzes import QUIZZES


def collect(server, rounds, steps):
    deliveries = []
    for _ in range(rounds):
        wait_until(lambda: server.waiting_steps() >= steps)
        deliveries.append(server.take(None))
    return deliveries


def drain(server, steps):
    """End the run once a last round is waiting, and take that."""
    wait_until(lambda: server.waiting_steps() >= steps)
    server.close()
    return server.take(None)


def given(deliveries):
    """Every step, by the observation that it began with."""
    steps = {}
    for rollout in (r for delivery in deliveries for r in delivery.rollouts):
        following = rollout.next_observations()[STATE][:, 0]
        for t, seen in enumerate(rollout.observations[STATE][:-1, 0]):
            assert tuple(seen) not in steps, "a step was given twice"
            steps[tuple(seen)] = (
                rollout.executed_actions[t, 0],
                rollout.rewards[t, 0],
                rollout.terminated[t, 0],
                rollout.truncated[t, 0],
                following[t],
            )
    return steps


@pytest.mark.parametrize(
    ("mode", "reuse"),
    [("Disabled", True), ("Disabled", False), ("NextStep", True), ("SameStep", True)],
)
def test_the_learner_gets_every_step_as_the_environment_saw_it(make_server, mode, reuse):
    server = make_server(round_steps=100)
    envs = [Witness(name) for name in range(6)]
    groups = [vector_of(envs[:3], mode), vector_of(envs[3:5], mode), envs[5]]
    clients = [start_client(group, server.address(), reuse=reuse) for group in groups]
    deliveries = []
    while len(deliveries) < 4 or min(len(env.episodes) for env in envs) < 4:
        deliveries += collect(server, 1, 100)
    deliveries.append(drain(server, 100))
    assert sum(client.result(DEADLINE) for client in clients) == sum(len(e.steps) for e in envs)

    steps, cuts = given(deliveries), 0
    for env in envs:
        if tuple(env.steps[-1][0]) not in steps:  # still on its way when the run ended
            lost = env.steps.pop()
            env.episodes = env.episodes[: len(env.episodes) - (lost[3] or lost[4])]
        for seen, action, reward, terminated, truncated, following in env.steps:
            theirs = steps.pop(tuple(seen))
            assert (theirs[0], theirs[1], theirs[2]) == (action, reward, terminated)
            assert (theirs[4] == following).all()
            assert theirs[3] or not truncated
            cuts += theirs[3] and not truncated
    assert not steps, "steps were invented"
    assert cuts <= len(envs) * len(deliveries)  # only where a delivery's piece ends
    outcomes = [(o.total_reward, o.length, o.success) for d in deliveries for o in d.outcomes]
    assert sorted(outcomes) == sorted(episode for env in envs for episode in env.episodes)


def test_log_probabilities_are_those_of_the_policy_that_acted(make_server):
    server = make_server(round_steps=50, policy={"initial_log_std": -1.0})
    start_client(vector_of([Witness(0), Witness(1)]), server.address())
    (rollout,) = collect(server, 1, 50)[0].rollouts
    seen = {STATE: rollout.observations[STATE][:-1, 0]}
    means = PolicyRunner(server.snapshot).predict(seen, None).sampled
    standard = (rollout.sampled_actions[:, 0] - means)[:, 0] * np.e
    expected = 1 - 0.5 * standard**2 - 0.5 * np.log(2 * np.pi)
    np.testing.assert_allclose(rollout.log_probs[:, 0], expected, atol=1e-4)
    assert standard.std() > 0.5


def test_a_chunk_is_one_decision_with_its_rewards_summed(make_server):
    server = make_server(round_steps=200, policy={"chunk": 3})
    envs = [Witness(name) for name in range(4)]
    client = start_client(vector_of(envs), server.address())
    delivery = drain(server, 200)
    client.result(DEADLINE)
    steps = given([delivery])
    assert len(steps) >= 200
    for (name, episode, t), (action, reward, terminated, _, following) in steps.items():
        chunk = [s for s in envs[int(name)].steps if s[0][1] == episode and t <= s[0][2] < t + 3]
        assert t % 3 == 0
        assert len({float(step[1][0]) for step in chunk if abs(step[1][0]) < 1}) == sum(
            abs(step[1][0]) < 1 for step in chunk
        )  # no action is played twice
        assert (action, terminated) == (chunk[0][1], chunk[-1][3])
        assert reward == pytest.approx(sum(step[2] for step in chunk))
        assert (following == chunk[-1][5]).all()
    real = {episode for env in envs for episode in env.episodes}
    assert {(o.total_reward, o.length, o.success) for o in delivery.outcomes} <= real


def test_a_vector_that_spends_a_step_on_each_reset_gives_no_reset_step(make_server):
    server = make_server(GymRobot(1, "CartPole-v1").spec, round_steps=600)
    env = gymnasium.make_vec("CartPole-v1", 3, vectorization_mode="vector_entry_point")
    start_client(env, server.address(), seed=0)
    (delivery,) = collect(server, 1, 600)
    (rollout,) = delivery.rollouts
    before, after = rollout.observations[STATE][:-1, 0], rollout.next_observations()[STATE][:, 0]
    np.testing.assert_allclose(after[:, 0], before[:, 0] + 0.02 * before[:, 1], atol=1e-6)
    assert ((after[:, 1] > before[:, 1]) == rollout.executed_actions[:, 0, 0]).all()
    assert (rollout.rewards == 1).all()
    assert len(delivery.outcomes) == rollout.terminated.sum() > 5
    assert all(outcome.total_reward == outcome.length for outcome in delivery.outcomes)


def test_ragged_batches_are_routed_by_index(make_server):
    server = make_server()
    client = PlainClient(server.address())
    first = client.ask([7, 2], [[7, 0, 0], [2, 0, 0]])
    assert first["env_ids"].tolist() == [7, 2]
    assert first["action"].shape == (1, 2, 1)
    client.send(feedback([2, 5], [[2, 0, 1], [5, 0, 1]]))  # 5 has no action outstanding
    second = client.ask([5, 2], [[5, 0, 0]], reuse=np.array([False, True]))
    ends = {"terminated": np.array([False, True]), "rewards": np.array([3.0, 4.0])}
    client.send(feedback([2, 7], [[2, 0, 2], [7, 0, 1]], **ends))
    wait_until(lambda: server.waiting_steps() == 3)
    delivery = server.take(None)
    steps = {key: (*step[:4], step[4].tolist()) for key, step in given([delivery]).items()}
    assert steps == {
        (7, 0, 0): (first["action"][0, 0], 4, True, False, [7, 0, 1]),
        (2, 0, 0): (first["action"][0, 1], 1, False, False, [2, 0, 1]),
        (2, 0, 1): (second["action"][0, 1], 3, False, True, [2, 0, 2]),
    }
    assert delivery.outcomes == [Outcome(4.0, 1, None, "default")]


def test_an_observation_that_differs_from_the_last_feedback_cuts_the_column(make_server):
    server = make_server()
    client = PlainClient(server.address())
    for t in (0, 1, 5):
        client.ask([0], [0, 0, t])
        client.send(feedback([0], [0, 0, t + 1]))
    wait_until(lambda: server.waiting_steps() == 3)
    (rollout,) = server.take(None).rollouts
    assert rollout.truncated[:, 0].tolist() == [False, True, True]
    assert rollout.next_observations()[STATE][:, 0, 2].tolist() == [1, 2, 6]


def test_a_lost_clients_episode_ends_truncated_at_its_last_known_step(make_server):
    server = make_server()
    with pytest.raises(ZeroDivisionError):
        start_client(Witness(6, fail_after=3), server.address()).result(DEADLINE)
    wait_until(lambda: server.waiting_steps() == 3)
    delivery = server.take(None)
    (rollout,) = delivery.rollouts
    assert rollout.truncated[:, 0].tolist() == [False, False, True]
    assert not rollout.terminated.any()
    assert rollout.final_observations[STATE].tolist() == [[6, 0, 3]]
    assert delivery.outcomes == []  # part of an episode has no return
    wait_until(lambda: server.take(None).metrics["link/interrupted_episodes"] == 1)


def test_a_stalled_client_holds_up_nobody(make_server):
    server = make_server(round_steps=100)
    stalled, half_sent = PlainClient(server.address()), PlainClient(server.address())
    stalled.ask([0], [9, 9, 9])
    half_sent.socket.socket.sendall(b"\x82\xfe\x10\x00mask and a little")
    start_client(Witness(0), server.address())
    (delivery,) = collect(server, 1, 100)
    assert delivery.metrics["link/clients"] == 3


def test_waiting_clients_share_one_call_of_the_policy(make_server):
    server = make_server(round_steps=1)
    clients = [PlainClient(server.address()) for _ in range(4)]
    clients[0].ask([0], [0, 0, 0])
    clients[0].send(feedback([0], [0, 0, 1]))
    wait_until(lambda: server.waiting_steps() == 1)
    for name, client in enumerate(clients):
        client.send(infer([0], [name, 0, 1]))
        assert client.socket.ping().wait(DEADLINE)  # so the infer has been read
    server.take(None)
    for client in clients:
        client.receive()
    assert server.take(None).metrics["link/batch_mean"] == (1 + 4) / 2


def test_clients_are_paced_and_stay_connected_while_they_wait(make_server):
    server = make_server(round_steps=40)
    envs = [Witness(name) for name in range(4)]
    start_client(vector_of(envs), server.address(), timeout=1.0)
    wait_until(lambda: server.waiting_steps() >= 40)
    time.sleep(1.5)
    assert server.waiting_steps() == sum(len(env.steps) for env in envs) == 40
    server.take(None)
    assert collect(server, 1, 40)[0].metrics["link/dropped_steps"] == 0


def test_with_no_lag_allowed_clients_wait_for_the_next_weights(make_server):
    server = make_server(round_steps=10)
    start_client(Witness(0), server.address())
    for version in range(3):
        wait_until(lambda: server.waiting_steps() == 10)
        delivery = server.take(version)
        assert delivery.rollouts[0].versions[:, 0].tolist() == [version] * 10
        time.sleep(0.05)
        server.publish(replace(server.snapshot, version=version + 1))


def test_stale_steps_are_dropped_and_counted(make_server):
    server = make_server()
    client = PlainClient(server.address())
    for t in range(5):
        server.publish(replace(server.snapshot, version=t))
        client.ask([0], [0, 0, t])
        client.send(feedback([0], [0, 0, t + 1]))
    wait_until(lambda: server.waiting_steps() == 5)
    delivery = server.take(3)
    assert delivery.rollouts[0].versions[:, 0].tolist() == [3, 4]
    assert delivery.metrics["link/dropped_steps"] == 3


def test_a_policy_with_history_sees_each_environments_own_past(make_server):
    server = make_server(round_steps=60, policy={"history": 3, "initial_log_std": -30.0})
    start_client(vector_of([Witness(0), Witness(3)]), server.address())
    (rollout,) = collect(server, 1, 60)[0].rollouts
    past = rollout.observations[STATE][:-1].repeat(3, axis=1)
    past[..., 2] = np.maximum(past[..., 2] - [2, 1, 0], 0)
    expected = PolicyRunner(server.snapshot).predict({STATE: past}, None).sampled
    np.testing.assert_allclose(rollout.sampled_actions[:, 0], expected, atol=1e-6)


def test_text_names_the_task(make_server):
    server = make_server(round_steps=10, tasks=(Task("left"), Task("right")))
    start_client(Witness(0), server.address(), text="right")
    (delivery,) = collect(server, 1, 10)
    assert (delivery.rollouts[0].tasks == 1).all()
    assert {outcome.task for outcome in delivery.outcomes} == {"right"}


class Camera(gymnasium.Env):
    observation_space = spaces.Dict(
        agent_pos=spaces.Box(-1, 1, (2, 2), np.float64),
        mode=spaces.Discrete(3),
        pixels=spaces.Dict(top=spaces.Box(0, 255, (3, 16, 20), np.uint8)),
        depth=spaces.Box(0, 255, (16, 16), np.uint8),
    )
    action_space = spaces.MultiDiscrete([2, 3], start=[5, -1])

    def __init__(self):
        self.seen = []

    def reset(self, *, seed=None, options=None):
        self.seen.append(self.observation_space.sample())
        return self.seen[-1], {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.reset()[0], 0.0, False, False, {}


def test_a_client_names_its_features_as_a_simulated_robot_would(make_server):
    env = Camera()
    spec = SpaceMap(env.observation_space, env.action_space).spec("camera", None)
    server = make_server(spec, round_steps=4)
    start_client(env, server.address())
    (rollout,) = collect(server, 1, 4)[0].rollouts
    expected = ObservationMap(env.observation_space).read(env.seen[:5])
    assert rollout.observations.keys() == expected.keys()
    for key, value in expected.items():
        np.testing.assert_array_equal(rollout.observations[key][:, 0], value, strict=True)


class Greeter:
    name = "greeting"

    def serve(self, channel, opening, snapshots):
        channel.send(pack({"to": opening["who"], "best": snapshots.best.version}), timeout=DEADLINE)
        channel.receive(DEADLINE)


def test_a_connection_that_asks_for_a_feature_is_handed_to_it(make_server):
    server = make_server(features=[Greeter()])
    server.publish(replace(server.snapshot, version=4), best=True)
    channel, metadata = connect(server.address())
    assert metadata["features"] == ["reuse-feedback-obs", "greeting"]
    channel.send(
        pack({"message_type": "use-feature", "feature": "greeting", "who": "arm"}), timeout=5
    )
    assert unpack(channel.receive(DEADLINE)) == {"to": "arm", "best": 4}
    server.close()
    with pytest.raises(Disconnected, match="plugrl-server-stop"):
        channel.receive(DEADLINE)
    channel.close()


@pytest.mark.parametrize("name", ["clashing_keys", "board", "float_picture", "stack", "whole"])
def test_a_clients_spaces_are_read_as_a_local_tasks(make_server, name):
    seen, taken = [], []
    env = TransformObservation(QUIZZES[name](), lambda o: seen.append(o) or o, None)
    env = TransformAction(env, lambda action: taken.append(action) or action, None)
    mapping = SpaceMap(env.observation_space, env.action_space)
    server = make_server(mapping.spec(name, None), round_steps=4)
    start_client(env, server.address())
    (rollout,) = collect(server, 1, 4)[0].rollouts
    for key, value in mapping.observations.read(seen[:5]).items():
        np.testing.assert_array_equal(rollout.observations[key][:, 0], value, strict=True)
    np.testing.assert_array_equal(rollout.executed_actions.ravel(), np.ravel(taken[:4]))
