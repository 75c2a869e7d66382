"""Four-step tasks that differ in their spaces. Each asks a question, and a right answer pays 1."""

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Tuple
from gymnasium.wrappers import NormalizeObservation, NormalizeReward

LENGTH = 4
SIGNAL = Box(-1, 1, (1,))
BYTES = (0, 255)


class Quiz(gymnasium.Env):
    def __init__(self, shown, answers, is_right=lambda question, answer: True):
        self.observation_space, self.action_space, self.is_right = shown, answers, is_right

    def reset(self, *, seed=None, options=None):
        np.random.RandomState(seed)  # as old tasks do, which takes 32 bits
        self.observation_space.seed(seed)
        return self._ask(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        reward = float(self.is_right(self.question, action))
        return self._ask(), reward, False, False, {}

    def _ask(self):
        self.question = self.observation_space.sample()
        return self.question


class Unseeded(Quiz):
    def step(self, action):
        question, _, *rest = super().step(action)
        return question, np.random.random(), *rest  # noqa: NPY002


QUIZZES = {
    "clashing_keys": lambda: Quiz(
        Dict(agent_pos=Discrete(2), state=Discrete(2)),
        Discrete(2),
        lambda q, a: a == q["agent_pos"],
    ),
    "board": lambda: Quiz(Box(0, 1, (2, 3), np.uint8), Discrete(2), lambda q, a: a == q[1, 2]),
    "whole": lambda: Quiz(SIGNAL, Box(0, 1, (1,), np.int16), lambda _, a: a[0] == 1),
    "floor": lambda: Quiz(SIGNAL, Box(20, np.inf, (1,)), lambda _, a: a[0] > 21.5),
    "any_size": lambda: Quiz(SIGNAL, Box(-3e38, 3e38, (1,)), lambda _, a: 0.3 < a[0] < 5),
    "held": lambda: Quiz(
        SIGNAL, Box(np.float32([0, 3]), np.float32([8, 3])), lambda _, a: a[0] > 5
    ),
    "from_minus_two": lambda: Quiz(Discrete(3), Discrete(3, start=-2), lambda q, a: a == q - 2),
    "switches": lambda: Quiz(MultiBinary(2), MultiBinary(2), lambda q, a: (a == q).all()),
    "arm_and_grip": lambda: Quiz(
        Tuple([SIGNAL, Discrete(2)]),
        Dict(arm=Box(0.1, 0.7, (1,), np.float64), grip=Discrete(2)),
        lambda q, a: a["grip"] == q[1],
    ),
    "float_picture": lambda: Quiz(Box(0, 1, (20, 24, 3)), SIGNAL),
    "stack": lambda: Quiz(Box(*BYTES, (2, 20, 24, 3), np.uint8), SIGNAL),
    "grey": lambda: Quiz(Box(*BYTES, (20, 24), np.uint8), Discrete(2)),
    "planes": lambda: Quiz(Box(*BYTES, (3, 20, 24), np.uint8), Box(-1, 1, (2, 2))),
    "scan": lambda: Quiz(Box(*BYTES, (4, 720), np.uint8), SIGNAL),
    "unseeded": lambda: Unseeded(SIGNAL, SIGNAL),
    "normalised": lambda: NormalizeReward(NormalizeObservation(Quiz(SIGNAL, SIGNAL))),
}
for name, make in QUIZZES.items():
    gymnasium.register(f"quiz_{name}-v0", make, max_episode_steps=LENGTH)
