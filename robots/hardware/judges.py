"""Where a real robot's reward and success come from."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType

from robots.errors import InputError
from robots.recipe import Recipe
from robots.spec import Arrays, Feature
from robots.task import Task


@dataclass(frozen=True)
class Verdict:
    reward: float
    success: bool | None = None  # the last of an episode counts
    terminated: bool = False


class Judge(ABC):
    """Built as `cls(**settings)`, and called in the control loop on one robot's observation.

    The operator's success and failure keys overrule any judge.
    """

    features: Mapping[str, Feature] = MappingProxyType({})  # those that `observe` adds
    goals: Recipe | None = None  # as `Robot.goals`

    def begin(self, seed: int, task: Task) -> None:  # noqa: B027
        """An episode starts."""

    def is_ready(self) -> bool:
        """Asked in each period after `begin`. The robot holds until the scene has been reset."""
        return True

    def observe(self, observation: Arrays) -> Arrays:
        """What the task adds to the robot's own observation, such as a goal."""
        return {}

    @abstractmethod
    def judge(self, observation: Arrays) -> Verdict:
        """On the observation that a step led to."""


class OperatorJudge(Judge):
    """No reward but the 1 that the operator's success key gives."""

    def judge(self, observation: Arrays) -> Verdict:
        return Verdict(0.0, success=False)


class NoJudge(Judge):
    """For demonstrations: an episode is neither a success nor a failure unless a key says so."""

    def judge(self, observation: Arrays) -> Verdict:
        return Verdict(0.0)


class CallableJudge(Judge):
    """A user's `function(observation)`, such as a classifier.

    It returns a `Verdict`, or a score: one that reaches `threshold` pays 1 and ends the episode.
    """

    def __init__(self, function: str, threshold: float = 0.5) -> None:
        try:
            self._function = pkgutil.resolve_name(function)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(
                f"robot.judge.function={function} cannot be imported: {error}."
            ) from error
        self._threshold = threshold

    def judge(self, observation: Arrays) -> Verdict:
        answer = self._function(observation)
        if isinstance(answer, Verdict):
            return answer
        success = float(answer) >= self._threshold
        return Verdict(float(success), success, terminated=success)
