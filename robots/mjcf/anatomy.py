"""A robot's base, feet and pose, worked out from its model unless the settings give them."""

from dataclasses import dataclass

import mujoco
import numpy as np

from robots.errors import InputError, about
from robots.mjcf.legs import Foot, crouch, find_feet, foot_of
from robots.mjcf.settings import MjcfSettings
from robots.model_names import by_pattern, find, names_of

_POSE_KEYFRAMES = ("home", "stand", "default", "init")


@dataclass(frozen=True)
class Anatomy:
    base: int | None  # the free body; None for a robot that is fixed to the world
    feet: tuple[Foot, ...]
    qpos: np.ndarray  # the pose; a robot with feet stands at height 0 in it
    pose_source: str
    height: float  # of the base above the soles
    mass: float

    @classmethod
    def of(cls, model: mujoco.MjModel, settings: MjcfSettings) -> "Anatomy":
        data = mujoco.MjData(model)
        with about("robot.base"):
            base = _find_base(model, settings.base)
        with about("robot.pose"):
            source = _take_pose(model, data, settings.pose)
        if base is None:
            if settings.feet or settings.collisions == "feet":
                raise InputError(
                    "The model has no body with a free joint, so it cannot stand on feet. Put "
                    "<freejoint/> in the base's <body>."
                )
            return cls(None, (), data.qpos.copy(), source or "qpos0", 0, model.body_mass.sum())
        root = model.jnt_qposadr[model.body_jntadr[base]]
        with about("robot.feet"):
            given = None if settings.feet is None else find(model, "geom", settings.feet).tolist()
        geoms = find_feet(model, data, base) if given is None else given
        if source and settings.pose is None and given is None:
            unposed = mujoco.MjData(model)
            if len(more := find_feet(model, unposed, base)) > len(geoms):  # it is not standing
                data, geoms, source = unposed, more, None
        if source is None:
            bent = settings.collisions == "feet" or given is not None
            source = "a crouch" if bent and crouch(model, data, base, geoms) else "qpos0"
        feet = tuple(foot_of(model, data, base, geom) for geom in geoms)
        if settings.collisions == "feet" and not feet:
            raise InputError("No feet were found in the model. Name their geoms in robot.feet.")
        height = max((foot.radius - foot.stance[2] for foot in feet), default=0.0)
        if feet:
            data.qpos[root + 2] = height
        return cls(base, feet, data.qpos.copy(), source, height, model.body_subtreemass[base])


def scalar_joints(model: mujoco.MjModel) -> np.ndarray:
    """The hinges and slides."""
    return np.flatnonzero(model.jnt_type >= int(mujoco.mjtJoint.mjJNT_SLIDE))


def _find_base(model: mujoco.MjModel, name: str | None) -> int | None:
    free = model.jnt_bodyid[model.jnt_type == mujoco.mjtJoint.mjJNT_FREE]
    if name is not None:
        body = int(find(model, "body", name)[0])
        if body not in free:
            those = ", ".join(model.body(other).name for other in free) or "none"
            raise InputError(f"{name} has no free joint. The bodies that have one: {those}.")
        return body
    # A free body without joints is a ball or a cube, unless nothing in the model has joints.
    roots = model.body_rootid[model.jnt_bodyid[scalar_joints(model)]]
    joints = np.bincount(roots, minlength=model.nbody)
    best = max(free, key=lambda body: joints[body], default=None)
    return int(best) if best is not None and joints[best] == joints.max() else None


def _take_pose(
    model: mujoco.MjModel, data: mujoco.MjData, pose: str | dict[str, float] | None
) -> str | None:
    """Put `data` in the pose and say where that came from. None: neither settings nor file say."""
    keyframes = names_of(model, "keyframe")
    usual = (k for w in _POSE_KEYFRAMES for k, name in enumerate(keyframes) if w in name.lower())
    key = int(find(model, "keyframe", pose)[0]) if isinstance(pose, str) else next(usual, 0)
    source = None
    if keyframes:
        data.qpos[:] = model.key_qpos[key]
        source = f"the keyframe {keyframes[key] or key}"
    if isinstance(pose, dict):
        joints = scalar_joints(model)
        names, places = [model.joint(j).name for j in joints], model.jnt_qposadr[joints]
        data.qpos[places] = by_pattern(names, "joint", pose, data.qpos[places])
        for joint in joints[model.jnt_limited[joints].astype(bool)]:
            (low, high), value = model.jnt_range[joint], data.qpos[model.jnt_qposadr[joint]]
            if not low - 1e-3 <= value <= high + 1e-3:
                raise InputError(
                    f"{model.joint(joint).name} would be at {value:g}, outside its range of "
                    f"{low:.3g} to {high:.3g}. Angles are in radians."
                )
        source = "robot.pose"
    return source
