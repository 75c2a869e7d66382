"""The delayed cue with an expert, and with the cue on a camera."""

import gymnasium
import numpy as np
from gymnasium import spaces

from robots.expert import Expert
from robots.memory_tasks import DelayedCue

DELAY = 4
ROBOT = ["robot=gym", "robot.id=tests.memory.cues:Cue-v0", "robot.privileged=[answer]"]
CAMERA = "robot.kwargs.camera=true"
EXPERT = "expert._target_=tests.memory.cues.Knowing"
GRU = ["policy=gru", "policy={memory:16,hidden:[16],channels:[4],image_features:8}"]
HISTORY = [f"policy={{history:{DELAY + 1},hidden:[16]}}"]


class Cue(DelayedCue):
    def __init__(self, camera=False):
        super().__init__(DELAY)
        self.camera = camera
        seen = {"state": spaces.Box(-1, 1, (2,)), "answer": spaces.Box(-1, 1, (1,))}
        picture = {"image": spaces.Box(0, 255, (8, 8, 3), np.uint8)} if camera else {}
        self.observation_space = spaces.Dict(seen | picture)

    def observe(self):
        cue, due = super().observe()
        seen = {"state": np.float32([cue * (not self.camera), due])}
        seen["answer"] = np.float32([self.cue * due])
        return seen | (
            {"image": np.full((8, 8, 3), 128 + 100 * cue, np.uint8)} if self.camera else {}
        )


class Knowing(Expert):
    def act(self, observation):
        return 0.8 * observation["observation.answer"]


gymnasium.register("Cue-v0", Cue, max_episode_steps=50)
