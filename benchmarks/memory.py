"""PPO with and without memory, over 3 seeds, on two tasks that need it.

usage: python -m benchmarks.memory [cartpole_no_velocity] [delayed_cue] [policy=NAME] [seed=N] ...
"""

import sys
import tempfile
import time
from itertools import product
from pathlib import Path

from benchmarks.inline import chosen_seeds, curve, train_here

METRICS = {"cartpole_no_velocity": "return_mean", "delayed_cue": "success_rate"}


def main(words: list[str]) -> None:
    settings = [word for word in words if "=" in word]
    experiments = [word for word in words if word not in settings] or METRICS
    policies = [w for w in settings if w.startswith("policy=")] or ["policy=gru", "policy=mlp"]
    seeds = chosen_seeds(settings)
    others = [word for word in settings if word not in (*policies, *seeds)]
    for experiment, policy, seed in product(experiments, policies, seeds):
        with tempfile.TemporaryDirectory() as folder:
            began = time.process_time()
            train_here(Path(folder), f"+exp={experiment}", policy, seed, *others)
            scores = curve(Path(folder), METRICS[experiment])
        seconds = time.process_time() - began
        print(f"{experiment}, {policy}, {seed}: {scores}; {seconds:.0f} s of CPU", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
