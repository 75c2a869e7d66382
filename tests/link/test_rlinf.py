"""The adapter, called as RLinf's environment worker calls it. RLinf itself is not run."""

import socket

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from omegaconf import OmegaConf

from greenroom_link import LinkError
from greenroom_link.rlinf import LinkEnv
from tests.link.rig import DEADLINE, Witness, start_client, vector_of
from tests.running import ROOT

SEEDS = pytest.mark.parametrize("seed", range(3))


@pytest.fixture
def make_env():
    made = []

    def make(count, offset=0, **changes):
        local = {"link": {"port": 0, "episode_log": None, "patience": DEADLINE}}
        cfg = OmegaConf.merge(OmegaConf.load(ROOT / "examples/link/rlinf_env.yaml"), local, changes)
        given = {"seed_offset": offset, "total_num_processes": 2, "worker_info": None}
        made.append(LinkEnv(cfg=cfg, num_envs=count, **given))
        return made[-1]

    yield make
    for env in made:
        env.close()


def roll_out(env, seen, seed, chunks, size):
    """What the worker hands to training, for each environment and chunk, and what it logs."""
    rng, rows, logged = np.random.default_rng(seed), [], []
    for _ in range(chunks):
        actions = rng.uniform(-1, 1, (env.num_envs, size, 1)).astype(np.float32)
        observations, rewards, terminations, truncations, infos = env.chunk_step(actions)
        assert len(observations) == len(infos) == size
        dones, last = terminations | truncations, infos[-1]
        assert not dones[:, :-1].any()
        after = last["final_observation"] if dones.any() else observations[-1]
        if dones.any():
            assert torch.equal(last["_final_observation"], dones[:, -1])
            ended = {key: v[dones[:, -1]] for key, v in last["final_info"]["episode"].items()}
            totals = [ended[key] for key in ("return", "episode_len", "success_once")]
            logged += torch.stack(totals, 1).tolist()
        columns = seen["states"], actions, rewards, terminations[:, -1], truncations[:, -1]
        chunk = zip(*(c.tolist() for c in (*columns, after["states"])), strict=True)
        rows += [row for row, lost in zip(chunk, last["lost"], strict=True) if not lost]
        seen = observations[-1]
    env.update_reset_state_ids()
    return rows, logged


def played_directly(name, chunks):
    """The same rows from an environment in this process, which drops a chunk at an ending."""
    env, rows = Witness(name), []
    seen, _ = env.reset()
    for actions in chunks:
        rewards = [0.0] * len(actions)
        for t, action in enumerate(actions):
            after, rewards[t], terminated, truncated, _ = env.step(np.float32(action))
            if terminated or truncated:
                break
        rows.append((seen.tolist(), actions, rewards, terminated, truncated, after.tolist()))
        seen = env.reset()[0] if terminated or truncated else after
    return rows, env


def require_real(rows, names):
    envs = []
    for name in names:
        own = [row for row in rows if row[0][0] == name]
        wanted, env = played_directly(name, [row[1] for row in own])
        assert own and own == wanted
        envs.append(env)
    return envs


@SEEDS
@pytest.mark.parametrize("size", [1, 3, 20])  # 20 would hold several episodes
def test_the_transitions_are_those_of_the_environments_themselves(make_env, size, seed):
    env, served = make_env(3), [Witness(seed + n) for n in range(3)]
    for witness in served:
        start_client(witness, env.address)
    rows, logged = roll_out(env, env.reset()[0], seed, 24, size)

    direct = require_real(rows, [witness.name for witness in served])
    assert len(rows) == 72 and {row[3:5] for row in rows} >= {(True, False), (False, True)}
    assert size == 1 or any(row[2][-1] == 0 for row in rows), "none ended inside a chunk"
    assert [len(w.steps) for w in served] == [len(w.steps) for w in direct]
    episodes = [episode for witness in direct for episode in witness.episodes]
    assert np.allclose(sorted(logged), sorted(episodes))


@SEEDS
@pytest.mark.parametrize("fail_after", [3, 4, 5])  # at each place in a chunk
def test_no_row_of_a_lost_client_is_learned_from(make_env, fail_after, seed):
    env = make_env(2, link={"on_lost": "mask"})
    start_client(Witness(6, fail_after), env.address)
    start_client(Witness(1), env.address)
    first, _ = env.reset()
    start_client(Witness(2), env.address)
    rows, _ = roll_out(env, first, seed, 12, 3)
    require_real(rows, [6, 1, 2])
    assert len(rows) == 23 and sum(row[0][0] == 6 for row in rows) == 1


def test_a_lost_client_raises_unless_masking_is_asked_for(make_env):
    env = make_env(1)
    start_client(Witness(6, fail_after=4), env.address)
    with pytest.raises(LinkError, match="lost in mid-step"):
        roll_out(env, env.reset()[0], 0, 2, 3)
    start_client(Witness(1), env.address)
    require_real(roll_out(env, env.reset()[0], 0, 6, 3)[0], [1])


def test_without_auto_reset_an_ended_environment_waits_for_the_reset(make_env):
    env, witness = make_env(1, auto_reset=False), Witness(1)
    start_client(witness, env.address)
    env.reset()
    earned = [env.chunk_step(torch.zeros(1, 2, 1, dtype=torch.bfloat16)) for _ in range(3)]
    assert [rewards.tolist() for _, rewards, *_ in earned] == [[[1, 2]], [[3, 0]], [[0, 0]]]
    seen, _, terminations, _, infos = earned[-1]
    assert seen[-1]["states"].tolist() == [[1, 0, 3]] and terminations[0, -1]
    assert infos[-1]["episode"]["return"].item() == 6 and len(witness.steps) == 3
    assert env.reset()[0]["states"].tolist() == [[1, 1, 0]]


def test_a_client_may_bring_several_environments_for_single_steps(make_env):
    env = make_env(2, link={"max_envs": 2})
    start_client(vector_of([Witness(0), Witness(1)]), env.address)
    require_real(roll_out(env, env.reset()[0], 0, 12, 1)[0], [0, 1])
    with pytest.raises(LinkError, match="max_envs must be 1 when a chunk has 2"):
        env.chunk_step(np.zeros((2, 2, 1)))


def test_cameras_and_text_get_rlinfs_names(make_env):
    def filmed(state):
        frame = np.full((8, 8, 3), state[2], np.uint8)
        return {"obs": state, "top": frame, "left": frame + 10, "right": frame + 20}

    cameras = dict.fromkeys(("top", "left", "right"), spaces.Box(0, 255, (8, 8, 3), np.uint8))
    space, size = spaces.Dict(cameras | {"obs": Witness.observation_space}), [4, 4, 3]
    views = {"main_images": {"top": size}, "wrist_images": {"left": size, "right": size}}
    env = make_env(1, init_params=views | {"task_description": "swing up"})
    start_client(gymnasium.wrappers.TransformObservation(Witness(0), filmed, space), env.address)
    env.reset()
    env.step(torch.zeros(1, 1))
    seen, reward, terminated, _, infos = env.step(torch.zeros(1, 1))
    final = infos["final_observation"]
    assert (reward.tolist(), terminated.tolist()) == ([2], [True])
    assert seen["task_descriptions"] == ["swing up"]
    assert torch.equal(seen["main_images"], torch.zeros(1, *size, dtype=torch.uint8))
    assert final["wrist_images"].shape == (1, 2, *size)
    assert final["wrist_images"][0, :, 0, 0, 0].tolist() == [12, 22]


def test_each_worker_listens_on_a_port_of_its_own(make_env):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        free = probe.getsockname()[1]
    assert make_env(1, 3, link={"port": free - 3}).address.endswith(f":{free}")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"ignore_terminations": True}, "a client resets"),
        ({"group_size": 8}, "own seeds"),
        ({"auto_reset": False, "link": {"max_envs": 2}}, "max_envs must be 1"),
        ({"link": {"on_lost": "ignore"}}, "'raise' or 'mask'"),
        ({"init_params": {"id": "Pendulum-v1"}}, "init_params has id"),
        ({"init_params": {"states": 3}}, "NAME: size"),
        ({"init_params": {"main_images": {"top": [8, 8]}}}, "height, width, 3"),
        ({"init_params": {"action_dim": None}}, "action_dim"),
    ],
)
def test_what_clients_cannot_do_is_refused(make_env, changes, cause):
    with pytest.raises(LinkError, match=cause):
        make_env(1, **changes)
