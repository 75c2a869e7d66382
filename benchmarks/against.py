"""HalfCheetah's steps a second in this checkout and in another, in turn.

usage: python -m benchmarks.against OTHER_CHECKOUT [REPEATS]

Both run `+exp=halfcheetah` on Ray with the same packages, so only the source differs.
"""

import os
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.launching import Launch
from benchmarks.speed.watching import watch

SECONDS = 12


def rate(checkout: Path, seed: int) -> float:
    source = {"PYTHONPATH": os.pathsep.join(map(str, (checkout, checkout / "link")))}
    words = ["+exp=halfcheetah", f"seed={seed}", "experience.path=null"]
    with (
        tempfile.TemporaryDirectory() as folder,
        Launch(Path(folder, "run"), words, environment=source) as run,
    ):
        return watch(run, SECONDS, None, 1).steps_per_second


def main(other: str, repeats: str = "4") -> None:
    checkouts, ratios = [Path(__file__).parents[1], Path(other).absolute()], []
    for seed in range(int(repeats)):
        in_turn = checkouts[::-1] if seed % 2 else checkouts  # the machine's speed drifts
        rates = {checkout: rate(checkout, seed) for checkout in in_turn}
        ours, theirs = (rates[checkout] for checkout in checkouts)
        ratios.append(ours / theirs)
        print(
            f"seed {seed}: {ours:,.0f} against {theirs:,.0f} steps/s, {ratios[-1]:.2f}", flush=True
        )
    print(f"median ratio: {statistics.median(ratios):.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
