"""What an action means: the file's own controls, or goals for servos that replace its actuators."""

from dataclasses import dataclass

import mujoco
import numpy as np

from robots.errors import InputError, about
from robots.mjcf.anatomy import Anatomy, scalar_joints
from robots.mjcf.settings import ActionSettings, Gain
from robots.model_names import by_pattern, names_of, select
from robots.spec import Feature

# A leg's stiffness, in N m/rad for each kg m: about the body's weight at a lever of its height.
_STIFFNESS = 9.5
_DAMPING_SECONDS = 1 / 70  # damping over stiffness
_SUFFIXES = {"position": "pos", "velocity": "vel", "torque": "torque"}
_UNITS = {"position": ("rad", "m"), "velocity": ("rad/s", "m/s"), "torque": ("N m", "N")}


@dataclass(frozen=True)
class Actuation:
    feature: Feature
    actuators: list[str]  # one for each element of the action
    joints: np.ndarray  # the driven ones; all hinges and slides, with the file's own controls
    rest: np.ndarray  # the action that holds the pose
    limits: np.ndarray  # [2, action] to which an action is clipped


def actuate(
    spec: mujoco.MjSpec, model: mujoco.MjModel, anatomy: Anatomy, action: ActionSettings
) -> Actuation:
    """Change the actuators of `spec`, of which `model` was compiled, to take such actions."""
    if action.max_step is not None and action.mode != "position":
        raise InputError("robot.action.max_step needs robot.action.mode=position.")
    if action.mode == "file":
        return _as_in_the_file(model, anatomy, action)
    by_joint = _actuators_by_joint(model)
    movable = np.array(list(by_joint) or scalar_joints(model), int)
    names = [model.joint(joint).name for joint in movable]
    if not names:
        raise InputError("The model has no hinge or slide to drive.")
    driven = _chosen(names, movable, anatomy, action.joints)
    found = np.array([_servo(model, by_joint.get(joint)) for joint in movable])
    stiffness, damping = _gains(names, anatomy, action, found[:, 0], found[:, 1])
    actuators = [model.actuator(by_joint[j]).name for j in by_joint] or names
    # In position mode, the joints that the policy does not drive are held in the pose.
    for index in range(len(names)) if action.mode == "position" else driven:
        name = actuators[index]
        actuator = spec.actuator(name) if by_joint else spec.add_actuator(name=name, target=name)
        _refit(actuator, action.mode, stiffness[index], damping[index], found[index, 2:])

    joints = movable[driven]
    rest = anatomy.qpos[model.jnt_qposadr[joints]] * (action.mode == "position")
    limits = np.full((2, len(joints)), np.inf) * [[-1], [1]]
    if action.mode == "position":
        limits = np.where(model.jnt_limited[joints], model.jnt_range[joints].T, limits)
    elif action.mode == "torque":
        limits = found[driven, 2:].T
    low, high = _action_range(action, rest, limits)
    slides = model.jnt_type[joints] == mujoco.mjtJoint.mjJNT_SLIDE
    feature = Feature(
        (len(joints),),
        names=tuple(f"{names[index]}.{_SUFFIXES[action.mode]}" for index in driven),
        units=tuple(_UNITS[action.mode][slide] for slide in slides.tolist()),
        low=tuple(low.tolist()),
        high=tuple(high.tolist()),
        max_step=None if action.max_step is None else (action.max_step,) * len(joints),
    )
    return Actuation(feature, [actuators[index] for index in driven], joints, rest, limits)


def resting_controls(model: mujoco.MjModel, qpos: np.ndarray) -> np.ndarray:
    """Those with which position servos hold `qpos`, and other actuators do nothing."""
    data = mujoco.MjData(model)
    data.qpos[:] = qpos
    mujoco.mj_fwdPosition(model, data)
    gain, bias = model.actuator_gainprm[:, 0], model.actuator_biasprm
    servos = (model.actuator_biastype == mujoco.mjtBias.mjBIAS_AFFINE) & (gain != 0)
    pull = bias[:, 0] + bias[:, 1] * data.actuator_length
    return np.divide(-pull, gain, out=np.zeros(model.nu), where=servos)


def _as_in_the_file(model: mujoco.MjModel, anatomy: Anatomy, action: ActionSettings) -> Actuation:
    for key in ("joints", "scale", "stiffness", "damping"):
        if getattr(action, key) is not None:
            raise InputError(f"robot.action.{key} needs a robot.action.mode other than file.")
    if not model.nu:
        raise InputError("The model has no actuators. Choose a robot.action.mode that adds them.")
    names, limited = names_of(model, "actuator"), model.actuator_ctrllimited
    limits = np.where(limited, model.actuator_ctrlrange.T, [[-np.inf], [np.inf]])
    low, high = map(tuple, limits.tolist())
    feature = Feature((model.nu,), names=tuple(names), low=low, high=high)
    rest = resting_controls(model, anatomy.qpos).clip(*limits)
    return Actuation(feature, names, scalar_joints(model), rest, limits)


def _actuators_by_joint(model: mujoco.MjModel) -> dict[int, int]:
    on_joints = np.flatnonzero(model.actuator_trntype == mujoco.mjtTrn.mjTRN_JOINT).tolist()
    found: dict[int, int] = {}
    for actuator in on_joints:
        joint = int(model.actuator_trnid[actuator, 0])
        if joint in found:
            name = model.joint(joint).name
            raise InputError(f"{name} has two actuators, which needs robot.action.mode=file.")
        if joint in scalar_joints(model):
            found[joint] = actuator
    return found


def _chosen(
    names: list[str], joints: np.ndarray, anatomy: Anatomy, wanted: list[str] | None
) -> np.ndarray:
    if wanted == ["legs"] and anatomy.feet:
        return np.flatnonzero(np.isin(joints, [j for foot in anatomy.feet for j in foot.joints]))
    with about("robot.action.joints"):
        return select(names, "actuated joint", wanted or "*")


def _servo(model: mujoco.MjModel, actuator: int | None) -> list[float]:
    """Stiffness, damping, and the least and most torque, as the joint feels them."""
    if actuator is None:
        return [0, 0, -np.inf, np.inf]
    own = model.actuator(actuator)
    gear, biased = own.gear[0], own.biastype[0] == mujoco.mjtBias.mjBIAS_AFFINE
    force = own.forcerange if own.forcelimited[0] else np.array([-np.inf, np.inf])
    if not biased and own.ctrllimited[0]:
        force = np.sort(own.ctrlrange * own.gainprm[0]).clip(*force)
    return [*(-own.biasprm[1:3] * gear**2 * biased), *np.sort(force * gear)]


def _gains(
    names: list[str],
    anatomy: Anatomy,
    action: ActionSettings,
    stiffness: np.ndarray,
    damping: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    def given(key: str, gain: Gain, in_file: np.ndarray, automatic: np.ndarray) -> np.ndarray:
        if gain is None:
            return in_file
        if isinstance(gain, str):
            return automatic
        with about(f"robot.action.{key}"):
            values = gain if isinstance(gain, dict) else {"*": gain}
            return by_pattern(names, "actuated joint", values, in_file)

    for_legs = np.full(len(names), round(_STIFFNESS * anatomy.mass * anatomy.height, 1))
    stiffness = given("stiffness", action.stiffness, stiffness, for_legs)
    damping = given("damping", action.damping, damping, (stiffness * _DAMPING_SECONDS).round(3))
    needed = {"position": ("stiffness", stiffness), "velocity": ("damping", damping)}
    if action.mode in needed and not needed[action.mode][1].all():
        key, gains = needed[action.mode]
        slack = ", ".join(np.array(names)[gains == 0])
        raise InputError(f"{action.mode} actions need robot.action.{key}: it is 0 for {slack}.")
    return stiffness, damping


def _refit(
    actuator: mujoco.MjsActuator, mode: str, stiffness: float, damping: float, torques: np.ndarray
) -> None:
    gain, bias = {
        "position": (stiffness, (0, -stiffness, -damping)),
        "velocity": (damping, (0, 0, -damping)),
        "torque": (1, (0, 0, 0)),
    }[mode]
    actuator.trntype, actuator.gear[0] = mujoco.mjtTrn.mjTRN_JOINT, 1
    actuator.gaintype, actuator.gainprm[0] = mujoco.mjtGain.mjGAIN_FIXED, gain
    actuator.biastype, actuator.biasprm[:3] = mujoco.mjtBias.mjBIAS_AFFINE, bias
    actuator.inheritrange, actuator.ctrllimited = 0, mujoco.mjtLimited.mjLIMITED_FALSE
    if np.isfinite(torques).all():
        actuator.forcelimited, actuator.forcerange = mujoco.mjtLimited.mjLIMITED_TRUE, torques


def _action_range(action: ActionSettings, rest: np.ndarray, limits: np.ndarray) -> np.ndarray:
    if action.scale is None:
        if action.mode != "position" and not np.isfinite(limits).all():
            raise InputError(f"robot.action.scale must give the largest {action.mode}.")
        return np.where(np.isfinite(limits), limits, np.stack((rest - np.pi, rest + np.pi)))
    # Centred on the rest, where a new policy starts. Goals past a limit are clipped to it.
    room = np.abs(limits - rest).min(axis=0).clip(action.scale / 2, action.scale)
    return np.stack((rest - room, rest + room))
