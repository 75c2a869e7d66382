"""RL² on unseen speeds, between a policy with no memory and one that is told the target.

usage: python -m benchmarks.meta_rl [seed=N ...]
"""

import sys
import tempfile
import time
from pathlib import Path

from benchmarks.inline import chosen_seeds, train_here

POLICIES = {
    "RL²": [],
    "no memory": ["policy=mlp", "policy.observations=[observation.state]"],
    "told the target": ["policy=mlp", "tasks.condition=params"],
    "no memory, with the last action and reward": ["policy=mlp"],
}


def main(words: list[str]) -> None:
    for seed in chosen_seeds(words):
        second = {}
        for name, changes in POLICIES.items():
            began, cpu = time.monotonic(), time.process_time()
            with tempfile.TemporaryDirectory() as folder:
                run = train_here(Path(folder, "run"), "+exp=cheetah_velocity_meta", seed, *changes)
            first, second[name] = run["eval"]["trial"]
            times = f"{time.monotonic() - began:.0f} s, {time.process_time() - cpu:.0f} s of CPU"
            print(f"{seed}, {name}: {first:.1f}, then {second[name]:.1f} ({times})", flush=True)
        ours, told = second.pop("RL²"), second.pop("told the target")
        for name, floor in second.items():
            print(
                f"{seed}: {(ours - floor) / (told - floor):.0%} of the gap from {name}", flush=True
            )


if __name__ == "__main__":
    main(sys.argv[1:])
