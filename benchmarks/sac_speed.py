"""SAC beside SBX's and Stable-Baselines3's on HalfCheetah: updates a second, and time to 5,000.

usage: python -m benchmarks.sac_speed PEERS_PYTHON [seed=N]

`PEERS_PYTHON` has `sbx-rl` and `gymnasium[mujoco]`. Each peer runs in the fastest of a few ways.
"""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks.inline import chosen_seeds
from benchmarks.launching import Launch
from benchmarks.speed.watching import watch

TARGET, EPISODES = 5000, 2  # the mean return of the last few training episodes
_TASK, _STEPS, _RATE_SECONDS = "HalfCheetah-v5", 200_000, 20
_WAYS = [  # with the steps between two bursts of updates, and torch's threads
    ("sbx", (1, 1)),
    ("sbx", (100, 1)),
    ("stable_baselines3", (100, 1)),
    ("stable_baselines3", (100, 2)),
]
_AS_THE_PEERS = [
    "policy={hidden:[256,256],layer_norm:false}",
    "learner={critic_hidden:[256,256],batch_size:256,policy_every:1,n_step:1,threads:2}",
    "replay.tables.transitions.samples_per_insert=256",
]


@contextmanager
def ours(*words: str) -> Iterator[Launch]:
    given = ["+exp=sac_mujoco", f"robot.id={_TASK}", *words]
    with tempfile.TemporaryDirectory() as folder, Launch(Path(folder, "run"), given) as run:
        yield run


@contextmanager
def peer(python: str, library: str, way: tuple[int, int], seed: int) -> Iterator[Launch]:
    with tempfile.TemporaryDirectory() as folder:
        words = ["benchmarks.peer_sac", library, f"{folder}/run", _TASK, seed, _STEPS, *way]
        path = {"PYTHONPATH": str(Path(__file__).parent.parent)}
        program = list(map(str, words))
        with Launch(Path(folder, "run"), program=program, environment=path, python=python) as run:
            yield run


def updates_a_second(run: Launch) -> float:
    """With one update a step."""
    run.until(lambda: len(run.rows("learner/updates")) > 1)  # past any compiling
    return watch(run, _RATE_SECONDS, None, EPISODES).steps_per_second


def seconds_to_target(run: Launch) -> float:
    return watch(run, 0, TARGET, EPISODES, patience=float("inf")).to_target


def main(python: str, *words: str) -> None:
    rates, theirs = {}, partial(peer, python)
    for library, way in _WAYS:
        with theirs(library, way, 0) as run:
            rates[library, way] = updates_a_second(run)
        print(f"{library} {way}: {rates[library, way]:.0f} updates a second", flush=True)
    fastest = max(rates, key=rates.__getitem__)
    with ours(*_AS_THE_PEERS) as run:
        rate = updates_a_second(run)
    print(f"Greenroom: {rate:.0f}, {rate / rates[fastest]:.2f} times the fastest", flush=True)
    for seed in chosen_seeds(list(words)):
        with ours(seed) as run:
            own = seconds_to_target(run)
        with theirs(*fastest, int(seed[5:])) as run:
            other = seconds_to_target(run)
        print(f"to {TARGET}, {seed}: Greenroom {own:.0f} s, {fastest[0]} {other:.0f} s", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
