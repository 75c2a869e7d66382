"""The cheapest way to run a snapshot."""

import sys

from policies.network_predictor import NetworkPredictor, NumpyMlp
from policies.network_settings import NETWORK_POLICY, is_plain
from policies.predictor import Predictor
from policies.residual_predictor import ResidualPredictor, base_of
from policies.residual_settings import RESIDUAL_POLICY
from policies.scripted import ScriptedPredictor, is_scripted
from policies.snapshot import Snapshot
from policies.squashed_predictor import SQUASHED_POLICY, SquashedPredictor

_bases: dict[str, Predictor] = {}  # the last frozen policy, by its description


def predictor_for(snapshot: Snapshot) -> Predictor:
    if snapshot.policy.target == RESIDUAL_POLICY:
        return ResidualPredictor(snapshot, _base_predictor(snapshot))
    plain = all(is_plain(snapshot.spec.observations[key]) for key in snapshot.inputs)
    if snapshot.policy.target == NETWORK_POLICY and plain:
        return NetworkPredictor(snapshot, NumpyMlp(snapshot))
    if snapshot.policy.target == SQUASHED_POLICY and plain:
        return SquashedPredictor(snapshot, NumpyMlp(snapshot))
    if is_scripted(snapshot):
        return ScriptedPredictor(snapshot)

    # Only now: torch costs seconds and hundreds of megabytes in every actor.
    from policies.policy import restore_policy

    _use_one_thread()
    return restore_policy(snapshot).predictor()


def _base_predictor(snapshot: Snapshot) -> Predictor:
    """Every snapshot of a run has the same frozen policy, which may be large: build it once."""
    described = repr(snapshot.policy.settings)  # includes a digest of its weights
    if (base := _bases.get(described)) is None:
        _bases.clear()
        base = _bases[described] = predictor_for(base_of(snapshot))
    _use_one_thread()
    return base


def _use_one_thread() -> None:
    """Results depend on it, and in one process the learner may have changed it."""
    if (torch := sys.modules.get("torch")) and torch.get_num_threads() != 1:
        torch.set_num_threads(1)
