"""Plays fixed episodes with one snapshot, deterministically, and films the first."""

import io
import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from policies.episode_loop import EpisodeLoop
from policies.runner import PolicyRunner
from policies.snapshot import Snapshot
from replay.rollout import Outcome
from robots.episodes import Episodes
from robots.recipe import Recipe
from robots.robot import Robot
from robots.seeds import derive_seed
from robots.task import Task

_MOST_FPS = 30
_LONGEST_SECONDS = 20  # drawing a frame in software can take 100 ms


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
class BlockResult:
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
        recorder = VideoRecorder(episodes.robot) if video else None
        outcomes: dict[int, Outcome] = {}
        for made, finished in EpisodeLoop(episodes, self._runner).finish(block):
            outcomes |= {row: Outcome.of(episodes, row, made.step) for row in finished}
            if recorder and 0 not in outcomes:
                recorder.capture()
            self._steps_taken += 1
        ordered = [outcomes[row] for row in range(size)]
        return (
            BlockResult(ordered, recorder.finish(), recorder.error)
            if recorder
            else BlockResult(ordered)
        )

    def close(self) -> None:
        while self._robots:
            self._robots.popitem()[1].stop()


class VideoRecorder:
    """Begins with the robot as it is now.

    A failure to draw is kept in `error`: it must not cost the score.
    """

    def __init__(self, robot: Robot) -> None:
        self.error: str | None = None
        self._robot = robot
        fps = robot.spec.fps or _MOST_FPS
        self._stride = math.ceil(fps / _MOST_FPS - 1e-6)
        self._rate = Fraction(fps / self._stride).limit_denominator(100)
        self._steps = 0
        self._file = io.BytesIO()
        self._stream: Any = None
        self.capture()

    def capture(self) -> None:
        """Call after each step."""
        frame, skipped = divmod(self._steps, self._stride)
        self._steps += 1
        if not (self.error or skipped or frame >= _LONGEST_SECONDS * self._rate):
            try:
                self._encode(self._robot.render(0))
            except Exception as error:
                self.error = str(error) or type(error).__name__

    def finish(self) -> bytes | None:
        if self.error:
            return None
        self._stream.container.mux(self._stream.encode())
        self._stream.container.close()
        return self._file.getvalue()

    def _encode(self, image: np.ndarray) -> None:
        import av

        height, width = (side // 2 * 2 for side in image.shape[:2])  # H.264 wants even sides
        if self._stream is None:
            container = av.open(self._file, "w", format="mp4")
            self._stream = container.add_stream("libx264", self._rate, {"preset": "veryfast"})
            self._stream.height, self._stream.width = height, width
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image[:height, :width]), "rgb24")
        self._stream.container.mux(self._stream.encode(frame))
