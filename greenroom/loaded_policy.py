"""A saved policy for use in a program's own loop."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from policies.pilot import Pilot
from policies.snapshot import Snapshot
from robots.errors import InputError


class LoadedPolicy:
    """Acts deterministically, as evaluators do. A small MLP runs without importing torch."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.spec = snapshot.spec
        self.inputs = snapshot.inputs
        self._snapshot = snapshot
        self._pilot = Pilot(snapshot)

    def reset(self) -> None:
        """Call when an episode starts: it forgets recent observations and the chunk under way."""
        self._pilot.set_state({})

    def act(self, observation: Mapping[str, Any] | np.ndarray) -> np.ndarray:
        """The next action, in the robot's units, for one raw observation or a batch of them.

        A policy with a single input also takes the bare array.
        """
        if not isinstance(observation, Mapping):
            observation = {self.inputs[0]: observation}
        batch, single = {}, False
        for key in self.inputs:
            feature = self.spec.observations[key]
            if key not in observation:
                raise InputError(f"The observation has no {key}. It needs {list(self.inputs)}.")
            value = np.asarray(observation[key], feature.dtype)
            single = value.shape == feature.shape
            if not single and value.shape[1:] != feature.shape:
                raise InputError(f"{key} has the shape {value.shape}; {feature.shape} is wanted.")
            batch[key] = value[None] if single else value
        starting = np.zeros(len(batch[self.inputs[0]]), bool)
        actions = self._pilot.act(batch, starting, None).actions[:, 0]
        return actions[0] if single else actions

    def to_torch(self) -> Any:
        """The `policies.policy.Policy` module."""
        from policies.policy import restore_policy

        return restore_policy(self._snapshot).eval()
