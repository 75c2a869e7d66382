"""From a network's own action space, around [-1, 1], to the robot's units."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from policies.repeated import Repeated
from robots.spec import STATE, RobotSpec


@dataclass(frozen=True)
class ActionMap:
    """action = clip(reading + offset + scale * clip(u, ±limit), low, high).

    The reading counts only for position goals, which a network gives as steps from the joints.
    """

    offset: np.ndarray  # [chunk, action]
    scale: np.ndarray  # [chunk, action]
    limit: np.ndarray  # [action] 1, or infinite where the action has no bounds
    low: np.ndarray  # [action]
    high: np.ndarray  # [action]
    joints: list[int] | None  # where each action's joint is in `observation.state`
    whole: np.ndarray | None  # [action] which are rounded, if any is

    @classmethod
    def of(cls, spec: RobotSpec, inputs: tuple[str, ...], chunk: int) -> Self:
        low, high = spec.action.bounds()
        bounded = np.isfinite(low) & np.isfinite(high) & (low < high)
        offset = np.zeros((chunk, len(low)), np.float32)
        scale = np.ones_like(offset)
        joints = _joints(spec) if STATE in inputs else None
        if joints is not None:
            bounded[:] = True
            scale[:] = np.outer(np.arange(1, chunk + 1), np.array(spec.action.max_step))
        else:
            offset[:, bounded] = (high[bounded] + low[bounded]) / 2
            scale[:, bounded] = (high[bounded] - low[bounded]) / 2
        limit = np.where(bounded, 1, np.inf).astype(np.float32)
        whole = None if spec.action.integer is None else np.array(spec.action.integer)
        return cls(offset, scale, limit, low, high, joints, whole)

    @property
    def initial_offset(self) -> np.ndarray:
        """Without a range to be the middle of, as near to 0 as leaves room to explore."""
        inside = np.where(self.low == self.high, self.low, np.clip(0, self.low + 1, self.high - 1))
        return np.where(np.isinf(self.limit), inside, self.offset).astype(np.float32)

    def apply(self, u: np.ndarray, state: np.ndarray | None) -> np.ndarray:
        """`u` is `[B, chunk, action]`; `state` is `[B, n]`."""
        offset, scale, least, most, low, high = self._constants(len(u))
        actions = offset + scale * np.minimum(np.maximum(u, least), most)
        if self.joints is not None and state is not None:
            actions += state[:, None, self.joints]
        if self.whole is not None:
            actions = np.where(self.whole, np.rint(actions), actions)
        return np.minimum(np.maximum(actions, low), high)  # faster than np.clip

    @cached_property
    def _constants(self) -> Repeated:
        limits = -self.limit, self.limit, self.low, self.high
        return Repeated(self.offset, self.scale, *(limit[None] for limit in limits))

    def invert(self, actions: np.ndarray, state: np.ndarray | None) -> np.ndarray:
        """Single actions, `[..., action]`, as the `u` that would give them if it had no limit."""
        readings = 0 if self.joints is None or state is None else state[..., self.joints]
        return (actions - readings - self.offset[0]) / self.scale[0]


def _joints(spec: RobotSpec) -> list[int] | None:
    read = spec.observations[STATE].names or ()
    driven = spec.action.names or ()
    if spec.action.max_step is None or not driven or not set(driven) <= set(read):
        return None
    return [read.index(name) for name in driven]
