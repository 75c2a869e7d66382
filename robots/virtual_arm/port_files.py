"""The files that a virtual arm makes in its folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

ARM_ID = "virtual"  # names its calibration file
PORT_FILE, BUS_LOG_FILE = "port", "bus.jsonl"


def robot_overrides(folder: Path, scene: Mapping[str, Any] | None = None) -> list[str]:
    """The settings that point `check` and `attach` at the virtual arm in `folder`."""
    where: dict[str, Any] = {"port": folder / PORT_FILE, "id": ARM_ID, "calibration_dir": folder}
    if scene:
        where["judge"] = f"{{_target_:robots.virtual_arm.judge.VirtualJudge,folder:'{folder}'}}"
        if steps := scene.get("episode_steps"):
            where["time_limit"] = steps
        for name in (name for name, camera in scene["cameras"].items() if camera is not None):
            camera = f"type:virtual,folder:'{folder}',name:{name},width:640,height:480,fps:10"
            where[f"cameras.{name}"] = f"{{{camera}}}"
    return ["robot=so101_real", *(f"robot.{key}={value}" for key, value in where.items())]
