"""What a step costs over the link, in bytes and in time, beside a bare WebSocket exchange.

    python -m benchmarks.link_cost [OTHER]

The environments do no work, so all of the time is the link's: each client has a process, and so
has `LinkVectorEnv`. The yardstick sends the same number of bytes each way, as one message up and
one down, with no encoding or checks, through the faster of `websockets`' two implementations.
OTHER is the `link` folder of another checkout, which is then timed in turn with this one.
"""

import asyncio
import multiprocessing
import queue
import socket
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import psutil
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from websockets.asyncio import client as asyncio_client
from websockets.asyncio import server as asyncio_server
from websockets.exceptions import ConnectionClosed
from websockets.sync import client as sync_client
from websockets.sync import server as sync_server

from greenroom_link import LinkVectorEnv, serve

LINK = Path(__file__).parents[1] / "link"
STEPS, REPEATS, EPISODE = 400, 3, 200
ACTIONS = spaces.Box(-1, 1, (6,), np.float32)
STATE = spaces.Dict(obs=spaces.Box(-1, 1, (17,), np.float32))


def cameras(*sizes: tuple[int, int]) -> spaces.Dict:
    return spaces.Dict(
        {f"camera_{i}": spaces.Box(0, 255, (*size, 3), np.uint8) for i, size in enumerate(sizes)}
    )


CASES = {  # the observation, a client's environments, and the clients
    "16 state vectors": (STATE, 16, 1),
    "a 184 KiB frame": (cameras((224, 224), (112, 112)), 1, 1),
    "two 640 x 480 frames": (cameras((480, 640), (480, 640)), 1, 1),
    "16 clients of a state vector": (STATE, 1, 16),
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


def link_clients(case: str, address: str, reuse: bool) -> None:
    space, count, clients = CASES[case]

    def client() -> None:
        serve(Idle(space, count), address, reuse=reuse)

    for _ in range(clients):
        multiprocessing.get_context("fork").Process(target=client).start()


def link_seconds(case: str, reuse: bool = True, through: Callable[[str], str] = str) -> float:
    space, count, clients = CASES[case]
    env = LinkVectorEnv(space, ACTIONS, count * clients, port=0, episode_log=None)
    with elsewhere(link_clients, case, through(env.address), reuse), closing(env):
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


def client_megabytes(link: Path) -> float:
    """The resident size of the command in `link`, once it has served 16 Pendulums for a while."""
    task = gymnasium.make("Pendulum-v1")
    env = LinkVectorEnv(task.observation_space, task.action_space, 16, port=0, episode_log=None)
    words = [sys.executable, "-m", "greenroom_link", "Pendulum-v1", env.address, "--envs", "16"]
    with subprocess.Popen(words, cwd=link, stdout=subprocess.PIPE) as client, closing(env):
        env.reset()
        for _ in range(STEPS):
            env.step(env.action_space.sample())
        return psutil.Process(client.pid).memory_info().rss / 1e6


def trainer_from(link: Path) -> ProcessPoolExecutor:
    """A process that imports `greenroom_link` from that folder, as its children will."""
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    sys.path.insert(0, str(link))
    pool.submit(int).result()  # starts it
    del sys.path[0]
    return pool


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


def median_microseconds(measure: Callable[[], list[float]]) -> list[float]:
    runs = [measure() for _ in range(REPEATS)]
    return [1e6 * statistics.median(column) for column in zip(*runs, strict=True)]


def report(case: str, trainers: dict[Path, ProcessPoolExecutor]) -> None:
    space, count, clients = CASES[case]
    size = clients * count * sum(array.nbytes for array in space.sample().values())
    print(f"{case} ({size:,} bytes, episodes of {EPISODE} steps)")
    steps = median_microseconds(
        lambda: [trainer.submit(link_seconds, case).result() for trainer in trainers.values()]
    )
    for link, step in zip(trainers, steps, strict=True):
        print(f"  a step: {step:.0f} us with {link}")
    if clients == 1:
        traffic, twice = link_bytes(case, reuse=True), sum(link_bytes(case, reuse=False))
        up, down = (np.random.default_rng(0).bytes(round(amount)) for amount in traffic)
        bare = median_microseconds(
            lambda: [threaded_seconds(up, down), asyncio.run(asyncio_seconds(up, down))]
        )
        print(f"  a bare exchange: {bare[0]:.0f} us with threads, {bare[1]:.0f} with asyncio")
        print(f"  a step takes {steps[0] / min(bare):.2f} times the faster")
        print(f"  bytes a step, both ways: {sum(traffic):,.0f}, {sum(traffic) / size:.3f} times")
        print(f"  the same without reuse:  {twice:,.0f}, {twice / size:.3f} times")


def main(*others: str) -> None:
    trainers = {link: trainer_from(link) for link in (LINK, *(Path(o).resolve() for o in others))}
    for case in CASES:
        report(case, trainers)
    for link, trainer in trainers.items():
        print(f"the client's memory: {client_megabytes(link):.1f} MB with {link}")
        trainer.shutdown()


if __name__ == "__main__":
    main(*sys.argv[1:])
