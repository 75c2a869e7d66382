"""Event terms: `f(sim, rows, ...)` changes those rows' state or model."""

from typing import Literal

import numpy as np

from robots.errors import InputError
from robots.mjcf.simulation import Simulation
from robots.settings.types import Interval, NonNegative, Positive, Whole

_KINDS = {"jnt": "joint", "dof": "joint"} | {
    kind: kind for kind in ("body", "geom", "site", "actuator", "tendon", "sensor")
}


def start_pose(sim: Simulation, rows: np.ndarray, spread: NonNegative = 0.1) -> None:
    """Each driven joint up to `spread` from the pose, within its limits."""
    ranges = sim.model.jnt_range[sim.joints].T
    limits = np.where(sim.model.jnt_limited[sim.joints], ranges, [[-np.inf], [np.inf]])
    angles = sim.pose + sim.uniform(-spread, spread, rows, sim.pose.shape)
    sim.qpos[np.ix_(rows, sim.joint_columns[0])] = angles.clip(*limits)


def start_heading(
    sim: Simulation, rows: np.ndarray, range: Interval[float] = (-np.pi, np.pi)
) -> None:
    """The angle from the world's x axis to the base's."""
    columns = slice(sim.base_columns[0] + 3, sim.base_columns[0] + 7)
    now = np.arctan2(sim.base_rotation[rows, 1, 0], sim.base_rotation[rows, 0, 0])
    half = (sim.uniform(*range, rows) - now)[:, None] / 2
    before = sim.qpos[rows, columns]
    quarter_on = before[:, ::-1] * (-1, -1, 1, 1)  # the product with the quaternion k
    sim.qpos[rows, columns] = np.cos(half) * before + np.sin(half) * quarter_on


def push(sim: Simulation, rows: np.ndarray, speed: NonNegative = 0.5) -> None:
    """Adds up to `speed` to the base's velocity, along each horizontal axis."""
    first = sim.base_columns[1]
    sim.qvel[rows, first : first + 2] += sim.uniform(-speed, speed, rows, (2,))


def ground_friction(sim: Simulation, rows: np.ndarray, range: Interval[NonNegative]) -> None:
    """One coefficient for all of a row's geoms, since a contact takes the greater of two."""
    sim.vary("geom_friction")[rows, :, 0] = sim.uniform(*range, rows, (1,))


def joint_friction(sim: Simulation, rows: np.ndarray, range: Interval[NonNegative]) -> None:
    """The dry friction of each driven joint, in N m."""
    values = sim.uniform(*range, rows, sim.joints.shape)
    sim.vary("dof_frictionloss")[np.ix_(rows, sim.joint_columns[1])] = values


def joint_damping(sim: Simulation, rows: np.ndarray, scale: Interval[NonNegative]) -> None:
    """The file's own damping of the driven joints, times one factor for them all."""
    dofs, factors = sim.joint_columns[1], sim.uniform(*scale, rows, (1,))
    sim.vary("dof_damping")[np.ix_(rows, dofs)] = sim.model.dof_damping[dofs] * factors


def mass(
    sim: Simulation, rows: np.ndarray, scale: Interval[Positive], bodies: list[str] | None = None
) -> None:
    """Each body's mass and inertia, times a factor of its own."""
    ids = sim.ids("body", bodies or "*")
    factors, places = sim.uniform(*scale, rows, ids.shape), np.ix_(rows, ids)
    sim.vary("body_mass")[places] = sim.model.body_mass[ids] * factors
    sim.vary("body_inertia")[places] = sim.model.body_inertia[ids] * factors[..., None]


def gains(sim: Simulation, rows: np.ndarray, scale: Interval[Positive]) -> None:
    """Each actuator's strength, which for a servo is its stiffness and damping."""
    factors = sim.uniform(*scale, rows, (sim.model.nu, 1))
    sim.vary("actuator_gainprm")[rows, :, :1] = sim.model.actuator_gainprm[:, :1] * factors
    sim.vary("actuator_biasprm")[rows, :, :3] = sim.model.actuator_biasprm[:, :3] * factors


def randomise(
    sim: Simulation,
    rows: np.ndarray,
    field: str,
    range: Interval[float],
    operation: Literal["scale", "add", "set"] = "scale",
    names: list[str] | None = None,
    column: Whole | None = None,
) -> None:
    """Any field of the model, such as `dof_armature` or `opt.gravity`, from the file's values."""
    values, default = sim.vary(field), sim.default(field)
    if values.dtype.kind != "f":
        raise InputError(f"{field} holds whole numbers, which cannot be drawn from a range.")
    chosen = sim.once(
        ("randomise", field, str(names), column), lambda: _chosen(sim, field, names, column)
    )
    drawn = sim.uniform(*range, rows, default.shape)
    new = {"scale": default * drawn, "add": default + drawn, "set": drawn}[operation]
    values[rows] = np.where(chosen, new, values[rows])


def _chosen(sim: Simulation, field: str, names: list[str] | None, column: int | None) -> np.ndarray:
    shape, prefix = sim.default(field).shape, field.partition("_")[0]
    chosen = np.ones(shape, bool)
    if names is not None:
        if prefix not in _KINDS:
            raise InputError(f"the parts of {field} have no names.")
        owners = sim.model.dof_jntid if prefix == "dof" else np.arange(shape[0])
        chosen[~np.isin(owners, sim.ids(_KINDS[prefix], names))] = False
    if column is not None:
        if not shape or column >= shape[-1]:
            raise InputError(f"{field} has the shape {list(shape)}, so no column {column}.")
        chosen &= np.arange(shape[-1]) == column
    return chosen
