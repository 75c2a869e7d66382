"""SAC beside SBX's and Stable-Baselines3's: updates and steps a second, and time to 5,000.

usage: python -m benchmarks.sac_speed PEERS_PYTHON [seed=N]

`PEERS_PYTHON` has `sbx-rl` and `gymnasium[mujoco]`. Each peer runs in the fastest of a few ways.
In the race to 5,000 on HalfCheetah, the peer is stopped once it has taken twice as long.
"""

import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.inline import chosen_seeds
from benchmarks.launching import Launch
from benchmarks.speed.watching import watch

TARGET, EPISODES = 5000, 2  # the mean return of the last few training episodes
_TASK, _STEPS, _RATE_SECONDS = "HalfCheetah-v5", 200_000, 10
_TASKS = (_TASK, "Hopper-v5", "Walker2d-v5", "Ant-v5")
_WAYS = [  # with the steps between two bursts of updates, and torch's threads
    ("sbx", (1, 1)),
    ("sbx", (100, 1)),
    ("stable_baselines3", (100, 1)),
    ("stable_baselines3", (100, 2)),
]
_OUR_WAYS = [
    "learner={precision:float32,threads:1}",
    "learner={precision:bfloat16,threads:1}",
    "learner={precision:bfloat16,threads:2}",
]
_TURNS = 3
_AS_THE_PEERS = [
    "policy={hidden:[256,256],layer_norm:false}",
    "learner={critic_hidden:[256,256],batch_size:256,policy_every:1,n_step:1}",
    "learner.critic_norm=layer",  # a batch norm would double the rows
    "replay.tables.transitions.samples_per_insert=256",
]


@contextmanager
def ours(*words: str, task: str = _TASK) -> Iterator[Launch]:
    given = ["+exp=sac_mujoco", f"robot.id={task}", *words]
    with tempfile.TemporaryDirectory() as folder, Launch(Path(folder, "run"), given) as run:
        yield run


@contextmanager
def peer(
    python: str, library: str, way: tuple[int, int], seed: int = 0, task: str = _TASK
) -> Iterator[Launch]:
    with tempfile.TemporaryDirectory() as folder:
        words = ["benchmarks.peer_sac", library, f"{folder}/run", task, seed, _STEPS, *way]
        path = {"PYTHONPATH": str(Path(__file__).parent.parent)}
        program = list(map(str, words))
        with Launch(Path(folder, "run"), program=program, environment=path, python=python) as run:
            yield run


def steps_a_second(run: Launch) -> float:
    run.until(lambda: len(run.rows("learner/updates")) > 1)  # past any compiling
    return watch(run, _RATE_SECONDS, None, EPISODES).steps_per_second


def main(python: str, *words: str) -> None:
    rates, theirs, show = {}, partial(peer, python), partial(print, flush=True)
    for library, way in _WAYS:  # each makes one update a step
        with theirs(library, way) as run:
            rates[library, way] = steps_a_second(run)
        show(f"{library} {way}: {rates[library, way]:.0f} updates a second")
    fastest = max(rates, key=rates.__getitem__)
    ratios = defaultdict(list)
    for _ in range(_TURNS):  # since the machine's own speed drifts
        with theirs(*fastest) as run:
            other = steps_a_second(run)
        for way in _OUR_WAYS:
            with ours(*_AS_THE_PEERS, way) as run:
                ratios[way].append((rate := steps_a_second(run)) / other)
            show(f"Greenroom with {way}: {rate:.0f}, beside {other:.0f}")
    for way, found in ratios.items():
        spread = f"from {min(found):.2f} to {max(found):.2f}"
        show(f"{way}: {median(found):.2f} times the fastest, {spread}")
    best_sb3 = max((each for each in rates if each[0] != "sbx"), key=rates.__getitem__)
    for task in _TASKS:
        with ours(task=task) as run:
            own = steps_a_second(run)
        with theirs(*best_sb3, task=task) as run:
            other = steps_a_second(run)
        show(f"{task}: sac_mujoco {own:.0f} steps a second, {best_sb3[0]} {other:.0f}")
    for seed in chosen_seeds(list(words)):
        with ours(seed) as run:
            own = watch(run, 0, TARGET, EPISODES, patience=float("inf")).to_target
        with theirs(*fastest, int(seed.removeprefix("seed="))) as run:
            other = watch(run, 0, TARGET, EPISODES, patience=2 * own).to_target
            reached = run.rows("learner/updates")[-1]["step"]
        show(f"to {TARGET}, {seed}: {own:.0f} s; {fastest[0]} {other:.0f} s, at step {reached}")


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
