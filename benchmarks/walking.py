"""Walking from an MJCF file, on seeds 0 to 2: flat ground, plain MuJoCo, stairs, the terms' cost.

usage: python -m benchmarks.walking MODEL.xml FOLDER [flat] [rough] [terms] [seed=N]

The runs stay in FOLDER, with their videos.
"""

import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from unittest.mock import patch

from actors.shard import Shard
from benchmarks.inline import chosen_seeds, train_here
from benchmarks.launching import Launch, score
from examples.walking.plain_mujoco import play
from robots.mjcf.driving import Driver
from robots.mjcf.robot import MjcfRobot

# Straight across a dozen treads or more, without a fall in 20 s. The pushes stay on.
CROSSING = (
    "robot.stairs={height:0.05,spread:0}",
    "tasks.test=[{id:ahead,params:{velocity:[0.6,0,0]}}]",
    "robot.events.start_heading.range=0",
    "robot.success.crossed={distance:4}",
)


def trained(run_dir: Path, *words: str) -> str:
    with Launch(run_dir, [*words, "experience.path=null"]) as launch:
        summary = launch.summary()
        seconds = time.monotonic() - launch.began
    final, learning = summary["eval"], summary["steps"] / summary["steps_per_second"]
    return (
        f"{seconds:.0f} s in all, {learning:.0f} s of it the last stage's training; "
        f"{tracking(final['success_rate'], final['metrics'])}; "
        f"crosses 5 cm steps in {score(run_dir, *CROSSING)['success_rate']:.0%}"
    )


def tracking(stayed_up: float, means: dict[str, float]) -> str:
    error, speed = means["velocity_error"], means["command_speed"]
    return f"{stayed_up:.0%} stay up, {error:.3f} m/s from {speed:.3f} ({error / speed:.0%})"


def in_plain_mujoco(run_dir: Path, model: Path) -> str:
    words = ["export", f"checkpoint={run_dir}", f"output={run_dir}/policy.onnx"]
    subprocess.run([sys.executable, "-m", "launch", *words], check=True, capture_output=True)
    found = play(f"{run_dir}/policy.onnx", str(model))
    return tracking(found["stayed_up"], found)


def terms_share(run_dir: Path, *words: str) -> str:
    """All that the robot does besides stepping the physics, with the many early resets."""
    spent: dict[str, float] = defaultdict(float)

    def timed(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **named: Any) -> Any:
            began = time.perf_counter()
            result = method(*arguments, **named)
            spent[method.__name__] += time.perf_counter() - began
            return result

        return call

    methods = (Shard, "collect"), (MjcfRobot, "step"), (MjcfRobot, "reset"), (Driver, "drive")
    with ExitStack() as stack:
        for owner, name in methods:
            stack.enter_context(patch.object(owner, name, timed(getattr(owner, name))))
        train_here(run_dir, *words, "total_steps=1e6", "eval.episodes=0")
    terms = spent["step"] + spent["reset"] - spent["drive"]
    return f"terms {terms / spent['collect']:.0%}, physics {spent['drive'] / spent['collect']:.0%}"


def main(model: Path, folder: Path, words: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for part in [word for word in words if "=" not in word] or ["flat", "rough", "terms"]:
        for seed in chosen_seeds(words):
            run_dir, given = folder / f"{part}_{seed[5:]}", (f"robot.model={model}", seed)
            if part == "flat":
                found = trained(run_dir, "+exp=walk", *given)
                found += f"; in plain MuJoCo {in_plain_mujoco(run_dir, model)}"
            elif part == "rough":
                found = trained(run_dir, "+exp=walk_rough", *given)
            else:
                found = terms_share(run_dir, "+exp=walk", *given)
            print(f"{part}, {seed}: {found}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), Path(sys.argv[2]).absolute(), sys.argv[3:])
