"""What was chosen for a robot: in words for its user, and as data for its controller."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python

from robots.mjcf.entries import Entry
from robots.mjcf.observing import Observer
from robots.mjcf.settings import MjcfSettings
from robots.mjcf.simulation import Simulation


def findings_of(sim: Simulation, settings: MjcfSettings) -> tuple[str, ...]:
    """Each line begins with the setting that overrides it."""
    anatomy, model, lines = sim.anatomy, sim.model, []
    if anatomy.base is not None:
        lines.append(f"robot.base: {model.body(anatomy.base).name}, {anatomy.mass:.3g} kg in all")
    if anatomy.feet:
        lines.append(f"robot.feet: {', '.join(foot.geom for foot in anatomy.feet)}")
    standing = f", standing {anatomy.height:.3g} m high" if anatomy.feet else ""
    lines.append(f"robot.pose: {anatomy.pose_source}{standing}: {_numbers(sim.pose)}")
    if settings.action.mode == "file":
        return (*lines, f"robot.action.mode: the file's {', '.join(sim.actuation.actuators)}")
    lines.append(f"robot.action.joints: {', '.join(_joint_names(sim))}")
    for key, gains in _gains(sim).items():
        if any(gains):
            lines.append(f"robot.action.{key}: {_numbers(gains)}")
    return tuple(lines)


def setup_of(
    sim: Simulation,
    settings: MjcfSettings,
    terms: Mapping[str, Mapping[str, Entry]],
    observer: Observer,
) -> dict[str, Any]:
    observations = {
        name: dict(entry.arguments)
        | {
            "term": entry.options.term,
            "scale": entry.options.scale,
            "feature": observer.feature_of(name),
        }
        for name, entry in terms["observations"].items()
    }
    mirrors = {key: part.mirror() for key, part in observer.elements.items()}
    mirrors["action"] = sim.action_elements.mirror()
    setup = {
        "mode": settings.action.mode,
        "joints": _joint_names(sim),
        "pose": sim.pose.tolist(),
        "height": sim.anatomy.height,
        **({} if settings.action.mode == "file" else _gains(sim)),
        "observations": observations,
        "mirror": {key: mirror for key, mirror in mirrors.items() if mirror},
    }
    return to_jsonable_python(setup, inf_nan_mode="strings", fallback=repr)


def _joint_names(sim: Simulation) -> list[str]:
    return [sim.model.joint(joint).name for joint in sim.joints]


def _gains(sim: Simulation) -> dict[str, list[float]]:
    bias = np.array([sim.model.actuator(name).biasprm for name in sim.actuation.actuators])
    return {"stiffness": (0 - bias[:, 1]).tolist(), "damping": (0 - bias[:, 2]).tolist()}


def _numbers(values: Sequence[float] | np.ndarray) -> str:
    words = [f"{round(value, 4) + 0:.3g}" for value in values]
    return words[0] if len(set(words)) == 1 else f"[{', '.join(words)}]"
