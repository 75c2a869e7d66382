"""A two-armed bandit whose better arm only its rewards give away."""

import gymnasium
import numpy as np
from gymnasium import spaces

ROBOT = ["robot=gym", "robot.id=tests.meta.bandit:Bandit-v0"]
TASKS = [
    "tasks.trial=3",
    "tasks.train=[{id:a,params:{side:-1}},{id:b,params:{side:1}}]",
    "tasks.test=[{id:c,params:{side:-2}},{id:d,params:{side:2}}]",
]


class Bandit(gymnasium.Env):
    """The first step's sign is paid 1 if it is the task's. A second step pays nothing.

    So when an episode begins, the last reward says nothing: it takes a memory to do better than
    a guess, and only from the second episode on.
    """

    observation_space = spaces.Box(0, 2, (1,))
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side, self.steps = options["side"], 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        reward = float(self.steps == 1 and action[0] * self.side > 0)
        return np.float32([self.steps]), reward, self.steps == 2, False, {}


gymnasium.register("Bandit-v0", Bandit, max_episode_steps=2)
