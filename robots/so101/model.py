"""The SO-101 on its table as a MuJoCo model, built from primitives."""

import mujoco
import numpy as np

from robots.so101.kinematics import FPS, LINKS, TOOL_POINT

SUBSTEPS = 4  # physics steps in one control step; with fewer, the stiff servos never settle

# The STS3215 servo, in newton metres, radians and seconds.
DAMPING = 0.6
FRICTION_LOSS = 0.052
ARMATURE = 0.028
STIFFNESS = 998.22
VELOCITY_GAIN = 2.731
MAX_TORQUE = 2.94

LINK_INERTIA = 1e-4  # kg m², an order of magnitude: the servo's armature is 280 times that

# Each jaw's gripping end is a box: its body, centre, half sizes and turn about z in degrees. The
# inner faces meet at the tips, and are parallel when 3 cm apart.
JAWS = {
    "fixed_jaw": ("wrist_roll", (-0.012, 0, -0.076), (0.004, 0.008, 0.025), 0),
    "moving_jaw": ("gripper", (-0.0037, -0.0541, 0.019), (0.004, 0.025, 0.008), -10),
}


def build_model() -> mujoco.MjModel:
    """The arm alone. Joints and actuators are in the order of `JOINTS`, in radians."""
    return arm_spec().compile()


def arm_spec() -> mujoco.MjSpec:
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
        body.add_joint(
            name=link.joint,
            range=link.degrees,
            damping=DAMPING,
            frictionloss=FRICTION_LOSS,
            armature=ARMATURE,
        )
        servo = spec.add_actuator(
            name=link.joint,
            target=link.joint,
            trntype=mujoco.mjtTrn.mjTRN_JOINT,
            ctrlrange=np.radians(link.degrees),
            forcerange=(-MAX_TORQUE, MAX_TORQUE),
        )
        servo.set_to_position(kp=STIFFNESS, kv=VELOCITY_GAIN)
    spec.body("wrist_roll").add_site(name="tool", pos=TOOL_POINT, rgba=(0, 0, 0, 0))
    for name, (parent, centre, size, turn) in JAWS.items():
        spec.body(parent).add_geom(
            name=name, type=mujoco.mjtGeom.mjGEOM_BOX, pos=centre, size=size, euler=(0, 0, turn)
        )
        add_contact(spec, name, "table")
    return spec


def add_contact(spec: mujoco.MjSpec, first: str, second: str) -> None:
    """Let two geoms collide, as stiffly as the time step allows: a servo presses with 38 N."""
    spec.add_pair(
        geomname1=first,
        geomname2=second,
        solref=(2 * spec.option.timestep, 1),
        solimp=(0.99, 0.999, 0.001, 0.5, 2),
    )
