"""LeRobot's robots and teleoperators, plug-ins included, built from plain settings.

Importing LeRobot takes seconds, so nothing here does until it is called.
"""

import dataclasses
import importlib
import pkgutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from robots.errors import InputError, suggest
from robots.hardware.settings import HardwareSettings
from robots.paths import user_path


def build_robot(settings: HardwareSettings) -> Any:
    """LeRobot's robot, not yet connected."""
    from lerobot.cameras import CameraConfig
    from lerobot.robots import RobotConfig, make_robot_from_config

    for name, camera in settings.cameras.items():
        if camera["type"] == "virtual":
            importlib.import_module("robots.virtual_arm.camera")  # which registers it
        _config_class(CameraConfig, "lerobot.cameras", camera["type"], f"robot.cameras.{name}")
    named = {key: getattr(settings, key) for key in ("port", "id", "calibration_dir", "cameras")}
    values = {key: value for key, value in named.items() if value} | settings.options
    kind = _config_class(RobotConfig, "lerobot.robots", settings.type, "robot")
    return make_robot_from_config(_decode(kind, values, "robot"))


def build_teleoperator(section: Mapping[str, Any]) -> Any:
    """LeRobot's teleoperator, not yet connected."""
    from lerobot.teleoperators import TeleoperatorConfig, make_teleoperator_from_config

    values = {key: value for key, value in section.items() if value is not None}
    if values.get("type") == "scripted":
        importlib.import_module("robots.virtual_arm.teleoperator")  # which registers it
    kind = _config_class(
        TeleoperatorConfig, "lerobot.teleoperators", values.pop("type", ""), "teleop"
    )
    config = _decode(kind, values, "teleop")
    try:
        return make_teleoperator_from_config(config)
    except ImportError as error:
        raise InputError(f"teleop.type={section['type']} lacks a package: {error}") from error


def parts(device: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """A device and those inside it, each with what comes before its motors' names."""
    from lerobot.robots import Robot
    from lerobot.teleoperators import Teleoperator

    yield prefix, device
    for name, inner in list(vars(device).items()):
        if isinstance(inner, Robot | Teleoperator):
            yield from parts(inner, prefix + name.removesuffix("arm"))


def buses(device: Any) -> list[tuple[str, Any]]:
    """The serial servo buses of a device. These can be opened without torque coming on."""
    from lerobot.motors import SerialMotorsBus

    return [
        (prefix, bus)
        for prefix, part in parts(device)
        for bus in vars(part).values()
        if isinstance(bus, SerialMotorsBus)
    ]


@cache
def _register_plugins() -> None:
    from lerobot.utils.import_utils import register_third_party_plugins

    register_third_party_plugins()


def _config_class(registry: Any, package: str, kind: str, key: str) -> type:
    """A config class is known only once its module is imported, so try the likeliest first."""
    _register_plugins()
    found = pkgutil.iter_modules(importlib.import_module(package).__path__)
    names = [module.name for module in found if module.ispkg]
    for name in sorted(names, key=lambda name: name[:2] != kind[:2]):
        if kind in registry.get_known_choices():
            break
        with suppress(ImportError):  # another robot's SDK need not be installed
            importlib.import_module(f"{package}.{name}")
    known = registry.get_known_choices()
    if kind not in known:
        raise InputError(f"LeRobot knows no {key}.type={kind}. {suggest(kind, known)}")
    return known[kind]


def _decode(kind: type, values: Mapping[str, Any], key: str) -> Any:
    import draccus

    fields = {field.name: field for field in dataclasses.fields(kind)}
    for name in values.keys() - fields.keys():
        raise InputError(f"{kind.__name__} has no {name} for {key}. {suggest(name, fields)}")
    for name, field in fields.items():
        if name not in values and field.default is field.default_factory is dataclasses.MISSING:
            hint = " `lerobot-find-port` finds it." if name == "port" else ""
            raise InputError(f"{key}.{name} must be given.{hint}")
        if isinstance(arm := values.get(name), Mapping) and arm.get("port", "") is None:
            section = "robot.options" if key == "robot" else key
            raise InputError(f"{section}.{name}.port must be given. `lerobot-find-port` finds it.")
    if folder := values.get("calibration_dir"):  # LeRobot would make a folder named ~
        values = {**values, "calibration_dir": str(user_path(folder))}
    try:
        return draccus.decode(kind, dict(values))
    except (draccus.utils.DraccusException, ValueError) as error:
        raise InputError(f"LeRobot refuses the settings under {key}: {error}") from error
