"""The SO-101 on its table as a MuJoCo model, built from primitives."""

import mujoco
import numpy as np

from robots.so101.hull import BOXES
from robots.so101.kinematics import FPS, LIMITS_V1, LINKS, TOOL_POINT
from robots.so101.servo import Servo

SUBSTEPS = 4  # physics steps in one control step

LINK_INERTIA = 1e-4  # kg m², an order of magnitude: the servo's armature is 260 times that

_RIGID = (0.99, 0.999, 0.001, 0.5, 2)  # a solimp
_UNDRAWN = 3  # a geom group

# Each jaw's gripping end is a box: its body, centre, half sizes and turn about z in degrees. The
# inner faces meet at the tips, and are parallel when 3 cm apart.
JAWS = {
    "fixed_jaw": ("wrist_roll", (-0.012, 0, -0.076), (0.004, 0.008, 0.025), 0),
    "moving_jaw": ("gripper", (-0.0037, -0.0541, 0.019), (0.004, 0.025, 0.008), -10),
}


def build_model(version: int = 2) -> mujoco.MjModel:
    """The arm alone. Joints and actuators are in the order of `JOINTS`, in radians."""
    return arm_spec(version).compile()


def arm_spec(version: int = 2) -> mujoco.MjSpec:
    """The arm, for a task to add to. Only the pairs given to `add_contact` ever collide."""
    spec = mujoco.MjSpec()
    spec.compiler.degree = True
    spec.option.timestep = 1 / (FPS * SUBSTEPS)
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_ISLAND  # too small a model to gain
    spec.default.geom.contype = spec.default.geom.conaffinity = 0
    body = spec.worldbody
    body.add_geom(name="table", type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0.6, 0.6, 1))
    for link in LINKS:
        body = body.add_body(
            name=link.joint,
            pos=link.position,
            quat=link.quaternion,
            mass=link.mass,
            ipos=link.centre_of_mass,
            inertia=[LINK_INERTIA] * 3,
            explicitinertial=True,
        )
        body.add_joint(name=link.joint, range=link.degrees)
        spec.add_actuator(
            name=link.joint,
            target=link.joint,
            trntype=mujoco.mjtTrn.mjTRN_JOINT,
            ctrlrange=np.radians(link.degrees),
        )
    spec.body("wrist_roll").add_site(name="tool", pos=TOOL_POINT, rgba=(0, 0, 0, 0))
    for name, (parent, centre, size, turn) in JAWS.items():
        spec.body(parent).add_geom(
            name=name, type=mujoco.mjtGeom.mjGEOM_BOX, pos=centre, size=size, euler=(0, 0, turn)
        )
        add_contact(spec, name, "table")
    if version == 1:
        _fit_version_1(spec)
    else:
        _fit_servos(spec)
        _add_links(spec)
    return spec


def add_contact(spec: mujoco.MjSpec, first: str, second: str) -> None:
    """Let two geoms collide, as stiffly as the time step allows."""
    spec.add_pair(
        geomname1=first,
        geomname2=second,
        solref=(2 * spec.option.timestep, 1),
        solimp=_RIGID,
    )


def _fit_servos(spec: mujoco.MjSpec) -> None:
    servo = Servo()
    fields = servo.model_fields()
    for index, (joint, actuator) in enumerate(zip(spec.joints, spec.actuators, strict=True)):
        joint.damping[0], joint.armature = (
            fields["dof_damping"][index],
            fields["dof_armature"][index],
        )
        joint.frictionloss = fields["dof_frictionloss"][index]
        # By default MuJoCo's friction lets a joint creep, and its stops give by degrees.
        joint.solimp_friction, joint.solimp_limit = _RIGID, _RIGID
        actuator.set_to_position(kp=servo.stiffness)
        actuator.forcerange = fields["actuator_forcerange"][index]
        actuator.ctrlrange = (0, 0)  # a goal beyond a stop pulls the joint against it


def _add_links(spec: mujoco.MjSpec) -> None:
    for body, (low, high) in BOXES.items():
        spec.body(body).add_geom(
            name=f"{body}_link",
            type=mujoco.mjtGeom.mjGEOM_BOX,
            pos=np.add(low, high) / 2,
            size=np.subtract(high, low) / 2,
            group=_UNDRAWN,
        )
        add_contact(spec, f"{body}_link", "table")


def _fit_version_1(spec: mujoco.MjSpec) -> None:
    """MuJoCo Menagerie's servo, which is 55 to 160 times as stiff as a real one."""
    elbow = (LIMITS_V1.low[2], LIMITS_V1.high[2])
    spec.joint("elbow_flex").range, spec.actuator("elbow_flex").ctrlrange = elbow, np.radians(elbow)
    for joint, actuator in zip(spec.joints, spec.actuators, strict=True):
        joint.damping[0], joint.frictionloss, joint.armature = 0.6, 0.052, 0.028
        actuator.set_to_position(kp=998.22, kv=2.731)
        actuator.forcerange = (-2.94, 2.94)
