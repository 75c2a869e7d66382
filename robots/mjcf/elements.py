"""What the elements of an observation are called, and what each becomes in a mirror."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import mujoco
import numpy as np

from robots.mjcf.anatomy import Anatomy

VECTOR, ROTATION = (1, -1, 1), (-1, 1, -1)  # their signs when left and right change places
_TOLERANCE = 0.05  # of the robot's height


@dataclass(frozen=True)
class Elements:
    """In the mirror, element i is `offsets[i] + signs[i] * values[partners[i]]`."""

    names: Sequence[str]
    signs: Sequence[float] | None = None  # None: the mirror image is not known
    partners: Sequence[int] | None = None  # None: each is its own
    offsets: Sequence[float] | None = None

    def mirror(self) -> dict[str, list[Any]] | None:
        if self.signs is None:
            return None
        return {
            "partners": list(self.partners or range(len(self.names))),
            "signs": list(self.signs),
            "offsets": list(self.offsets or [0.0] * len(self.names)),
        }

    @classmethod
    def joined(cls, parts: Sequence[tuple[Self, float]]) -> Self:
        """Of several arrays side by side, each times its scale."""
        names: list[str] = []
        signs, partners, offsets = [], [], []
        for part, scale in parts:
            if mirror := part.mirror():
                signs += mirror["signs"]
                partners += [len(names) + partner for partner in mirror["partners"]]
                offsets += [scale * offset for offset in mirror["offsets"]]
            names += part.names
        return cls(names, signs, partners, offsets) if len(signs) == len(names) else cls(names)


def joint_elements(
    model: mujoco.MjModel, anatomy: Anatomy, joints: np.ndarray, suffix: str, absolute: bool
) -> Elements:
    """`absolute` values are angles, which are mirrored about the pose and not about 0."""
    names = [f"{model.joint(joint).name}.{suffix}" for joint in joints]
    if anatomy.base is None:
        return Elements(names)
    data = mujoco.MjData(model)
    data.qpos[:] = anatomy.qpos
    mujoco.mj_kinematics(model, data)
    frame = data.xmat[anatomy.base].reshape(3, 3)
    places = (data.xanchor[joints] - data.xpos[anatomy.base]) @ frame
    axes = data.xaxis[joints] @ frame
    hinges = model.jnt_type[joints, None] == mujoco.mjtJoint.mjJNT_HINGE
    alignment = (axes * np.where(hinges, ROTATION, VECTOR)) @ axes.T
    partners = mirror_partners(places, anatomy.height, np.abs(alignment) > 0.95)
    if partners is None:
        return Elements(names)
    signs = np.sign(alignment[np.arange(len(joints)), partners])
    centre = anatomy.qpos[model.jnt_qposadr[joints]] * absolute
    return Elements(names, signs.tolist(), partners, (centre - signs * centre[partners]).tolist())


def point_elements(names: Sequence[str], places: np.ndarray, height: float) -> Elements:
    """Of one number for each of some places, given in the base's frame."""
    partners = mirror_partners(places, height)
    return Elements(names, partners and [1.0] * len(names), partners)


def mirror_partners(
    places: np.ndarray, height: float, alike: np.ndarray | bool = True
) -> list[int] | None:
    """For each place, the one across from it. None unless they all pair up."""
    gaps = np.where(alike, np.linalg.norm((places * VECTOR)[:, None] - places, axis=2), np.inf)
    partners = gaps.argmin(axis=1)
    paired = np.array_equal(partners[partners], np.arange(len(places)))
    return partners.tolist() if paired and gaps.min(axis=1).max() <= _TOLERANCE * height else None
