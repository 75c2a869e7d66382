"""Points whose convex hulls enclose the SO-101's moving links.

They were measured on the maker's meshes (TheRobotStudio/SO-ARM100, Apache-2.0), in metres in each
link's frame.
"""

from itertools import product

import numpy as np

from robots.so101.kinematics import JOINTS, jaw_frame, link_frames

type _Corners = tuple[tuple[float, float, float], tuple[float, float, float]]

# The lowest and the highest corner of each link, without the fingers.
BOXES: dict[str, _Corners] = {
    "shoulder_lift": ((-0.1302, -0.0382, -0.0135), (0.012, 0.012, 0.0538)),
    "elbow_flex": ((-0.1451, -0.015, -0.012), (0.012, 0.0219, 0.0524)),
    "wrist_flex": ((-0.02, -0.0658, -0.009), (0.0157, 0.012, 0.0533)),
    "wrist_roll": ((-0.0352, -0.028, -0.04), (0.0304, 0.024, 0.001)),
}
# Sections across the fingers, which taper.
_SECTIONS: dict[str, list[_Corners]] = {
    "wrist_roll": [
        ((-0.0345, -0.0121, -0.06), (-0.0133, 0.0121, -0.06)),
        ((-0.0144, -0.005, -0.1044), (-0.0079, 0.005, -0.1044)),
    ],
    "gripper": [
        ((-0.01, -0.015, -0.0051), (0.01, 0.01, 0.0429)),
        ((-0.0123, -0.062, 0.011), (0.004, -0.062, 0.027)),
        ((-0.0123, -0.082, 0.0145), (-0.0055, -0.082, 0.0235)),
    ],
}


def _corners(joint: str) -> np.ndarray:
    """`[4, points]`, homogeneous."""
    boxes = [BOXES[joint]] if joint in BOXES else []
    boxes += _SECTIONS.get(joint, [])
    corners = {corner for box in boxes for corner in product(*zip(*box, strict=True))}
    return np.array([(*corner, 1) for corner in sorted(corners)]).T


_CORNERS = [_corners(joint) for joint in JOINTS[1:]]


def hull_points(readings: np.ndarray) -> np.ndarray:
    """`[N, P, 3]` for `[N, 6]`: the tool point, and then points all around the arm."""
    _, *links, tool = link_frames(readings)
    frames = [*links, jaw_frame(readings, links[-1])]
    around = [frame[:, :3] @ corners for frame, corners in zip(frames, _CORNERS, strict=True)]
    return np.concatenate([tool[:, :3, 3:], *around], axis=2).swapaxes(1, 2)
