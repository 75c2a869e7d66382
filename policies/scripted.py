"""A scripted expert as a snapshot, so that it goes wherever a trained policy can."""

import numpy as np

from policies.predictor import NumpyPredictor, Prediction, Rng
from policies.snapshot import Snapshot
from robots.episodes import Episodes, task_errors
from robots.errors import InputError, TaskError
from robots.expert import Expert
from robots.recipe import Recipe
from robots.robot import Robot
from robots.spec import Arrays
from robots.task import Task


def scripted_snapshot(expert: Recipe, robot: Recipe, task: Task) -> Snapshot:
    """Refuses an expert that has no answer to the robot's first observation."""
    episodes = Episodes(robot.build(Robot, 1), [task])
    spec = episodes.robot.spec
    try:
        episodes.start(np.array([0]), [0], [0])
    finally:
        episodes.robot.stop()
    snapshot = Snapshot(
        0, {}, spec, expert, tuple(spec.observations), f"{__name__}.ScriptedPredictor"
    )
    try:
        ScriptedPredictor(snapshot).predict(episodes.observation, None)
    except TaskError as error:
        refusal = InputError(f"The expert {expert.target} cannot drive {spec.name}: {error}")
        refusal.__notes__ = getattr(error, "__notes__", [])
        raise refusal from error
    return snapshot


class ScriptedPredictor(NumpyPredictor):
    def __init__(self, snapshot: Snapshot) -> None:
        self._action = snapshot.spec.action
        with task_errors("expert"):
            self._expert: Expert = snapshot.policy.build(Expert, snapshot.spec)

    @classmethod
    def fits(cls, snapshot: Snapshot, device: str) -> bool:
        return True

    def predict(self, observation: Arrays, rng: Rng) -> Prediction:
        with task_errors("expert"):
            actions = np.asarray(self._expert.act(observation), self._action.dtype)
        wanted = (len(next(iter(observation.values()))), *self._action.shape)
        if actions.shape != wanted or not np.isfinite(actions).all():
            raise TaskError(
                f"the expert gave {actions!r}, where finite actions of shape {list(wanted)} are "
                "wanted"
            )
        return Prediction.certain(actions[:, None])
