"""The cube and the bin in front of a virtual arm."""

import json
import multiprocessing
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from robots.errors import InputError, RunError
from robots.recipe import Recipe
from robots.so101.lift import Lift
from robots.so101.single_arm import SingleArm
from robots.spec import ENVIRONMENT_STATE, STATE
from robots.task import DEFAULT_TASK
from robots.virtual_arm.filming import film
from robots.virtual_arm.room import room_model
from robots.virtual_arm.shared import SPEC_FILE, Film, board

PERIOD = 0.006  # seconds of quiet on the bus, after which the table is tended


class Table:
    """`scene` is the config of a twin. Only its props, rules and cameras' mounts are taken."""

    def __init__(self, scene: Mapping[str, Any], meshes: Path | None) -> None:
        recipe = Recipe.from_json(scene)
        if not issubclass(recipe.resolve(object), Lift):
            raise InputError(f"scene: {recipe.target} has no cube. Choose so101_lift_camera.")
        self.twin: Lift = recipe.build(Lift, 1)
        self._room = room_model(self.twin, meshes)

    def open(self, folder: Path, arm: SingleArm) -> None:
        self._arm, self._board = arm, board(folder, create=True)
        self._board["asked"] = 1
        (folder / SPEC_FILE).write_text(json.dumps(self.twin.spec.to_json()))
        for name in self.twin.cameras:
            Film(folder, name, create=True)
        # Apart, since a frame takes longer to draw than the driver waits for an answer.
        self._filming = multiprocessing.get_context("spawn").Process(
            target=film, args=(self._room, list(self.twin.cameras), folder), daemon=True
        )
        self.tend()
        self._filming.start()

    def tend(self) -> None:
        """Lay the props out if the judge has asked, and tell it and the cameras where all is."""
        shared, data, twin = self._board, self._arm.data, self.twin
        if self._filming.exitcode:
            raise RunError("The virtual arm's cameras have failed; see above.")
        if (asked := int(shared["asked"])) != shared["laid"]:
            data.qpos[6:], data.mocap_pos[:] = twin.props(int(shared["seed"]), DEFAULT_TASK)
            data.qvel[6:] = 0
            shared["laid_at"], shared["laid"] = time.monotonic(), asked
        poses = np.concatenate((data.qpos, data.mocap_pos.ravel(), data.mocap_quat.ravel()))
        shared["poses"][: len(poses)] = poses
        truth, shared["reward"], shared["success"] = twin.verdict(data.qpos, data.mocap_pos)
        shared["readings"], (environment,) = truth[STATE][0], truth[ENVIRONMENT_STATE]
        shared["environment"][: len(environment)] = environment

    def close(self) -> None:
        self._filming.kill()
        self._filming.join()
