"""A policy in MuJoCo's own viewer, with its velocity command on the keys."""

import itertools
import logging
import os
import sys
import threading
import time

import glfw
import mujoco
import mujoco.viewer
import numpy as np

from evaluators.evaluator import EvaluationPlan
from policies.episode_loop import EpisodeLoop
from policies.runner import PolicyRunner
from policies.snapshot import Snapshot
from robots.episodes import Episodes
from robots.errors import InputError
from robots.mjcf.robot import MjcfRobot
from robots.mjcf.terms.commands import VELOCITY
from robots.robot import Robot
from robots.seeds import derive_seed
from robots.wrapper import unwrapped

log = logging.getLogger(__name__)

# What a press adds to (ahead, left, turn). The viewer has a use of its own for every letter.
_STEPS = {
    glfw.KEY_UP: (0.1, 0, 0),
    glfw.KEY_DOWN: (-0.1, 0, 0),
    glfw.KEY_HOME: (0, 0.1, 0),
    glfw.KEY_END: (0, -0.1, 0),
    glfw.KEY_LEFT: (0, 0, 0.2),
    glfw.KEY_RIGHT: (0, 0, -0.2),
}
_HELP = "Up and Down: ahead. Left and Right: turn. Home and End: sideways. Enter: stand."


class Keys:
    def __init__(self) -> None:
        self.velocity = np.zeros(3)

    def press(self, key: int) -> None:
        if key in _STEPS or key == glfw.KEY_ENTER:
            total = (self.velocity + _STEPS[key]).round(6) if key in _STEPS else np.zeros(3)
            self.velocity = total + 0.0
            log.info("Ahead %.1f m/s, left %.1f m/s, turning %.1f rad/s.", *self.velocity)


def view(plan: EvaluationPlan, snapshot: Snapshot) -> None:
    """In real time, until the window is closed."""
    robot = plan.robot.build(Robot, 1)
    bare = unwrapped(robot)
    if not isinstance(bare, MjcfRobot):
        raise InputError("viewer=true needs robot=mujoco. For any other, use video=FILE.mp4.")
    if sys.platform == "linux" and not (os.getenv("DISPLAY") or os.getenv("WAYLAND_DISPLAY")):
        raise InputError("viewer=true needs a screen, and DISPLAY is not set. Use video=FILE.mp4.")
    loop = EpisodeLoop(Episodes(robot, plan.tasks), PolicyRunner(snapshot, plan.device))
    steered = [name for name, kind in bare.scheduler.kinds.items() if kind == VELOCITY]
    keys, stage, sim = Keys(), bare.stage, bare.sim
    if steered:
        log.info(_HELP)
    data, others = mujoco.MjData(stage.model), set(threading.enumerate())
    numbers, ended = itertools.count(), True
    window = mujoco.viewer.launch_passive(
        stage.model,
        data,
        key_callback=keys.press if steered else None,
        show_left_ui=False,
        show_right_ui=False,
    )
    try:
        stage.frame(window.cam)
        while window.is_running():
            due = time.monotonic() + sim.dt
            if ended:
                n = next(numbers)
                seed = derive_seed(plan.seed, "evaluate", n)
                loop.episodes.start(np.array([0]), [seed], [n % len(plan.tasks)])
            for name in steered:
                bare.scheduler.hold(name, 0, keys.velocity)
            step = loop.step(None).step
            # Whoever steers is not interrupted by the time limit.
            ended = bool(step.terminated[0] or (step.truncated[0] and not steered))
            with window.lock():
                stage.show(data, window.cam, window.user_scn, 0)
            window.sync()
            time.sleep(max(due - time.monotonic(), 0))
    finally:
        window.close()
        for thread in set(threading.enumerate()) - others:  # or GLFW is ended under it at exit
            thread.join(5)
        robot.stop()
