"""The ray caster against MuJoCo's OpenGL, in CPU time for the same pictures of the camera lift.

usage: python -m benchmarks.rendering [key=value ...]

Both sides get the same poses, size and samples a pixel. The scene has no patterns, whose upload
would count against OpenGL, and its depth is not read back.
"""

import os
import sys
import time
from collections.abc import Callable
from functools import partial
from unittest.mock import patch

import numpy as np

from greenroom.run.request import new_config
from robots.rendering import Camera
from robots.robot import Robot
from robots.so101.lift import Lift
from robots.so101.lift_expert import LiftExpert
from robots.task import DEFAULT_TASK
from robots.vision.camera import SimulatedCamera
from robots.vision.shots import Shots

ROWS = 48


def microseconds(work: Callable[[], object], pictures: int) -> float:
    """The least of several tries."""
    times = []
    for _ in range(7):
        began = time.process_time()
        work()
        times.append(time.process_time() - began)
    return 1e6 * min(times) / pictures


def posed(words: list[str]) -> Lift:
    """Halfway to the cube."""
    recipe = new_config(["robot=so101_lift_camera", "robot.looks.textures=0", *words]).robot
    assert recipe
    robot = recipe.build(Robot, ROWS)
    observation = robot.reset(np.arange(ROWS), range(ROWS), [DEFAULT_TASK] * ROWS)
    for _ in range(12):
        observation = robot.step(LiftExpert(robot.spec, 0.4).act(observation)).observation
    return robot


def by_opengl(camera: SimulatedCamera, name: str, shots: Shots, side: int, shadows: bool) -> float:
    """Only updating the scene, drawing and reading the pixels are timed."""
    own, spent = Camera(camera.model, side, side, shadows, endless=False), 0.0
    own.view.fixedcamid = index = camera.model.camera(name).id
    own.draw(camera.model.qpos0)
    for row in range(ROWS):
        own.data.geom_xpos[camera.shapes.geoms] = shots.places[row]
        own.data.geom_xmat[camera.shapes.geoms] = shots.rotations[row].reshape(-1, 9)
        own.data.cam_xpos[index], own.data.cam_xmat[index] = (
            shots.eyes[row],
            shots.views[row].ravel(),
        )
        spent += microseconds(own.shoot, ROWS)
    own.close()
    return spent


def main(words: list[str]) -> None:
    os.environ["LP_NUM_THREADS"] = "0"  # one core each
    for samples, shadows in ((1, 0), (2, 0), (2, 1)):
        sampled = [f"robot.cameras.{name}.samples={samples}" for name in ("front", "wrist")]
        sampled += [f"robot.cameras.{name}.fps=null" for name in ("front", "wrist")]
        robot = posed([*sampled, f"robot.looks.shadows={shadows}", *words])
        for name, settings in robot.cameras.items():
            camera = robot.mounted[name]
            with patch.object(camera.renderer, "draw", wraps=camera.renderer.draw) as spy:
                robot.step(np.tile(robot.home, (ROWS, 1)))
            (shots,) = spy.call_args.args
            fast = microseconds(partial(camera.renderer.draw, shots), ROWS)
            slow = by_opengl(camera, name, shots, settings.size[0] * samples, bool(shadows))
            print(
                f"{name}, {samples**2} samples a pixel, shadows {bool(shadows)}: {fast:.1f} µs "
                f"against {slow:.0f} µs, {slow / fast:.1f} times as fast"
            )


if __name__ == "__main__":
    main(sys.argv[1:])
