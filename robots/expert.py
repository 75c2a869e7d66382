"""The interface of a scripted expert."""

from abc import ABC, abstractmethod

import numpy as np

from robots.spec import Arrays, RobotSpec


class Expert(ABC):
    """Built as `cls(spec, **settings)`.

    It keeps no memory between steps, so it can also label states that another policy reached.
    """

    def __init__(self, spec: RobotSpec) -> None:
        self.spec = spec

    @abstractmethod
    def act(self, observation: Arrays) -> np.ndarray:
        """`[B, action]` in the robot's units. It may read privileged features."""
