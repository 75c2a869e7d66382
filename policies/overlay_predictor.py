"""An overlay's head as actors run it. The runner plays the frozen policy beside it."""

from dataclasses import replace

from policies.network_settings import BASE_ACTION
from policies.overlay_settings import (
    HEAD_ACTION,
    OverlaySettings,
    fitted,
    robots_actions,
    within_reach,
)
from policies.predictor import FROZEN_ACTION, NumpyPredictor, Prediction, Rng
from policies.runner import PolicyRunner
from policies.snapshot import Snapshot
from robots.spec import STATE, Arrays


class _OverlayPredictor(NumpyPredictor):
    def __init__(self, snapshot: Snapshot) -> None:
        self._settings = OverlaySettings(**snapshot.policy.settings)
        self._head = PolicyRunner(self._settings.head_snapshot(snapshot))
        self._map = robots_actions(snapshot.spec)

    @classmethod
    def fits(cls, snapshot: Snapshot, device: str) -> bool:
        return True  # the device is for the frozen policy

    @classmethod
    def base(cls, snapshot: Snapshot) -> Snapshot:
        return OverlaySettings(**snapshot.policy.settings).base_snapshot(snapshot.weights)

    def predict(self, observation: Arrays, rng: Rng) -> Prediction:
        made = self._head.predict(fitted(observation, self._head.snapshot.spec), rng)
        extras = {HEAD_ACTION: made.actions[:, 0]}
        return replace(made, actions=self._settings.limit * made.actions, extras=extras)


class SteeringPredictor(_OverlayPredictor):
    steers = True


class CorrectionPredictor(_OverlayPredictor):
    def predict(self, observation: Arrays, rng: Rng) -> Prediction:
        frozen = within_reach(self._map, observation[FROZEN_ACTION], observation)
        shown = {BASE_ACTION: frozen}
        made = super().predict(observation | shown, rng)
        actions = self._map.apply(frozen[:, None] + made.actions, observation.get(STATE))
        return replace(made, actions=actions, extras=made.extras | shown)
