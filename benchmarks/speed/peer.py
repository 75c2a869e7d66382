"""What the peers share: the task, Greenroom's network, and logs in Greenroom's format.

They are handed plain settings, so that none of their time goes to composing a config.
"""

import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, Self

import gymnasium
import torch
from torch import Tensor, nn

from policies.image_encoders import ImageEncoder
from policies.network_settings import NetworkSettings
from robots.gym import make_environment


@dataclass(frozen=True)
class Job:
    run_dir: str
    task: str | None
    robot: dict[str, Any]
    seed: int
    budget: int
    envs: int
    steps: int
    learner: dict[str, Any]
    policy: dict[str, Any]
    source: str  # of the environments: gymnasium, envpool, or Greenroom's robot
    workers: int  # Gymnasium's processes, with 0 for the learner's own; or the others' threads
    threads: int  # of the learner

    @classmethod
    def from_arguments(cls) -> Self:
        job = cls(**json.loads(sys.argv[1]))
        Path(job.run_dir).mkdir()
        torch.set_num_threads(job.threads)
        return job

    def environment(self) -> gymnasium.Env:
        return _Logged(make_environment(self.task), self.log_episode)

    def log_episode(self, total: float) -> None:
        self._episodes.write(b'{"return": %f}\n' % total)

    @cached_property
    def _episodes(self) -> BinaryIO:
        return Path(self.run_dir, "episodes.jsonl").open("ab", buffering=0)

    def log_update(self, step: int) -> None:
        with Path(self.run_dir, "metrics.jsonl").open("a") as log:
            log.write(json.dumps({"step": step}) + "\n")


class PixelFeatures(nn.Module):
    """The state beside the encoded images, as Greenroom's network has them."""

    def __init__(self, shapes: Sequence[Sequence[int]], state: int, policy: dict[str, Any]) -> None:
        super().__init__()
        self.images = nn.ModuleList(ImageEncoder(s, NetworkSettings(**policy)) for s in shapes)
        self.size = state + len(shapes) * policy["image_features"]

    def forward(self, state: Tensor, *images: Tensor) -> Tensor:
        pairs = zip(self.images, images, strict=True)
        return torch.cat([state, *(encode(image) for encode, image in pairs)], -1)


class _Logged(gymnasium.Wrapper):
    def __init__(self, env: gymnasium.Env, log: Callable[[float], None]) -> None:
        super().__init__(env)
        self._log, self._return = log, 0.0

    def step(self, action: Any) -> tuple[Any, ...]:
        _, reward, terminated, truncated, _ = step = self.env.step(action)
        self._return += float(reward)
        if terminated or truncated:
            self._log(self._return)
            self._return = 0.0
        return step
