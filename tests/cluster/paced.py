"""Robots whose speed a test sets from outside, through files. What they compute is unchanged.

This file imports nothing from `tests`, so a copy of it also serves as a user's own module.
"""

import os
import time
from pathlib import Path

from robots.gym import GymRobot
from robots.locomotion import Hopper

TRAINING_SIZE = 3
ROLES = {TRAINING_SIZE: "actor", 1: "trial"}  # evaluators' robots have another size


class Paced:
    def step(self, actions):
        control, pid = Path(self.control), os.getpid()
        role = ROLES.get(self.size, "evaluator")
        (control / f"{role} {pid}").touch()
        while (control / f"hang {pid}").exists() or (control / f"hang {role}s").exists():
            time.sleep(0.05)
        start = time.perf_counter()
        if role == "actor" and (control / "hold").exists():
            time.sleep(0.02)
        step = super().step(actions)
        if (control / f"slow {pid}").exists():
            time.sleep(9 * (time.perf_counter() - start))
        return step


class Batched(Paced, Hopper):
    def __init__(self, size, control):
        super().__init__(size)
        self.control = control


class Plain(Paced, GymRobot):
    def __init__(self, size, control):
        super().__init__(size, "CartPole-v1")
        self.control = control
