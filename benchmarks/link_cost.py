"""What a step costs over the link, in bytes and in time, beside a bare WebSocket exchange.

The environments do no work, so all of the time is the link's: a client in another process, and
`LinkVectorEnv` here. The yardstick sends the same number of bytes each way, as one message up and
one down, with no encoding or checks, through the faster of `websockets`' two implementations.
"""

import asyncio
import multiprocessing
import queue
import socket
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from websockets.asyncio import client as asyncio_client
from websockets.asyncio import server as asyncio_server
from websockets.exceptions import ConnectionClosed
from websockets.sync import client as sync_client
from websockets.sync import server as sync_server

from greenroom_link import LinkVectorEnv, serve

STEPS, REPEATS, EPISODE = 1000, 5, 200
ACTIONS = spaces.Box(-1, 1, (6,), np.float32)
CASES = {
    "16 state vectors": (spaces.Dict(obs=spaces.Box(-1, 1, (17,), np.float32)), 16),
    "a 184 KiB frame": (
        spaces.Dict(
            front=spaces.Box(0, 255, (224, 224, 3), np.uint8),
            wrist=spaces.Box(0, 255, (112, 112, 3), np.uint8),
        ),
        1,
    ),
}
BARE: dict[str, Any] = {"compression": None, "max_size": None}


class Idle(VectorEnv):
    def __init__(self, space: spaces.Space, count: int) -> None:
        self.num_envs, self.metadata = count, {"autoreset_mode": AutoresetMode.DISABLED}
        self.single_observation_space, self.single_action_space = space, ACTIONS
        self._observation, self._rewards = batch_space(space, count).sample(), np.zeros(count)
        self._no, self._yes = np.zeros(count, bool), np.ones(count, bool)

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        self._steps = 0
        return self._observation, {}

    def step(self, actions: np.ndarray) -> tuple[Any, ...]:
        self._steps += 1
        truncated = self._yes if self._steps == EPISODE else self._no
        return self._observation, self._rewards, self._no, truncated, {}


@contextmanager
def elsewhere(function: Callable[..., Any], *arguments: Any) -> Iterator[None]:
    process = multiprocessing.get_context("spawn").Process(target=function, args=arguments)
    process.start()
    try:
        yield
    finally:
        process.join(10)
        process.kill()


def link_client(case: str, address: str, reuse: bool) -> None:
    serve(Idle(*CASES[case]), address, reuse=reuse)


def link_seconds(case: str, reuse: bool = True, through: Callable[[str], str] = str) -> float:
    space, count = CASES[case]
    env = LinkVectorEnv(space, ACTIONS, count, port=0, episode_log=None)
    with elsewhere(link_client, case, through(env.address), reuse), closing(env):
        env.reset()
        actions, start = env.action_space.sample(), time.perf_counter()
        for _ in range(STEPS):
            env.step(actions)
        return (time.perf_counter() - start) / STEPS


def link_bytes(case: str, reuse: bool) -> tuple[float, float]:
    """Up and down per step, counted by a relay that sees the whole TCP stream."""
    counts = [0, 0]

    def carry(source: socket.socket, sink: socket.socket, direction: int) -> None:
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError):
            while data := source.recv(2**20):
                counts[direction] += len(data)
                sink.sendall(data)

    def relay(door: socket.socket, port: int) -> None:
        with door, door.accept()[0] as near, socket.create_connection(("127.0.0.1", port)) as far:
            threading.Thread(target=carry, args=(far, near, 1), daemon=True).start()
            carry(near, far, 0)

    def through(address: str) -> str:
        door = socket.create_server(("127.0.0.1", 0))
        port = int(address.rpartition(":")[2])
        threading.Thread(target=relay, args=(door, port), daemon=True).start()
        return f"127.0.0.1:{door.getsockname()[1]}"

    link_seconds(case, reuse, through)
    return counts[0] / STEPS, counts[1] / STEPS


def threaded_client(port: int, up: bytes) -> None:
    address = f"ws://127.0.0.1:{port}"
    with sync_client.connect(address, proxy=None, **BARE) as peer, suppress(ConnectionClosed):
        while True:
            peer.send(up)
            peer.recv()


def threaded_seconds(up: bytes, down: bytes) -> float:
    seconds: queue.Queue[float] = queue.Queue()

    def answer(connection: sync_server.ServerConnection) -> None:
        connection.recv()
        start = time.perf_counter()
        for _ in range(STEPS):
            connection.send(down)
            connection.recv()
        seconds.put((time.perf_counter() - start) / STEPS)

    with sync_server.serve(answer, "127.0.0.1", 0, **BARE) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with elsewhere(threaded_client, server.socket.getsockname()[1], up):
            return seconds.get(timeout=60)


def asyncio_client_main(port: int, up: bytes) -> None:
    async def talk() -> None:
        async with asyncio_client.connect(f"ws://127.0.0.1:{port}", proxy=None, **BARE) as peer:
            with suppress(ConnectionClosed):
                while True:
                    await peer.send(up)
                    await peer.recv()

    asyncio.run(talk())


async def asyncio_seconds(up: bytes, down: bytes) -> float:
    seconds: asyncio.Queue[float] = asyncio.Queue()

    async def answer(connection: asyncio_server.ServerConnection) -> None:
        await connection.recv()
        start = time.perf_counter()
        for _ in range(STEPS):
            await connection.send(down)
            await connection.recv()
        elapsed = time.perf_counter() - start
        await connection.close()
        seconds.put_nowait(elapsed / STEPS)

    async with asyncio_server.serve(answer, "127.0.0.1", 0, **BARE) as server:
        with elsewhere(asyncio_client_main, next(iter(server.sockets)).getsockname()[1], up):
            return await asyncio.wait_for(seconds.get(), 60)


def main() -> None:
    for case, (space, count) in CASES.items():
        size = count * sum(array.nbytes for array in space.sample().values())
        traffic, twice = link_bytes(case, reuse=True), sum(link_bytes(case, reuse=False))
        up, down = (np.random.default_rng(0).bytes(round(amount)) for amount in traffic)
        runs = [
            (link_seconds(case), threaded_seconds(up, down), asyncio.run(asyncio_seconds(up, down)))
            for _ in range(REPEATS)
        ]
        link, threaded, asynchronous = (1e6 * statistics.median(r) for r in zip(*runs, strict=True))
        print(f"{case} ({size:,} bytes, episodes of {EPISODE} steps)")
        print(f"  bytes a step, both ways: {sum(traffic):,.0f}, {sum(traffic) / size:.3f} times")
        print(f"  the same without reuse:  {twice:,.0f}, {twice / size:.3f} times")
        print(f"  a bare exchange: {threaded:.0f} us with threads, {asynchronous:.0f} with asyncio")
        print(f"  a step: {link:.0f} us, {link / min(threaded, asynchronous):.2f} times the faster")


if __name__ == "__main__":
    main()
