"""A scripted operator at a virtual arm, as one of LeRobot's teleoperators.

It sees the true state of the table, as a person would, and its hand is a scripted expert's.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from lerobot.teleoperators import Teleoperator, TeleoperatorConfig
from lerobot.teleoperators.utils import TeleopEvents

from robots.expert import Expert
from robots.recipe import Recipe
from robots.scripted_operator import OperatorSettings, ScriptedOperator
from robots.seeds import derive_rng
from robots.settings.validation import validated
from robots.spec import ENVIRONMENT_STATE, STATE, RobotSpec
from robots.virtual_arm.shared import SPEC_FILE, board, is_ready


@TeleoperatorConfig.register_subclass("scripted")
@dataclass(kw_only=True)
class ScriptedTeleoperatorConfig(TeleoperatorConfig):
    folder: Path
    expert: dict[str, Any]
    operator: dict[str, Any]
    noise: float = 0.0


class ScriptedTeleoperator(Teleoperator):
    config_class, name = ScriptedTeleoperatorConfig, "scripted"

    def __init__(self, config: ScriptedTeleoperatorConfig) -> None:
        config.calibration_dir = config.folder  # or LeRobot makes one in the user's home
        super().__init__(config)
        self._board, self._noise = board(config.folder), config.noise
        self._spec = RobotSpec.from_json(json.loads((config.folder / SPEC_FILE).read_bytes()))
        self._expert: Expert = Recipe.from_json(config.expert).build(Expert, self._spec)
        settings = validated(OperatorSettings, config.operator, "teleop.operator.")
        self._operator = ScriptedOperator(settings, 1)
        self._episode, self._connected = -1, False

    @property
    def action_features(self) -> dict[str, type]:
        return dict.fromkeys(self._spec.action.names or (), float)

    @property
    def feedback_features(self) -> dict[str, type]:
        return {}

    @property
    def is_connected(self) -> bool:
        return self._connected

    @property
    def is_calibrated(self) -> bool:
        return True

    def connect(self, calibrate: bool = True) -> None:
        self._connected = True

    def disconnect(self) -> None:
        self._connected = False

    def calibrate(self) -> None:
        pass

    def configure(self) -> None:
        pass

    def send_feedback(self, feedback: dict[str, Any]) -> None:
        pass

    def get_action(self) -> dict[str, float]:
        """Called once in each control period."""
        shared, (size,) = self._board.copy(), self._spec.observations[ENVIRONMENT_STATE].shape
        if shared["asked"] != self._episode or shared["unaided"] or not is_ready(shared):
            self._episode, self._rng = int(shared["asked"]), derive_rng(int(shared["seed"]), "hand")
            self._operator.begin(np.array([0]))
        self._operator.watch(shared["reward"][None], shared["success"][None] > 0)
        seen = {
            STATE: shared["readings"][None],
            ENVIRONMENT_STATE: shared["environment"][None, :size],
        }
        tremor = self._noise * self._rng.normal(scale=self._spec.action.max_step or 1)
        return dict(
            zip(self.action_features, (self._expert.act(seen)[0] + tremor).tolist(), strict=True)
        )

    def get_teleop_events(self) -> dict[TeleopEvents, bool]:
        engaged = self._operator.driving[0] and not self._board["unaided"]
        return {TeleopEvents.IS_INTERVENTION: bool(engaged)}
