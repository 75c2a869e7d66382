"""Plays fixed episodes with one snapshot, deterministically."""

from dataclasses import dataclass

import numpy as np

from evaluators.video import Film
from policies.pilot import Pilot
from policies.snapshot import Snapshot
from replay.rollout import Outcome
from robots.episodes import Episodes
from robots.errors import TaskError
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
        self._steps_taken = 0

    def pulse(self) -> int:
        """Changes as long as work goes on. Called from another thread."""
        return self._steps_taken

    def play(self, snapshot: Snapshot, block: range, video: bool = False) -> Played:
        plan, size = self._plan, len(block)
        if size not in self._robots:
            self._robots[size] = plan.robot.build(Robot, size)
        episodes, pilot = Episodes(self._robots[size], plan.tasks), Pilot(snapshot)
        seeds = np.array([derive_seed(plan.seed, "evaluate", episode) for episode in block])
        tasks = np.array(block) % len(plan.tasks)
        film = Film(episodes.robot) if video else None
        outcomes: dict[int, Outcome] = {}
        starting = np.arange(size)
        while len(outcomes) < size:
            # A row that has finished plays again, unscored, until the slowest is done.
            if len(starting):
                episodes.start(starting, seeds[starting].tolist(), tasks[starting].tolist())
            if film and 0 not in outcomes:
                film.shoot()
            prediction = pilot.act(episodes.observation, episodes.lengths == 0, None)
            step = episodes.step(prediction.actions[:, 0])
            for row, fault in episodes.faults(step).items():
                raise TaskError(f"episode {block[row]}, step {episodes.lengths[row]}: {fault}")
            starting = np.flatnonzero(step.terminated | step.truncated)
            for row in starting.tolist():
                outcomes.setdefault(row, Outcome.of(episodes, row, step))
            self._steps_taken += 1
        ordered = [outcomes[row] for row in range(size)]
        return Played(ordered, film.finish(), film.error) if film else Played(ordered)

    def close(self) -> None:
        while self._robots:
            self._robots.popitem()[1].stop()
