"""A scripted expert as a snapshot, so that it goes wherever a trained policy can."""

import numpy as np

from policies.predictor import Prediction
from policies.snapshot import Snapshot
from robots.episodes import task_errors
from robots.errors import InputError
from robots.expert import Expert
from robots.recipe import Recipe
from robots.spec import Arrays, RobotSpec


def scripted_snapshot(expert: Recipe, spec: RobotSpec) -> Snapshot:
    expert.resolve(Expert)
    return Snapshot(0, {}, spec, expert, tuple(spec.observations))


def is_scripted(snapshot: Snapshot) -> bool:
    return not snapshot.weights and issubclass(snapshot.policy.resolve(object), Expert)


class ScriptedPredictor:
    history = chunk = 1

    def __init__(self, snapshot: Snapshot) -> None:
        self._spec, self._name = snapshot.spec, snapshot.policy.target
        with task_errors("expert"):
            self._expert: Expert = snapshot.policy.build(Expert, snapshot.spec)

    def predict(self, observation: Arrays, rng: np.random.Generator | None) -> Prediction:
        with task_errors("expert"):
            actions = np.asarray(self._expert.act(observation), self._spec.action.dtype)
        wanted = (len(next(iter(observation.values()))), *self._spec.action.shape)
        if actions.shape != wanted or not np.isfinite(actions).all():
            raise InputError(
                f"The expert {self._name} gave {actions!r}, where {self._spec.name} wants finite "
                f"actions of shape {list(wanted)}."
            )
        return Prediction(actions[:, None], actions, np.zeros(len(actions), np.float32))
