"""How much of the figure of eight the SO-101's tool point covers, and how well it stays on it.

usage: python -m benchmarks.marginal [seed=N ...]
"""

import sys
import tempfile
import time
from pathlib import Path

from benchmarks.inline import chosen_seeds, curve, train_here

if __name__ == "__main__":
    for seed in chosen_seeds(sys.argv[1:]):
        with tempfile.TemporaryDirectory() as folder:
            run_dir, cpu = Path(folder, "run"), time.process_time()
            summary = train_here(run_dir, "+exp=so101_trace", seed)
            times = f"{summary['seconds']:.0f} s, {time.process_time() - cpu:.0f} s of CPU"
            for name, share in summary["eval"]["metrics"].items():
                history = curve(run_dir, f"metrics/{name}")
                print(f"{seed}: {name} {share:.1%} after {times} ({history})", flush=True)
