"""Which geoms are feet, and a pose to stand in for a file that gives none."""

from dataclasses import dataclass

import mujoco
import numpy as np
from mujoco import minimize

_FOOT_BAND = 0.3  # feet reach to within this share of the height of the lowest point
_STRAIGHT = 0.88  # a leg that is extended further has no room to push
_CROUCHED = 0.68
_ROUND = (mujoco.mjtGeom.mjGEOM_SPHERE, mujoco.mjtGeom.mjGEOM_CAPSULE)


@dataclass(frozen=True)
class Foot:
    """The sphere that a foot is, or that fits its lowest part."""

    geom: str
    body: str
    centre: np.ndarray  # in its body's frame
    radius: float
    stance: np.ndarray  # the centre in the base's frame, in the pose
    joints: tuple[int, ...]  # from the base outwards


def find_feet(model: mujoco.MjModel, data: mujoco.MjData, base: int) -> list[int]:
    """The lowest colliding geom at the end of each limb that comes near the ground."""
    _kinematics(model, data, _within_limits(model, data.qpos))
    paired = np.isin(np.arange(model.ngeom), (model.pair_geom1, model.pair_geom2))
    solid = paired | (model.geom_contype > 0) | (model.geom_conaffinity > 0)
    limbs: dict[tuple[int, ...], list[int]] = {}
    for geom in np.flatnonzero(solid & (model.body_rootid[model.geom_bodyid] == base)).tolist():
        if chain := _chain(model, model.geom_bodyid[geom]):
            limbs.setdefault(chain, []).append(geom)
    ends = [
        min(geoms, key=lambda geom: _foot_rank(model, data, geom))
        for chain, geoms in limbs.items()
        if not any(other[: len(chain)] == chain for other in limbs.keys() - {chain})
    ]
    depths = [data.xpos[base, 2] - _lowest_point(model, data, geom)[2] for geom in ends]
    least = max([0, *depths]) * (1 - _FOOT_BAND)
    return [geom for geom, depth in zip(ends, depths, strict=True) if depth > least]


def foot_of(model: mujoco.MjModel, data: mujoco.MjData, base: int, geom: int) -> Foot:
    mujoco.mj_kinematics(model, data)
    body, sole = model.geom_bodyid[geom], _lowest_point(model, data, geom)
    is_round = model.geom_type[geom] in _ROUND
    radius = model.geom_size[geom, 0] if is_round else 0.07 * abs(data.xpos[base, 2] - sole[2])
    centre = np.add(sole, (0, 0, radius))

    def seen_from(frame: int) -> np.ndarray:
        return (centre - data.xpos[frame]) @ data.xmat[frame].reshape(3, 3)

    names = model.geom(geom).name, model.body(body).name
    return Foot(*names, seen_from(body), float(radius), seen_from(base), _chain(model, body))


def crouch(model: mujoco.MjModel, data: mujoco.MjData, base: int, geoms: list[int]) -> bool:
    """Bend straight legs, and those outside their limits, until each foot is under its hip."""
    before = data.qpos.copy()
    for geom in geoms:
        foot = foot_of(model, data, base, geom)
        if len(foot.joints) >= 2:
            _bend(model, data, base, foot)
    return not np.array_equal(before, data.qpos)


def _bend(model: mujoco.MjModel, data: mujoco.MjData, base: int, foot: Foot) -> None:
    joints = list(foot.joints)
    places, body = model.jnt_qposadr[joints], model.body(foot.body).id

    def toe(angles: np.ndarray) -> np.ndarray:
        data.qpos[places] = angles
        mujoco.mj_kinematics(model, data)
        return data.xpos[body] + data.xmat[body].reshape(3, 3) @ foot.centre

    start = data.qpos[places].copy()
    low, high = _limits(model, margin=0.1)[joints].T
    end = toe(start)
    hip, knee = data.xanchor[joints[-2:]]
    ahead, left, up = data.xmat[base].reshape(3, 3).T.copy()
    # Sideways offsets along the knee's axis do not lengthen the leg.
    thigh, shin = (np.linalg.norm(np.cross(link, left)) for link in (knee - hip, end - knee))
    extended = np.linalg.norm(np.cross(end - hip, left)) > _STRAIGHT * (thigh + shin)
    if not extended and np.array_equal(start, _within_limits(model, data.qpos)[places]):
        return
    goal = hip + left * ((end - hip) @ left) - up * _CROUCHED * (thigh + shin)
    # A knee that can bend either way points at the middle of the body.
    outwards = np.sign(foot.stance[0]) * (np.cross(data.xaxis[joints[-1]], end - knee) @ ahead)
    first = start.copy()
    first[-1] += np.sign(outwards) or 1
    if not low[-1] <= first[-1] <= high[-1]:
        first[-1] = (low[-1] + high[-1]) / 2

    def misses(columns: np.ndarray) -> np.ndarray:
        return np.stack([toe(angles) - goal for angles in columns.T], axis=1)

    quiet = minimize.Verbosity.SILENT
    best, _ = minimize.least_squares(first.clip(low, high), misses, [low, high], verbose=quiet)
    toe(best.round(3))


def _chain(model: mujoco.MjModel, body: int) -> tuple[int, ...]:
    """The hinges and slides between the root and a body."""
    if body == 0:
        return ()
    own = model.body_jntadr[body] + np.arange(model.body_jntnum[body])
    scalar = own[model.jnt_type[own] >= int(mujoco.mjtJoint.mjJNT_SLIDE)]
    return (*_chain(model, model.body_parentid[body]), *scalar.tolist())


def _limits(model: mujoco.MjModel, margin: float) -> np.ndarray:
    ranges = np.where(model.jnt_limited[:, None], model.jnt_range, (-np.pi, np.pi))
    return ranges + np.diff(ranges) * (margin, -margin)


def _within_limits(model: mujoco.MjModel, qpos: np.ndarray) -> np.ndarray:
    limited = (model.jnt_type >= int(mujoco.mjtJoint.mjJNT_SLIDE)) & (model.jnt_limited > 0)
    places, inside = model.jnt_qposadr[limited], qpos.copy()
    inside[places] = qpos[places].clip(*model.jnt_range[limited].T)
    return inside


def _kinematics(model: mujoco.MjModel, data: mujoco.MjData, qpos: np.ndarray) -> None:
    """The positions that `qpos` gives, with `data.qpos` left as it is."""
    kept = data.qpos.copy()
    data.qpos[:] = qpos
    mujoco.mj_kinematics(model, data)
    data.qpos[:] = kept


def _foot_rank(model: mujoco.MjModel, data: mujoco.MjData, geom: int) -> float:
    """The lowest comes first, and a sphere before a shin that ends inside it."""
    is_sphere = model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_SPHERE
    return float(_lowest_point(model, data, geom)[2] - is_sphere * model.geom_size[geom, 0] / 2)


def _lowest_point(model: mujoco.MjModel, data: mujoco.MjData, geom: int) -> np.ndarray:
    rotation, size = data.geom_xmat[geom].reshape(3, 3), model.geom_size[geom]
    down = -rotation[2]
    along = np.array([0, 0, size[1] * np.sign(down[2].round(6))])
    match model.geom_type[geom]:
        case mujoco.mjtGeom.mjGEOM_SPHERE:
            point = size[0] * down
        case mujoco.mjtGeom.mjGEOM_CAPSULE:
            point = size[0] * down + along
        case mujoco.mjtGeom.mjGEOM_CYLINDER:
            point = size[0] * down * (1, 1, 0) / max(np.hypot(*down[:2]), 1e-6) + along
        case mujoco.mjtGeom.mjGEOM_ELLIPSOID:
            point = size**2 * down / np.linalg.norm(size * down)
        case mujoco.mjtGeom.mjGEOM_MESH | mujoco.mjtGeom.mjGEOM_SDF:
            mesh = model.mesh(model.geom_dataid[geom])
            vertices = model.mesh_vert[mesh.vertadr[0] :][: mesh.vertnum[0]]
            point = vertices[np.argmax(vertices @ down)]
        case _:
            point = size * np.sign(down.round(6))
    return data.geom_xpos[geom] + rotation @ point
