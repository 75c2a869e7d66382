"""Puts a virtual arm's props back, and takes its word for reward and success."""

from functools import cached_property
from pathlib import Path

import numpy as np

from robots.hardware.judges import Judge, Verdict
from robots.spec import Arrays
from robots.task import Task
from robots.virtual_arm.shared import board, is_ready


class VirtualJudge(Judge):
    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)

    def begin(self, seed: int, task: Task) -> None:
        self._board["seed"] = seed
        self._board["asked"] += 1

    def is_ready(self) -> bool:
        return is_ready(self._board)

    def judge(self, observation: Arrays) -> Verdict:
        return Verdict(float(self._board["reward"]), bool(self._board["success"]))

    @cached_property
    def _board(self) -> np.ndarray:
        return board(self._folder)
