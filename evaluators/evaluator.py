"""Plays fixed episodes with one snapshot, deterministically."""

from dataclasses import dataclass

import numpy as np

from evaluators.video import VideoRecorder
from policies.episode_loop import EpisodeLoop
from policies.runner import PolicyRunner
from policies.snapshot import Snapshot
from replay.rollout import Outcome
from robots.episodes import Episodes
from robots.recipe import Recipe
from robots.robot import Robot
from robots.seeds import derive_seed
from robots.task import Task


@dataclass(frozen=True)
class EvaluationPlan:
    """Episode i plays task i % len(tasks), from a start that the seed and i fix."""

    robot: Recipe
    tasks: tuple[Task, ...]
    seed: int
    episodes: int
    block_size: int
    device: str = "cpu"

    def blocks(self) -> list[range]:
        """Episodes that are played as one batch, so that who plays them changes no rounding."""
        every = range(self.episodes)
        return [every[first : first + self.block_size] for first in every[:: self.block_size]]


@dataclass(frozen=True)
class Played:
    outcomes: list[Outcome]  # in the order of the block
    video: bytes | None = None  # an mp4 of its first episode
    video_error: str | None = None


class Evaluator:
    def __init__(self, plan: EvaluationPlan) -> None:
        self._plan = plan
        self._robots: dict[int, Robot] = {}  # by size: the last block may be smaller
        self._runner: PolicyRunner | None = None
        self._steps_taken = 0

    def pulse(self) -> int:
        """Changes as long as work goes on. Called from another thread."""
        return self._steps_taken

    def play(self, snapshot: Snapshot, block: range, video: bool = False) -> Played:
        """Only the first snapshot that an evaluator gets needs its frozen weights."""
        plan, size = self._plan, len(block)
        if size not in self._robots:
            self._robots[size] = plan.robot.build(Robot, size)
        self._runner = self._runner or PolicyRunner(snapshot, plan.device)
        self._runner.load(snapshot)
        episodes = Episodes(self._robots[size], plan.tasks)
        seeds = [derive_seed(plan.seed, "evaluate", episode) for episode in block]
        episodes.start(np.arange(size), seeds, [episode % len(plan.tasks) for episode in block])
        recorder = VideoRecorder(episodes.robot) if video else None
        outcomes: dict[int, Outcome] = {}
        for made, finished in EpisodeLoop(episodes, self._runner).finish(block):
            outcomes |= {row: Outcome.of(episodes, row, made.step) for row in finished}
            if recorder and 0 not in outcomes:
                recorder.capture()
            self._steps_taken += 1
        ordered = [outcomes[row] for row in range(size)]
        return Played(ordered, recorder.finish(), recorder.error) if recorder else Played(ordered)

    def close(self) -> None:
        while self._robots:
            self._robots.popitem()[1].stop()
