"""Environments that remember their steps, and a client that shares no code with ours."""

import threading
import time
from concurrent.futures import Future

import gymnasium
import msgpack
import numpy as np
from gymnasium import spaces
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from greenroom_link import serve

DEADLINE = 60
OBSERVATIONS = spaces.Box(-np.inf, np.inf, (3,), np.float32)
ACTIONS = spaces.Box(-1, 1, (1,), np.float32)


class Witness(gymnasium.Env):
    """Sees (its name, episode, step). Episodes vary in length, and end both ways in turn."""

    observation_space, action_space = OBSERVATIONS, ACTIONS

    def __init__(self, name, fail_after=None):
        self.name, self.fail_after = name, fail_after
        self.episode, self.steps, self.episodes = -1, [], []

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode, self.t, self.total = self.episode + 1, 0, 0.0
        return self.look(), {}

    def look(self):
        return np.array([self.name, self.episode, self.t], np.float32)

    def step(self, action):
        if len(self.steps) == self.fail_after:
            raise ZeroDivisionError("the simulator crashed")
        before = self.look()
        self.t += 1
        reward = float(np.float32(self.t + action[0]))
        self.total += reward
        ended = self.t == 2 + (self.name + 3 * self.episode) % 7
        terminated = ended and self.episode % 2 == 0
        truncated = ended and not terminated
        self.steps.append((before, action.copy(), reward, terminated, truncated, self.look()))
        if ended:
            self.episodes.append((self.total, self.t, terminated))
        return self.look(), reward, terminated, truncated, {"is_success": terminated}


def vector_of(envs, mode="Disabled"):
    return gymnasium.vector.SyncVectorEnv([lambda e=e: e for e in envs], autoreset_mode=mode)


def in_thread(function, *arguments, **options):
    future = Future()

    def run():
        try:
            future.set_result(function(*arguments, **options))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def start_client(env, address, **options):
    return in_thread(serve, env, address, **{"patience": DEADLINE, **options})


def wait_until(condition):
    deadline = time.monotonic() + DEADLINE
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)


def encode(array):
    fields = {b"data": array.tobytes(), b"dtype": array.dtype.str, b"shape": list(array.shape)}
    return {b"__ndarray__": True, **fields}


def decode(fields):
    if b"__ndarray__" not in fields:
        return fields
    return np.frombuffer(fields[b"data"], fields[b"dtype"]).reshape(fields[b"shape"])


def observation(states):
    states = np.array(states, np.float64).reshape(-1, 3)
    return {"images": {}, "states": {"obs": states}, "text": np.array(["go"] * len(states), "<U2")}


def infer(indices, states, **more):
    indices = np.array(indices, np.int64)
    envelope = {"message_type": "infer", "env_indices": indices, "step_ids": indices * 0}
    return {**envelope, "data": observation(states), **more}


def feedback(indices, states, **changes):
    flags = np.zeros(len(indices), bool)
    data = {"obs": observation(states), "rewards": np.ones(len(indices), np.float32), "info": {}}
    data |= {"terminated": flags, "truncated": flags, **changes}
    return {**infer(indices, states), "message_type": "feedback", "data": data}


class PlainClient:
    """Written from the wire format alone, on the stock WebSocket client."""

    def __init__(self, address, **options):
        options = {"compression": None, "max_size": None, "proxy": None, **options}
        self.socket = connect(f"ws://{address}", open_timeout=DEADLINE, **options).__enter__()
        self.metadata = self.receive()["data"]

    def send(self, message):
        is_raw = not isinstance(message, dict)
        self.socket.send(message if is_raw else msgpack.packb(message, default=encode))

    def receive(self, timeout=DEADLINE):
        return msgpack.unpackb(self.socket.recv(timeout), object_hook=decode)

    def ask(self, indices, states, **more):
        self.send(infer(indices, states, **more))
        return self.receive()["data"]

    def ending(self):
        """The server's close code and reason."""
        try:
            while True:
                self.socket.recv(DEADLINE)
        except ConnectionClosed as closed:
            return closed.rcvd.code, closed.rcvd.reason
