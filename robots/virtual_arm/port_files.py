"""The files that a virtual arm makes in its folder."""

from pathlib import Path

ARM_ID = "virtual"  # names its calibration file
PORT_FILE, BUS_LOG_FILE = "port", "bus.jsonl"


def robot_overrides(folder: Path) -> list[str]:
    """The settings that point `check` and `attach` at the virtual arm in `folder`."""
    where = {"port": folder / PORT_FILE, "id": ARM_ID, "calibration_dir": folder}
    return ["robot=so101_real", *(f"robot.{key}={value}" for key, value in where.items())]
