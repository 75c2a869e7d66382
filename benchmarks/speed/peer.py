"""What the peers share: the task, Greenroom's network, and logs in Greenroom's format.

They are handed plain settings, so that none of their time goes to composing a config.
"""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import gymnasium
import torch
from torch import Tensor, nn

from policies.encoder import ImageEncoder
from policies.network_settings import NetworkSettings
from robots.gym import make_environment


@dataclass(frozen=True)
class Job:
    run_dir: str
    task: str
    seed: int
    budget: int
    envs: int
    steps: int
    learner: dict[str, Any]
    policy: dict[str, Any]
    processes: int  # that step environments; 0 steps them in the learner's
    threads: int  # of the learner

    @classmethod
    def from_arguments(cls) -> Self:
        job = cls(**json.loads(sys.argv[1]))
        Path(job.run_dir).mkdir()
        torch.set_num_threads(job.threads)
        return job

    def environment(self) -> gymnasium.Env:
        return _Logged(make_environment(self.task), Path(self.run_dir, "episodes.jsonl"))

    def log_update(self, step: int) -> None:
        with Path(self.run_dir, "metrics.jsonl").open("a") as log:
            log.write(json.dumps({"step": step}) + "\n")


class PixelFeatures(nn.Module):
    """The state beside the encoded image, as Greenroom's network has them."""

    def __init__(self, image: tuple[int, ...], state: int, policy: dict[str, Any]) -> None:
        super().__init__()
        self.image = ImageEncoder(image, NetworkSettings(**policy))
        self.size = state + policy["image_features"]

    def forward(self, state: Tensor, image: Tensor) -> Tensor:
        return torch.cat([state, self.image(image)], -1)


class _Logged(gymnasium.Wrapper):
    def __init__(self, env: gymnasium.Env, path: Path) -> None:
        super().__init__(env)
        self._log, self._return = path.open("ab", buffering=0), 0.0

    def step(self, action: Any) -> tuple[Any, ...]:
        _, reward, terminated, truncated, _ = step = self.env.step(action)
        self._return += float(reward)
        if terminated or truncated:
            self._log.write(b'{"return": %f}\n' % self._return)
            self._return = 0.0
        return step
