"""The cheapest way to run a snapshot."""

from policies.network_predictor import NetworkPredictor, NumpyMlp
from policies.network_settings import NETWORK_POLICY
from policies.predictor import Predictor
from policies.scripted import ScriptedPredictor, is_scripted
from policies.snapshot import Snapshot
from policies.squashed_predictor import SQUASHED_POLICY, SquashedPredictor


def predictor_for(snapshot: Snapshot) -> Predictor:
    images = any(snapshot.spec.observations[key].is_image for key in snapshot.inputs)
    if snapshot.policy.target == NETWORK_POLICY and not images:
        return NetworkPredictor(snapshot, NumpyMlp(snapshot))
    if snapshot.policy.target == SQUASHED_POLICY and not images:
        return SquashedPredictor(snapshot, NumpyMlp(snapshot))
    if is_scripted(snapshot):
        return ScriptedPredictor(snapshot)

    import torch  # only now: it costs seconds and hundreds of megabytes in every actor

    from policies.policy import restore_policy

    if torch.get_num_threads() != 1:  # results depend on it
        torch.set_num_threads(1)
    return restore_policy(snapshot).predictor()
