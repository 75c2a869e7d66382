"""Clients behind Gymnasium's and Stable-Baselines3's vector interfaces."""

import json
import time

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector.utils import batch_space
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

from greenroom_link import LinkError, LinkVectorEnv
from greenroom_link.layout import Layout
from greenroom_link.sb3 import LinkVecEnv
from tests.link.rig import (
    ACTIONS,
    DEADLINE,
    OBSERVATIONS,
    PlainClient,
    Witness,
    feedback,
    in_thread,
    infer,
    start_client,
    vector_of,
)


@pytest.fixture
def make_env(tmp_path):
    made = []

    def make(count, **options):
        options = {"episode_log": tmp_path / "log.jsonl", "patience": DEADLINE, **options}
        made.append(LinkVectorEnv(OBSERVATIONS, ACTIONS, count, port=0, **options))
        return made[-1]

    yield make
    for env in made:
        env.close()


def logged(tmp_path):
    return [json.loads(line) for line in (tmp_path / "log.jsonl").read_text().splitlines()]


def still(env):
    return np.zeros((env.num_envs, 1), np.float32)


@pytest.mark.parametrize(("mode", "groups"), [("SameStep", [2, 1]), ("NextStep", [1, 1, 1])])
def test_it_steps_as_gymnasiums_own_vector_does(make_env, tmp_path, mode, groups):
    link, names = make_env(3, autoreset_mode=mode), iter(range(3))
    clients = [
        start_client(vector_of([Witness(next(names)) for _ in range(size)]), link.address)
        for size in groups
    ]
    first, _ = link.reset()
    witnesses = [Witness(int(name)) for name in first[:, 0]]  # rows go in order of arrival
    local = vector_of(witnesses, mode)
    assert (local.reset()[0] == first).all()
    local.action_space.seed(0)
    for _ in range(40):
        actions = local.action_space.sample()
        *ours, info = link.step(actions)
        *theirs, their_info = local.step(actions)
        assert data_equivalence(ours, theirs, exact=True)
        assert data_equivalence(info.get("final_obs"), their_info.get("final_obs"), exact=True)
    link.close()
    assert sum(c.result(DEADLINE) for c in clients) == sum(len(w.steps) for w in witnesses)
    for row, witness in enumerate(witnesses):
        lines = [line for line in logged(tmp_path) if line["env"] == row]
        assert [(e["return"], e["length"], e["success"]) for e in lines] == witness.episodes
        assert [e["ending"] for e in lines[:2]] == ["terminated", "truncated"]


def train(env):
    model = PPO("MlpPolicy", env, n_steps=110, batch_size=110, n_epochs=2, seed=3, device="cpu")
    model.learn(440)
    env.close()
    weights = b"".join(value.numpy().tobytes() for value in model.policy.state_dict().values())
    return weights, [(round(episode["r"], 4), episode["l"]) for episode in model.ep_info_buffer]


@pytest.mark.parametrize("task", ["Pendulum-v1", "CartPole-v1"])
def test_stable_baselines3_ends_on_the_same_bytes_behind_the_link(task):
    torch.set_num_threads(1)
    model = gymnasium.make(task)
    in_process = train(make_vec_env(task, 2))
    assert len(in_process[1]) >= 2, "no episode ended"

    def behind_link(seed, reuse):
        env = LinkVecEnv(model.observation_space, model.action_space, 2, port=0, episode_log=None)
        client = start_client(
            gymnasium.make_vec(task, 2, "sync"), env.address, seed=seed, reuse=reuse
        )
        result = train(env)
        assert client.result(DEADLINE) == 440
        return result

    assert behind_link(3, reuse=True) == in_process
    assert behind_link(3, reuse=False) == in_process
    assert behind_link(4, reuse=True)[0] != in_process[0]


def test_a_spare_takes_over_from_a_client_lost_in_mid_step(make_env, tmp_path):
    env = make_env(1)
    start_client(Witness(6, fail_after=2), env.address)
    env.reset()
    start_client(Witness(1), env.address)
    env.step(still(env))
    assert "lost" not in env.step(still(env))[4]
    observation, rewards, terminated, truncated, info = env.step(still(env))
    assert (rewards[0], terminated[0], truncated[0], info["lost"][0]) == (0, False, True, True)
    assert info["final_obs"][0].tolist() == [6, 0, 2]
    assert observation.tolist() == [[1, 0, 0]]
    assert [(e["return"], e["length"], e["ending"]) for e in logged(tmp_path)] == [(3, 2, "lost")]


def test_a_client_that_leaves_between_steps_is_truncated_on_its_real_last_step(make_env):
    env = make_env(1, on_lost="raise")
    client = PlainClient(env.address)
    client.send(infer([0], [5, 0, 0]))
    env.reset()
    start_client(Witness(1), env.address)
    stepping = in_thread(env.step, still(env))
    client.receive()
    client.send(feedback([0], [5, 0, 1]))
    client.socket.close()
    _, rewards, _, truncated, info = stepping.result(DEADLINE)
    assert (rewards[0], truncated[0], "lost" in info) == (1, True, False)
    assert info["final_obs"][0].tolist() == [5, 0, 1]


def test_a_lost_step_can_raise_instead(make_env):
    env = make_env(1, on_lost="raise")
    start_client(Witness(6, fail_after=0), env.address)
    env.reset()
    with pytest.raises(LinkError, match="lost in mid-step"):
        env.step(still(env))
    start_client(Witness(1), env.address)
    assert env.reset()[0].tolist() == [[1, 0, 0]]


def test_a_reset_in_mid_episode_starts_new_episodes(make_env, tmp_path):
    env = make_env(1)
    start_client(Witness(6), env.address)
    assert env.reset()[0].tolist() == env.reset()[0].tolist() == [[6, 0, 0]]
    env.step(still(env))
    assert env.reset()[0].tolist() == [[6, 1, 0]]
    assert [line["ending"] for line in logged(tmp_path)] == ["reset"]


def test_clients_stay_while_the_trainer_is_away(make_env):
    env = make_env(1)
    start_client(Witness(6), env.address, timeout=1.0)
    env.reset()
    time.sleep(1.6)
    assert env.step(still(env))[0].tolist() == [[6, 0, 1]]


def test_a_client_that_can_never_fit_is_told_so(make_env):
    env = make_env(4, autoreset_mode="NextStep", patience=0.1)
    with pytest.raises(LinkError, match="2 environments on one connection, where the limit is 1"):
        start_client(vector_of([Witness(0), Witness(1)]), env.address).result(DEADLINE)
    with pytest.raises(LinkError, match="4 of 4 environments have no client"):
        env.reset()


def test_a_ragged_client_is_refused(make_env):
    env = make_env(2)
    client = PlainClient(env.address)
    client.send(infer([0, 1], np.zeros(6)))
    env.reset()
    env.step_async(still(env))
    client.receive()
    client.send(feedback([0], np.zeros(3)))
    code, reason = client.ending()
    assert code == 1008
    assert "all of a client's environments" in reason


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(-1, 1, (2, 3), np.float64),
        spaces.Box(-(2**30), 2**30, (), np.int32),
        spaces.Box(0, 255, (3, 8, 9), np.uint8),
        spaces.Discrete(4, start=2),
        spaces.Tuple([spaces.Discrete(3), spaces.MultiBinary(2)]),
        spaces.Dict(
            a=spaces.MultiDiscrete([2, 5]),
            pixels=spaces.Dict(top=spaces.Box(0, 255, (8, 9), np.uint8)),
        ),
    ],
)
def test_observations_come_back_from_the_wires_layout_unchanged(space):
    layout, batches = Layout(space), batch_space(space, 5)
    batches.seed(0)
    batch = batches.sample()
    assert data_equivalence(layout.from_arrays(layout.to_arrays(batch)), batch, exact=True)
