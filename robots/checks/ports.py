"""Settings from which a driver can be built although no port is given."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from robots.errors import InputError
from robots.hardware.calibration import loading_calibrations
from robots.hardware.drivers import build_robot
from robots.hardware.settings import HardwareSettings

NO_PORT = "no port"  # building a driver opens nothing, and a bus of this name is never opened


def with_stand_in_ports(robot: HardwareSettings) -> HardwareSettings:
    """`robot` with `NO_PORT` for each port that its driver needs and is not given."""
    robot = replace(robot, options=section_with_stand_in_ports(robot.options))
    filled = replace(robot, port=NO_PORT)
    return filled if robot.port is None and not _builds(robot) and _builds(filled) else robot


def section_with_stand_in_ports(section: Mapping[str, Any]) -> dict[str, Any]:
    """Two arms have theirs a level down."""
    filled = {
        key: section_with_stand_in_ports(value) if isinstance(value, Mapping) else value
        for key, value in section.items()
    }
    return filled | {"port": NO_PORT} if filled.get("port", NO_PORT) is None else filled


def _builds(robot: HardwareSettings) -> bool:
    try:
        with loading_calibrations():
            build_robot(robot)
    except InputError:
        return False
    return True
