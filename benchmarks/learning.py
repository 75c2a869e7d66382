"""How soon after its launch each small experiment reaches its mark, and where it ends.

usage: python -m benchmarks.learning [EXPERIMENT ...] [key=value ...]
"""

import sys
import tempfile
import time
from pathlib import Path

from benchmarks.launching import Launch

MARKS = {
    "so101_reach": ("success_rate", 0.95),
    "cartpole": ("return_mean", 475),
    "pendulum": ("return_mean", -200),
    "pixel_reach": ("success_rate", 0.9),
}


def measure(experiment: str, overrides: list[str], folder: Path) -> str:
    metric, mark = MARKS[experiment]
    name = f"eval/{metric}"
    with Launch(folder / experiment, [f"+exp={experiment}", *overrides]) as run:
        reached = run.until(lambda: any(row[name] >= mark for row in run.rows(name)), 0.25)
        final = run.summary()["eval"][metric]
    when = "never" if reached is None else f"after {reached:.0f} s"
    whole = time.monotonic() - run.began
    return f"{experiment}: {metric} reached {mark} {when}; ended at {final:.4g} after {whole:.0f} s"


def main(words: list[str]) -> None:
    overrides = [word for word in words if "=" in word]
    with tempfile.TemporaryDirectory() as folder:
        for experiment in [word for word in words if word not in overrides] or MARKS:
            print(measure(experiment, overrides, Path(folder)), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
