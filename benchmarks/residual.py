"""A small ACT policy's score at reaching, before and after residual PPO, over 3 seeds.

usage: python -m benchmarks.residual [seed=N] [key=value ...]

Further keys go to PPO's run.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.inline import chosen_seeds, curve, train_here


def main(overrides: list[str]) -> None:
    for seed in chosen_seeds(overrides):
        with tempfile.TemporaryDirectory() as folder:
            clone, tuned = Path(folder, "clone"), Path(folder, "tuned")
            train_here(clone, "+exp=so101_reach_act", seed, "eval.episodes=0")
            train_here(tuned, "+exp=so101_reach_residual", f"init_from={clone}", *overrides, seed)
            success, returns = curve(tuned, "success_rate"), curve(tuned, "return_mean")
            print(f"{seed}: success {success}; return {returns}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
