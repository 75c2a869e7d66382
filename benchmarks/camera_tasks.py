"""Lifting and placing from cameras, on seeds 0 to 2, and the lift in other worlds.

usage: python -m benchmarks.camera_tasks FOLDER [lift worlds virtual place] [seed=N] [model=PATH]

`worlds` and `virtual` score the runs that `lift` left in FOLDER. `model` is the maker's MJCF file.
"""

import sys
import time
from pathlib import Path

import numpy as np

import greenroom
from benchmarks.inline import chosen_seeds
from benchmarks.launching import Launch, score
from greenroom.run.request import new_config
from robots.robot import Robot
from robots.task import DEFAULT_TASK

EPISODES = 100
PARTS = ["lift", "worlds", "virtual", "place"]


def trained(run_dir: Path, *words: str) -> str:
    with Launch(run_dir, [*words, "experience.path=null"]) as launch:
        final = launch.summary()["eval"]
        return f"{final['success_rate']:.0%} after {time.monotonic() - launch.began:.0f} s"


def blanked(run_dir: Path) -> float:
    """The success rate with black pictures."""
    recipe, policy = new_config(["+exp=so101_lift_camera"]).robot, greenroom.load_policy(run_dir)
    assert recipe
    robot = recipe.build(Robot, EPISODES)
    seen = robot.reset(np.arange(EPISODES), range(EPISODES), [DEFAULT_TASK] * EPISODES)
    for _ in range(robot.time_limit):
        step = robot.step(policy.act({k: v * (v.ndim == 2) for k, v in seen.items()}))
        seen = step.observation
    return float(step.success.mean())


def on_the_virtual_arm(run_dir: Path, lift: Path, *words: str) -> str:
    arm = ",".join(["role=evaluate", "scene=so101_lift_camera", *words])
    given = ["+exp=so101_virtual_lift", f"init_from={lift}", f"virtual_arm=[{arm}]"]
    with Launch(run_dir, [*given, "experience.path=null"]) as launch:
        final = launch.summary()["robot_eval"]
    said = (run_dir / "virtual_arm" / "attach.log").read_text().splitlines()
    return f"{final['success_rate']:.0%}. {next(line for line in said if 'were late' in line)}"


def main(folder: Path, words: list[str]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    meshes = [word for word in words if word.startswith("model=")]
    for part in [word for word in words if "=" not in word] or PARTS:
        for seed in chosen_seeds(words):
            run_dir, lift = (folder / f"{name}_{seed[5:]}" for name in (part, "lift"))
            if part == "worlds":
                opengl = score(lift, "robot.renderer=opengl", "robot.looks.shadows=1")
                found = (
                    f"OpenGL with shadows {opengl['success_rate']:.0%}, blanked {blanked(lift):.0%}"
                )
            elif part == "virtual":
                found = on_the_virtual_arm(run_dir, lift, *meshes)
            else:
                found = trained(run_dir, f"+exp=so101_{part}_camera", seed)
            print(f"{part}, {seed}: {found}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), sys.argv[2:])
