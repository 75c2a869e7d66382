"""A point that must go to its goal, and an expert that any network can learn."""

import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

from robots.expert import Expert
from robots.spec import STATE
from tests.running import QUIET

GOAL = "observation.goal"
LENGTH = 8
ROBOT = ["robot=gym", "robot.id=tests.imitation.homing:Homing-v0"]
EXPERT = "expert._target_=tests.imitation.homing.HomingExpert"
ROUNDS = ["rollout={envs:4,shard_size:2,steps:16}"]


class Homing(gymnasium.Env):
    """While the file `gate` exists, no episode after the third gets past its first step."""

    observation_space = spaces.Dict(agent_pos=spaces.Box(-9, 9, (2,)), goal=spaces.Box(-1, 1, (2,)))
    action_space = spaces.Box(-1, 1, (2,))

    def __init__(self, gate=None, pay=1):
        self.gate, self.pay, self.episodes = gate, pay, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.goal = self.np_random.uniform(-1, 1, (2, 2))
        self.goal = np.array((options or {}).get("goal", self.goal))
        self.steps, self.episodes = 0, self.episodes + 1
        return {"agent_pos": self.position, "goal": self.goal}, {}

    def step(self, action):
        while self.gate and self.episodes > 3 and Path(self.gate).exists():
            time.sleep(0.01)
        self.position, self.steps = self.position + 0.5 * action, self.steps + 1
        distance = float(np.linalg.norm(self.goal - self.position))
        seen = {"agent_pos": self.position, "goal": self.goal}
        info = {"is_success": distance < 0.15}
        return seen, -self.pay * distance, False, self.steps == LENGTH, info


class HomingExpert(Expert):
    def act(self, observation):
        return np.clip(observation[GOAL] - observation[STATE], -1, 1)


def record_words(*words):
    return ["record", *QUIET, "cluster=inline", *map(str, words)]


gymnasium.register("Homing-v0", Homing)
