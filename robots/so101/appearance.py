"""How the SO-101 looks. None of it is in the simulated model, where each shape would cost time."""

import mujoco
import numpy as np

from robots.so101.model import JAWS

_BOX, _CYLINDER = mujoco.mjtGeom.mjGEOM_BOX, mujoco.mjtGeom.mjGEOM_CYLINDER
_PRINTED = (0.98, 0.78, 0.15, 1)
_WALL = (0.86, 0.89, 0.92)
_SERVO = (0.14, 0.14, 0.16, 1)

# Body, shape, centre, half sizes and colour.
_PARTS = (
    ("world", _BOX, (0.02, 0, 0.008), (0.05, 0.045, 0.008), _PRINTED),
    ("world", _BOX, (0.005, 0, 0.04), (0.022, 0.024, 0.028), _PRINTED),
    ("world", _BOX, (0.032, 0, 0.04), (0.023, 0.013, 0.02), _SERVO),
    ("shoulder_pan", _CYLINDER, (0, 0, -0.004), (0.025, 0.006, 0), _PRINTED),
    ("shoulder_pan", _BOX, (-0.022, 0, -0.02), (0.024, 0.022, 0.014), _PRINTED),
    ("shoulder_pan", _BOX, (-0.0304, 0, -0.045), (0.013, 0.019, 0.023), _SERVO),
    ("shoulder_lift", _BOX, (-0.055, 0, -0.005), (0.068, 0.012, 0.004), _PRINTED),
    ("shoulder_lift", _BOX, (-0.055, 0, 0.0415), (0.068, 0.012, 0.004), _PRINTED),
    ("shoulder_lift", _BOX, (-0.06, 0, 0.0183), (0.025, 0.011, 0.02), _PRINTED),
    ("shoulder_lift", _BOX, (-0.1126, -0.016, 0.0183), (0.013, 0.023, 0.019), _SERVO),
    ("elbow_flex", _BOX, (-0.05, 0.002, -0.005), (0.062, 0.012, 0.004), _PRINTED),
    ("elbow_flex", _BOX, (-0.05, 0.002, 0.0415), (0.062, 0.012, 0.004), _PRINTED),
    ("elbow_flex", _BOX, (-0.07, 0.002, 0.0183), (0.03, 0.011, 0.02), _PRINTED),
    ("elbow_flex", _BOX, (-0.123, 0.0052, 0.0183), (0.023, 0.013, 0.019), _SERVO),
    ("wrist_flex", _BOX, (0, -0.015, -0.005), (0.012, 0.027, 0.004), _PRINTED),
    ("wrist_flex", _BOX, (0, -0.015, 0.0415), (0.012, 0.027, 0.004), _PRINTED),
    ("wrist_flex", _BOX, (0, -0.041, 0.0181), (0.013, 0.019, 0.019), _SERVO),
    ("wrist_roll", _CYLINDER, (0, 0, -0.004), (0.022, 0.005, 0), _PRINTED),
    ("wrist_roll", _BOX, (0.01, 0, -0.0234), (0.02, 0.017, 0.012), _SERVO),
    ("wrist_roll", _BOX, (-0.015, 0, -0.033), (0.007, 0.014, 0.026), _PRINTED),
    ("gripper", _BOX, (-0.002, -0.012, 0.019), (0.008, 0.02, 0.021), _PRINTED),
)


def dress(spec: mujoco.MjSpec, eye: tuple[float, ...], target: tuple[float, ...]) -> mujoco.MjModel:
    """`spec` to be looked at, from a camera at `eye` that faces `target`."""
    backward = np.subtract(eye, target)
    right = np.cross((0, 0, 1), backward)
    spec.worldbody.add_camera(pos=eye, xyaxes=(*right, *np.cross(backward, right)))
    return clothed(spec).compile()


def add_parts(spec: mujoco.MjSpec) -> mujoco.MjSpec:
    for index, (body, shape, centre, size, colour) in enumerate(_PARTS):
        name = f"{'servo' if colour == _SERVO else 'printed'}{index}"
        spec.body(body).add_geom(name=name, type=shape, pos=centre, size=size, rgba=colour)
    for jaw in JAWS:
        spec.geom(jaw).rgba = _PRINTED
    return spec


def clothed(spec: mujoco.MjSpec) -> mujoco.MjSpec:
    """With the arm's parts, a table and light."""
    add_parts(spec).geom("table").rgba = (0.6, 0.47, 0.36, 1)
    spec.add_texture(
        type=mujoco.mjtTexture.mjTEXTURE_SKYBOX,
        builtin=mujoco.mjtBuiltin.mjBUILTIN_FLAT,
        rgb1=_WALL,
        rgb2=_WALL,
        width=1,
        height=6,
    )
    spec.visual.headlight.ambient = (0.4, 0.4, 0.4)
    spec.visual.headlight.specular = (0, 0, 0)
    spec.worldbody.add_light(
        type=mujoco.mjtLightType.mjLIGHT_DIRECTIONAL,
        dir=(-0.2, 0.3, -1),
        diffuse=(0.5, 0.5, 0.5),
        specular=(0, 0, 0),
    )
    return spec
