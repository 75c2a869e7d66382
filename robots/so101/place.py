"""The place task on the twin: pick the cube up and leave it in a bin."""

from dataclasses import replace
from typing import Any

import numpy as np

from robots.seeds import derive_rng
from robots.settings.validation import validated
from robots.so101.lift import CUBE, ENVIRONMENT, HOLDING_DISTANCE, TOOL_TO_CUBE, Lift
from robots.so101.props import Bin
from robots.spec import ENVIRONMENT_STATE, Arrays
from robots.task import Task

BIN_REGION = np.array([[0.1, 0.2], [0.22, 0.23]])
CUBE_TO_BIN = slice(14, 16)  # in `observation.environment_state`, after the lift's


class Place(Lift):
    """Success is that the cube lies in the bin, let go, when the episode ends."""

    name = "so101_place"
    time_limit = 150
    environment = replace(
        ENVIRONMENT,
        shape=(16,),
        names=(*(ENVIRONMENT.names or ()), "cube_to_bin.x", "cube_to_bin.y"),
        units=(*(ENVIRONMENT.units or ()), "m", "m"),
    )
    bin: Bin

    def __init__(self, size: int, bin: dict[str, Any] | None = None, **settings: Any) -> None:
        self.bin = validated(Bin, bin or {}, "robot.bin.")
        super().__init__(size, **settings)

    def _set_scene(self, row: int, seed: int, task: Task) -> None:
        super()._set_scene(row, seed, task)
        self.batch.bind("mocap_pos")[row, 0, :2] = derive_rng(seed, "bin").uniform(*BIN_REGION)

    def _environment(self, rows: np.ndarray, readings: np.ndarray) -> np.ndarray:
        way = self.batch.bind("mocap_pos")[rows, 0, :2] - self.qpos[rows, 6:8]
        return np.concatenate((super()._environment(rows, readings), way), axis=1, dtype=np.float32)

    def _judge(self, observation: Arrays) -> tuple[np.ndarray, np.ndarray]:
        environment = observation[ENVIRONMENT_STATE]
        way, height = environment[:, CUBE_TO_BIN], environment[:, CUBE][:, 2]
        lies_inside = (np.abs(way) < self.bin.size / 2).all(axis=1) & (
            height < 0.6 * self.cube.size
        )
        held = np.linalg.norm(environment[:, TOOL_TO_CUBE], axis=1) < HOLDING_DISTANCE
        success = lies_inside & ~held
        carried = held * (height > self.cube.size) * (1 - np.tanh(np.hypot(*way.T) / 0.1))
        lifting, _ = super()._judge(observation)
        return np.where(success, 1.0, 0.4 * lifting + 0.3 * carried), success
