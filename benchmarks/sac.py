"""SAC's learning curves over 3 seeds, and the CPU time of a step with all its updates.

usage: python -m benchmarks.sac [EXPERIMENT ...] [seed=N] [key=value ...]
"""

import sys
import tempfile
import time
from pathlib import Path

from benchmarks.inline import chosen_seeds, curve, train_here

METRICS = {
    "pendulum_sac": "return_mean",
    "sac_mujoco": "return_mean",
    "so101_reach_sac": "success_rate",
    "sparse_reach_sac": "success_rate",
    "pixel_reach_sac": "success_rate",
    "so101_lift_offline": "success_rate",
}


def main(words: list[str]) -> None:
    overrides = [word for word in words if "=" in word]
    for experiment in [word for word in words if word not in overrides] or METRICS:
        for seed in chosen_seeds(overrides):
            with tempfile.TemporaryDirectory() as folder:
                began = time.process_time()
                summary = train_here(Path(folder), f"+exp={experiment}", *overrides, seed)
                cost = 1000 * (time.process_time() - began) / summary["steps"]
                scores = curve(Path(folder), METRICS[experiment])
            print(f"{experiment}, {seed}: {scores}; {cost:.1f} ms of CPU a step", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
