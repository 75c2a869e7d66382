"""Plays fixed episodes with one snapshot, deterministically, and films the first few."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from evaluators.video import VideoRecorder, joined
from policies.episode_loop import EpisodeLoop
from policies.runner import PolicyRunner
from policies.snapshot import Snapshot
from replay.marginal import Marginal
from replay.rollout import Outcome
from robots.episodes import Episodes
from robots.metrics import sum_episode_metrics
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
    video_episodes: int = 1  # a video shows the first so many
    marginal: Marginal | None = None  # its coverage joins each episode's metrics

    def blocks(self) -> list[range]:
        """Episodes that are played as one batch, so that who plays them changes no rounding."""
        every = range(self.episodes)
        return [every[first : first + self.block_size] for first in every[:: self.block_size]]


@dataclass(frozen=True)
class BlockResult:
    outcomes: list[Outcome]  # in the order of the block
    videos: tuple[bytes, ...] = ()  # an mp4 of each episode that was filmed
    video_error: str | None = None
    visited: tuple[np.ndarray, ...] = ()  # with a marginal, each episode's points, [length, n]


def video_of(played: Sequence[BlockResult]) -> tuple[bytes | None, str | None]:
    """All the episodes that were filmed as one mp4, or why there is none."""
    if errors := [block.video_error for block in played if block.video_error]:
        return None, errors[0]
    return joined([video for block in played for video in block.videos]), None


class Evaluator:
    def __init__(self, plan: EvaluationPlan) -> None:
        self._plan = plan
        self._robots: dict[int, Robot] = {}  # by size: the last block may be smaller
        self._runner: PolicyRunner | None = None
        self._steps_taken = 0

    def pulse(self) -> int:
        """Changes as long as work goes on. Called from another thread."""
        return self._steps_taken

    def play(self, snapshot: Snapshot, block: range, video: bool = False) -> BlockResult:
        """Only the first snapshot that an evaluator gets needs its frozen weights."""
        plan, size = self._plan, len(block)
        if size not in self._robots:
            self._robots[size] = plan.robot.build(Robot, size)
        self._runner = self._runner or PolicyRunner(snapshot, plan.device)
        self._runner.load(snapshot)
        episodes = Episodes(self._robots[size], plan.tasks)
        seeds = [derive_seed(plan.seed, "evaluate", episode) for episode in block]
        episodes.start(np.arange(size), seeds, [episode % len(plan.tasks) for episode in block])
        filmed = [row for row, n in enumerate(block) if video and n < plan.video_episodes]
        recorders = {row: VideoRecorder(episodes, row, snapshot.inputs) for row in filmed}
        outcomes: dict[int, Outcome] = {}
        reported, points = [], []
        for made, finished in EpisodeLoop(episodes, self._runner).finish(block):
            reported.append(made.step.metrics)
            if plan.marginal:
                points.append(plan.marginal.visited(made.step.observation))
            outcomes |= {row: Outcome.of(episodes, row, made.step) for row in finished}
            for row in sorted(recorders.keys() - outcomes.keys()):
                recorders[row].capture()
            self._steps_taken += 1
        sums = sum_episode_metrics(reported, [outcomes[row].length for row in range(size)])
        visited: tuple[np.ndarray, ...] = ()
        if plan.marginal:
            paths = np.stack(points, 1)
            visited = tuple(paths[row, : outcomes[row].length] for row in range(size))
            sums = [{**sums[row], **plan.marginal.coverage(visited[row])} for row in range(size)]
        ordered = [replace(outcomes[row], metrics=sums[row]) for row in range(size)]
        videos = tuple(filter(None, (recorder.finish() for recorder in recorders.values())))
        error = next((recorder.error for recorder in recorders.values() if recorder.error), None)
        return BlockResult(ordered, videos, error, visited)

    def close(self) -> None:
        while self._robots:
            self._robots.popitem()[1].stop()
